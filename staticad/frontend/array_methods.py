"""The methods of NumPy's arrays, with NumPy's arguments and meanings, in terms of the ops."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from staticad.frontend.lines import at_user_line
from staticad.frontend.ufuncs import UFUNCS, as_numpy, kind_of
from staticad.ops import (
    Original,
    arithmetic,
    indexing,
    linalg,
    norms,
    ordering,
    reductions,
    running,
    shapes,
    structured,
)
from staticad.ops.arguments import one_axis

F = TypeVar("F", bound=Callable[..., Any])

METHODS: dict[str, Callable[..., Any]] = {}


def _method(function: F) -> F:
    METHODS[function.__name__.removesuffix("_")] = function
    return function


def _reduce(op: Original[..., Any], a: Any, axis: Any, keepdims: bool, **options: Any) -> Any:
    if isinstance(axis, tuple) and not axis:  # To Paddle, no axes are all axes.
        a, axis, keepdims = as_numpy(shapes.unsqueeze, a, 0), 0, False
    return as_numpy(op, a, axis, keepdim=keepdims, **options)


def _plain_reduction(op: Original[..., Any]) -> Callable[..., Any]:
    return lambda a, axis=None, *, keepdims=False: _reduce(op, a, axis, keepdims)


for _op in (reductions.all, reductions.any, reductions.max, reductions.min, reductions.argmax, reductions.argmin):
    METHODS[_op.name] = _plain_reduction(_op)


def _total_dtype(a: Any, dtype: Any) -> Any:
    return "int64" if dtype is None and kind_of(a) not in "fc" else dtype


def _cast(a: Any, dtype: Any) -> Any:
    return a if dtype is None else as_numpy(arithmetic.cast, a, dtype)


@_method
def sum_(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(reductions.sum, a, axis, keepdims, dtype=dtype)


@_method
def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(running.prod, a, axis, keepdims, dtype=_total_dtype(a, dtype))


@_method
def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return as_numpy(running.cumsum, a, axis, _total_dtype(a, dtype))


@_method
def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return as_numpy(running.cumprod, a, axis, _total_dtype(a, dtype))


@_method
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _cast(_reduce(reductions.mean, _cast(a, dtype), axis, keepdims), dtype)


def _spread(op: Original[..., Any], power: float, a: Any, axis: Any, dtype: Any, ddof: float, keepdims: bool) -> Any:
    spread = _reduce(op, _cast(a, dtype), axis, keepdims, unbiased=ddof == 1)
    if ddof not in (0, 1):
        count = math.prod(a.shape[i] for i in (range(a.ndim) if axis is None else np.atleast_1d(axis)))
        ratio = as_numpy(arithmetic.divide, count, as_numpy(arithmetic.maximum, count - ddof, 0))
        spread = as_numpy(arithmetic.multiply, spread, _cast(ratio**power, spread.dtype))
    return _cast(spread, dtype)


@_method
def var(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return _spread(reductions.var, 1, a, axis, dtype, ddof, keepdims)


@_method
def std(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return _spread(norms.std, 0.5, a, axis, dtype, ddof, keepdims)


@_method
def dot(a: Any, b: Any) -> Any:
    if not np.ndim(a) or not np.ndim(b):
        return as_numpy(arithmetic.multiply, a, b)
    if np.ndim(b) <= 2:
        return as_numpy(linalg.matmul, a, b)
    leading = "abcdefgh"[: np.ndim(a) - 1]
    return as_numpy(linalg.einsum, f"{leading}k,...kn->{leading}...n", a, b)


@_method
def clip(a: Any, min: Any = None, max: Any = None) -> Any:
    return as_numpy(arithmetic.clip, a, min, max)


@_method
def round_(a: Any, decimals: int = 0) -> Any:
    if decimals == 0 or (decimals > 0 and kind_of(a) not in "fc"):
        return as_numpy(arithmetic.round, a)
    scale = 10.0 ** abs(decimals)
    rounded = round_(a * scale) / scale if decimals > 0 else round_(a / scale) * scale
    return rounded if kind_of(a) in "fc" else _cast(rounded, a.dtype)


@_method
def argsort(a: Any, axis: Any = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    return as_numpy(ordering.argsort, a, axis) if axis is not None and a.ndim else argsort(flatten(a))


@_method
def sort(a: Any, axis: Any = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    return as_numpy(ordering.sort, a, axis) if axis is not None else sort(flatten(a))


@_method
def take(a: Any, indices: Any, axis: int | None = None) -> Any:
    if axis is None:
        return take(flatten(a), indices, 0)
    with at_user_line("take"):
        before = [slice(None)] * one_axis(axis, np.ndim(a))
    return as_numpy(indexing.getitem, a, (*before, indices))


@_method
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    if axis is None or not a.ndim:
        a, axis = flatten(a), 0
    return take(a, np.arange(a.shape[axis]).repeat(repeats), axis)


@_method
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return as_numpy(structured.diagonal, a, offset, axis1, axis2)


@_method
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return sum_(diagonal(a, offset, axis1, axis2), -1, dtype)


@_method
def conjugate(a: Any) -> Any:
    return UFUNCS["conjugate"](a)


@_method
def copy(a: Any) -> Any:
    return as_numpy(arithmetic.assign, a)


@_method
def astype(a: Any, dtype: Any, *, copy: bool = True) -> Any:
    """The same values as `dtype`."""
    return as_numpy(arithmetic.cast, a, dtype)


def _is_fortran(order: Any) -> bool:
    with at_user_line("reshape"):
        if order not in ("C", "F"):
            raise ValueError(f"order must be 'C' or 'F', since there is no layout in memory to follow; got {order!r}")
    return bool(order == "F")


@_method
def transpose(a: Any, *axes: Any) -> Any:
    given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes
    return as_numpy(shapes.transpose, a, range(a.ndim)[::-1] if given is None or not axes else given)


@_method
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(a.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return a.transpose(order)


@_method
def reshape(a: Any, *shape: Any, order: str = "C") -> Any:
    """The same elements in a new shape, given as a list or length by length."""
    lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], list | tuple | np.ndarray) else shape
    return a.T.reshape(lengths[::-1]).T if _is_fortran(order) else as_numpy(shapes.reshape, a, lengths)


@_method
def ravel(a: Any, order: str = "C") -> Any:
    return a.T.ravel() if _is_fortran(order) else as_numpy(shapes.flatten, a)


@_method
def flatten(a: Any, order: str = "C") -> Any:
    return as_numpy(shapes.flatten, transpose(a) if _is_fortran(order) else a)


@_method
def squeeze(a: Any, axis: Any = None) -> Any:
    return as_numpy(shapes.squeeze, a, axis)
