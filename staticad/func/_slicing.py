"""JAX's windows of a fixed size, whose start is moved until they fit."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from staticad.frontend.calls import apply
from staticad.frontend.conversion import plain
from staticad.frontend.inputs import to_tensor
from staticad.frontend.lines import at_user_line
from staticad.frontend.shapes import UnknownSize
from staticad.frontend.trace import Handle
from staticad.frontend.ufuncs import kind_of
from staticad.ir import sizes
from staticad.ops import arithmetic


def dynamic_slice(operand: Any, start_indices: Any, slice_sizes: Sequence[Any]) -> Any:
    """A copy of the block of shape `slice_sizes` at `start_indices`, which may be traced.

    A negative start counts from the end. A block that would stick out is moved inside.
    """
    with at_user_line("dynamic_slice"):
        operand = _array(operand)
        window = _window(operand.shape, start_indices, slice_sizes)
        if not isinstance(operand, Handle) and _is_traced(window):
            operand = to_tensor(operand)
        return operand[window].copy()


def dynamic_update_slice(operand: Any, update: Any, start_indices: Any) -> Any:
    """A copy of `operand` with `update` in the place that `dynamic_slice` would read."""
    with at_user_line("dynamic_update_slice"):
        operand, update = _array(operand), _array(update)
        if not np.can_cast(update.dtype, operand.dtype, "same_kind"):
            raise TypeError(f"an update of {update.dtype} does not fit an array of {operand.dtype}; use astype")
        window = _window(operand.shape, start_indices, update.shape)
        is_traced = isinstance(operand, Handle) or isinstance(update, Handle) or _is_traced(window)
        changed = to_tensor(operand) if is_traced else operand.copy()
        changed[window] = update
        return changed


def dynamic_slice_in_dim(operand: Any, start_index: Any, slice_size: Any, axis: int = 0) -> Any:
    """`dynamic_slice` along one axis."""
    lengths = list(_array(operand).shape)
    starts = _starts_along(axis, start_index, len(lengths))
    lengths[axis] = slice_size
    return dynamic_slice(operand, starts, lengths)


def dynamic_update_slice_in_dim(operand: Any, update: Any, start_index: Any, axis: int) -> Any:
    """`dynamic_update_slice` along one axis."""
    return dynamic_update_slice(operand, update, _starts_along(axis, start_index, _array(operand).ndim))


def _array(x: Any) -> Any:
    return x if isinstance(x, Handle) else np.asanyarray(x)


def _is_traced(window: Sequence[slice]) -> bool:
    return any(isinstance(part.start, Handle) for part in window)


def _starts_along(axis: int, start: Any, ndim: int) -> list[Any]:
    axis = np.lib.array_utils.normalize_axis_index(axis, ndim)
    return [start if other == axis else 0 for other in range(ndim)]


def _window(shape: Sequence[Any], starts: Any, lengths: Sequence[Any]) -> tuple[slice, ...]:
    if not all(np.iterable(given) and len(list(given)) == len(shape) for given in (starts, lengths)):
        raise TypeError(f"expected a start and a size for each axis of shape {list(shape)}, got {starts} and {lengths}")
    return tuple(map(_span, shape, starts, lengths))


def _span(whole: Any, start: Any, length: Any) -> slice:
    if isinstance(length, Handle):
        raise TypeError("a size must be known when the function is traced; make it a static argument")
    if isinstance(start, UnknownSize):
        start = start._traced()
    if kind_of(start) not in "iu" or np.ndim(start):
        raise TypeError(f"a start must be one integer, got {start!r}")
    if sizes.at_most(plain(length), -1) or sizes.at_most(plain(whole) - plain(length), -1):
        raise ValueError(f"a window of {length} does not fit an axis of {whole}")
    if plain(length) == plain(whole):
        return slice(None)
    if isinstance(start, Handle) or isinstance(whole - length, UnknownSize):
        index = to_tensor(start, "int64")
        first = apply(arithmetic.maximum, apply(arithmetic.minimum, index + (index < 0) * whole, whole - length), 0)
    else:
        index = operator.index(start)
        first = max(min(index + whole if index < 0 else index, whole - length), 0)
    return slice(first, first + length)
