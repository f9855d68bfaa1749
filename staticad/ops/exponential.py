"""`softmax` and its kin.

All keep the largest term out of their sum. It then contributes an exact 1, so that derivatives stay
accurate relative to their own size when that term dominates.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from staticad import prims
from staticad.ir import Array, Node, Operand
from staticad.ops.arguments import as_float, keep_dims, promote, some_axes
from staticad.ops.logic import isfinite, isinf
from staticad.ops.original import Axes, original
from staticad.ops.reductions import first_position, positions_within


class _Terms:
    """`x` measured from its largest entry. Where that is not finite, no entry counts as the largest."""

    def __init__(self, x: Node, axis: Axes) -> None:
        self.axes: Sequence[int] = some_axes(axis, x.ndim)
        self._shape, fixed = x.shape, prims.stop_gradient(x)
        self.largest = prims.reduce_max(fixed, self.axes)
        self.finite = isfinite(self.largest)
        hits = prims.equal(fixed, self.spread(self.largest)) & self.spread(self.finite)
        self.top = prims.equal(positions_within(x.shape, self.axes), self.spread(first_position(hits, self.axes)))
        self.logits = self.from_top(x)
        self.weights = prims.exp(self.logits)
        self.others = self.sum(prims.select(self.top, 0, self.weights))

    def spread(self, reduced: Node) -> Node:
        return prims.unreduce(reduced, self._shape, self.axes)

    def sum(self, x: Node) -> Node:
        return prims.reduce_sum(x, self.axes)

    def at_top(self, x: Node) -> Node:
        return self.sum(prims.select(self.top, x, 0))

    def from_top(self, x: Node) -> Node:
        return prims.select(self.top, 0, x - self.spread(self.at_top(x)))

    def centred(self, x_dot: Node, probabilities: Node) -> Node:
        """`x_dot` minus its mean under `probabilities`."""
        moves = self.from_top(x_dot)
        return moves - self.spread(self.sum(moves * probabilities))

    def nan_unless_finite(self) -> Node:
        return prims.select(self.finite, 0, prims.constant(math.nan, self.largest.dtype))


def _numpy_terms(x: Array, axis: Axes) -> tuple[Array, Array, Array]:
    """The largest entry, `x` measured from it, and the logarithm of the sum of their exponentials."""
    axes = some_axes(axis, x.ndim)
    largest = x.max(axes, keepdims=True, initial=-np.inf)
    logits = x - largest
    others = np.where(logits == 0, 0, np.exp(logits)).sum(axes, keepdims=True)
    return largest, logits, np.log1p(others + ((logits == 0).sum(axes, keepdims=True) - 1))


@original()
def logsumexp(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """`log(sum(exp(x)))` without overflow. An entry of -inf has weight zero, even if all are."""
    x = as_float(x)
    terms = _Terms(x, axis)
    y = terms.at_top(x) + prims.log1p(terms.others) + prims.select(terms.finite, 0, terms.largest)
    return keep_dims(y, x.shape, terms.axes, keepdim)


@logsumexp.def_jvp
def _logsumexp_jvp(x_dot: Node, y: Node, x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    terms = _Terms(x, axis)
    return prims.reshape(terms.sum(x_dot * (terms.weights / terms.spread(1 + terms.others))), y.shape)


@logsumexp.def_numpy
def _logsumexp_numpy(x: Array, axis: Axes = None, keepdim: bool = False) -> Any:
    largest, _, log_total = _numpy_terms(x, axis)
    y = np.where(np.isfinite(largest), largest + log_total, largest)
    return y if keepdim else y.squeeze(some_axes(axis, x.ndim))


@original(namespaces=())
def weighted_logsumexp(x: Node, weights: Node, axis: Axes = None, keepdim: bool = False) -> list[Node]:
    """`log(abs(sum(weights * exp(x))))`, and the sign of the sum. A weight of zero hides even a NaN."""
    x, weights = prims.conform(*promote(x, weights, to_float=True))
    absent = prims.equal(weights, 0)
    terms = _Terms(prims.select(absent, -math.inf, x + prims.log(prims.abs(weights))), axis)
    level, weight = terms.at_top(x), prims.select(terms.finite, terms.at_top(weights), 1)
    growth = prims.exp(x - terms.spread(level))
    rest = terms.sum(prims.select(terms.top | (absent & ~isfinite(growth)), 0, weights * growth)) / weight
    total = prims.select(terms.finite, 1 + rest, rest)
    log_total = prims.select(terms.finite & (rest > -1), prims.log1p(rest), prims.log(prims.abs(total)))
    results = level + prims.log(prims.abs(weight)) + log_total, prims.sign(weight) * prims.sign(total)
    return [keep_dims(y, x.shape, terms.axes, keepdim) for y in results]


@original(namespaces=("functional",))
def softmax(x: Node, axis: int = -1) -> Node:
    """`exp(x)`, scaled to sum to one along `axis`."""
    terms = _Terms(as_float(x), axis)
    return terms.weights / terms.spread(1 + terms.others + terms.nan_unless_finite())


@softmax.def_jvp
def _softmax_jvp(x_dot: Node, y: Node, x: Node, axis: int = -1) -> Node:
    return y * _Terms(x, axis).centred(x_dot, y)


@softmax.def_numpy
def _softmax_numpy(x: Array, axis: int = -1) -> Any:
    _, logits, log_total = _numpy_terms(x, axis)
    return np.exp(logits) / np.exp(log_total)


@original(namespaces=("functional",))
def log_softmax(x: Node, axis: int = -1) -> Node:
    """The logarithm of `softmax`, without overflow."""
    terms = _Terms(as_float(x), axis)
    return terms.logits - terms.spread(prims.log1p(terms.others + terms.nan_unless_finite()))


@log_softmax.def_jvp
def _log_softmax_jvp(x_dot: Node, y: Node, x: Node, axis: int = -1) -> Node:
    return _Terms(x, axis).centred(x_dot, softmax(x, axis))


@log_softmax.def_numpy
def _log_softmax_numpy(x: Array, axis: int = -1) -> Any:
    _, logits, log_total = _numpy_terms(x, axis)
    return logits - log_total


@original()
def logaddexp(x: Operand, y: Operand) -> Node:
    """`log(exp(x) + exp(y))` without overflow. A term of -inf has weight zero, even if both are."""
    a, b = prims.conform(*promote(x, y, to_float=True))
    high, low = prims.select(a < b, b, a), prims.select(a < b, a, b)
    gap = prims.select(isinf(high) & prims.equal(high, low), -math.inf, low - high)
    return prims.select(prims.equal(high, -math.inf), -math.inf, high) + prims.softplus(gap)
