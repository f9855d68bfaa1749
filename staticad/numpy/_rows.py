"""What the functions that compute have in common: ways to take an array along its axes, and to match dtypes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from staticad import control, prims
from staticad.frontend.ufuncs import as_numpy
from staticad.numpy._mirror import as_traced
from staticad.ops import Original, shapes


def axes_of(a: Any, axis: Any) -> tuple[int, ...]:
    """The axes that a reduction's `axis` names, counted from the front."""
    if axis is None or (not a.ndim and axis in (0, -1)):
        return tuple(range(a.ndim))
    return normalize_axis_tuple(axis, a.ndim)


def count_along(a: Any, axis: Any) -> Any:
    return math.prod(a.shape[i] for i in axes_of(a, axis))


def is_empty(length: Any) -> bool:
    """Comparing an unknown length with zero would forbid feeds in which it is zero."""
    return isinstance(length, int) and length == 0


def reduced(op: Original[..., Any], a: Any, axis: Any, keepdims: bool, **options: Any) -> Any:
    """One of Paddle's reductions, to which no axes would be all axes."""
    axes = axes_of(a, axis)
    if a.ndim and not axes:
        a, axes, keepdims = a[None], (0,), False
    return as_numpy(op, a, axis=axes, keepdim=bool(keepdims), **options)


def as_rows(a: Any, axis: Any) -> Any:
    """`a` with the axes that are to be reduced joined into a last one."""
    axes = axes_of(a, axis)
    others = prims.other_axes(a.ndim, axes)
    turned = as_numpy(shapes.transpose, a, [*others, *axes])
    return as_numpy(shapes.reshape, turned, [*(a.shape[i] for i in others), count_along(a, axis)])


def with_axes_kept(result: Any, a: Any, axis: Any, keepdims: bool) -> Any:
    """What `keepdims` asks for. The result may have further axes in front."""
    axes = sorted(axes_of(a, axis))
    if not keepdims or not axes:
        return result
    leading = result.ndim + len(axes) - a.ndim
    return as_numpy(shapes.unsqueeze, result, [leading + i for i in axes])


def along(a: Any, axis: int, item: Any) -> Any:
    """`a[item]` on that axis."""
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim), item)]


def with_dtype(a: Any, dtype: Any) -> Any:
    return a if dtype is None else a.astype(dtype)


def promoted(a: Any, other: Any) -> Any:
    """`a` in the shape and the dtype in which it meets `other`."""
    return np.where(True, a, other)


def element_of(a: Any, value: Any) -> Any:
    """`value` in the dtype of `a`. A plain number that does not fit is NumPy's error."""
    return as_traced(a.dtype.type(value) if np.isscalar(value) else value).astype(a.dtype)


def folded(step: Callable[..., Any], first: Any, *stacks: Any) -> Any:
    """The last of the values `step(value, *rows)`, from a loop over the rows of `stacks`."""
    last, _ = control.scan(lambda value, rows: (_stepped(step, value, rows), None), first, stacks)
    return as_traced(last)


def accumulated(step: Callable[..., Any], first: Any, *stacks: Any) -> Any:
    """The stack of all of those values, after `first`."""
    _, later = control.scan(lambda value, rows: (following := _stepped(step, value, rows), following), first, stacks)
    return np.concatenate([first[None], as_traced(later)])


def _stepped(step: Callable[..., Any], value: Any, rows: Any) -> Any:
    """In a Program, a loop hands out Variables, whose operators are Paddle's."""
    return step(as_traced(value), *map(as_traced, rows))
