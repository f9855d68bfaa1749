"""Samplers that pick among given things. What is picked from an array keeps its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.conversion import plain
from staticad.frontend.trace import Handle
from staticad.frontend.ufuncs import as_numpy
from staticad.ir import FLOAT64, Dim, Shape, sizes
from staticad.numpy._mirror import Either, Traced, as_traced
from staticad.ops import arithmetic, logic, shapes
from staticad.ops.arguments import one_axis, shape_of
from staticad.random._keys import bits, fractions, inner_fractions
from staticad.random._samplers import checked, constant, sampler, shape_for


def _weighted(key: Any, weights: Any, shape: Shape) -> Any:
    """Positions along the last axis of `weights`. One of weight zero is never drawn."""
    running = np.cumsum(weights, -1)
    total = running[..., -1]
    targets = fractions(key, shape) * total
    if weights.ndim == 1:
        return np.searchsorted(running, targets, "right")
    return (running <= targets[..., None]).sum(-1)


@sampler
def categorical(key: Traced, logits: Traced, axis: int = -1, shape: Any = None) -> Any:
    """Positions along `axis`, with the probabilities `softmax(logits, axis)`. `shape` ends in the other axes."""
    logs = np.moveaxis(constant(logits.astype(FLOAT64)), axis, -1)
    largest = logs.max(-1, keepdims=True)
    drawn = _weighted(key, np.exp(logs - largest), shape_for(shape, logs.shape[:-1]))
    return checked(drawn, np.isfinite(largest[..., 0]))


def _population(x: Any, axis: int) -> tuple[Any, Dim]:
    """The array, or None for the integers below `x`; and the length of its axis."""
    if isinstance(x, Handle) and not x._node.shape:
        raise TypeError("the number of items must be known when the function is traced; under jit, make it static")
    if not getattr(x, "ndim", 0) and not isinstance(x, list | tuple):
        [count] = shape_of([plain(x)])
        return None, count
    array = as_traced(x)
    return array, array._node.shape[one_axis(axis, array.ndim)]


@sampler
def permutation(key: Traced, x: Either, axis: int = 0, independent: bool = False) -> Any:
    """`x` shuffled along `axis`, or for an integer, `arange(x)` shuffled. If `independent`, each line on its own."""
    array, count = _population(x, axis)
    if independent and array is not None:
        return np.take_along_axis(array, np.argsort(fractions(key, array.shape), axis), axis)
    order = np.argsort(fractions(key, [count]))
    return order if array is None else np.take(array, order, axis)


@sampler
def choice(key: Traced, a: Either, shape: Any = (), replace: bool = True, p: Traced = None, axis: int = 0) -> Any:
    """Items of `a` along `axis`, or for an integer, of `arange(a)`. Their chances are as `p`, or equal."""
    (array, count), asked = _population(a, axis), shape_for(shape)
    wanted = sizes.product(asked)
    if sizes.at_most(count + 1, wanted) and (count == 0 or not replace):
        raise ValueError(f"cannot take {wanted} of {count} items{'' if replace else ' without replacement'}")
    if p is not None and (p.ndim != 1 or sizes.differ(p._node.shape[0], count)):
        raise ValueError(f"p must have a probability for each of the {count} items, got shape {p.shape}")
    weights = None if p is None else constant(p.astype(FLOAT64))
    if replace:
        drawn = as_numpy(arithmetic.remainder, bits(key, asked), count) if p is None else _weighted(key, weights, asked)
    else:
        # Each item waits for an exponential time at its own rate, and they are taken as they arrive.
        times = np.log(-np.log(inner_fractions(key, [count]))) - (0 if weights is None else np.log(weights))
        drawn = as_numpy(shapes.reshape, np.argsort(times)[:wanted], asked)
    if weights is not None:
        are_enough = as_numpy(logic.greater_equal, (weights > 0).sum(), 1 if replace else wanted)
        drawn = checked(drawn, (weights >= 0).all() & np.isfinite(weights).all() & are_enough)
    return drawn if array is None else np.take(array, drawn, axis)
