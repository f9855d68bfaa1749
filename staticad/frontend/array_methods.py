"""The methods of NumPy's arrays, with NumPy's arguments and meanings, in terms of the ops.

Those that the ops do not give at once lead to the function of the same name in `staticad.numpy`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from staticad.frontend.lines import at_user_line
from staticad.frontend.protocols import mirror_of
from staticad.frontend.ufuncs import UFUNCS, as_numpy, kind_of
from staticad.ops import (
    Original,
    arithmetic,
    linalg,
    norms,
    ordering,
    reductions,
    running,
    shapes,
    structured,
)
from staticad.ops.arguments import one_axis, some_axes

F = TypeVar("F", bound=Callable[..., Any])

METHODS: dict[str, Callable[..., Any]] = {}


def _method(function: F) -> F:
    METHODS[function.__name__.removesuffix("_")] = function
    return function


def as_function(name: str) -> Callable[..., Any]:
    """The method that calls NumPy's function `name`."""

    def method(a: Any, *args: Any, **kwargs: Any) -> Any:
        return mirror_of(getattr(np, name))(a, *args, **kwargs)

    method.__doc__ = f"`staticad.numpy.{name}` of it."
    return method


for _name in ("argpartition", "choose", "nonzero", "partition", "put", "repeat", "searchsorted", "take"):
    METHODS[_name] = as_function(_name)

# A call of one of these with an option such as `out`, `where` or `initial` goes to the function too.
WITH_MORE_OPTIONS = frozenset(
    ["all", "any", "max", "min", "argmax", "argmin", "sum", "prod", "cumsum", "cumprod", "mean", "var", "std", "dot", "clip", "round", "argsort", "trace"]
)


@_method
def compress(a: Any, condition: Any, axis: int | None = None, out: Any = None) -> Any:
    return mirror_of(np.compress)(condition, a, axis, out)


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
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return as_numpy(structured.diagonal, a, offset, axis1, axis2)


@_method
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return sum_(diagonal(a, offset, axis1, axis2), -1, dtype)


@_method
def conjugate(a: Any) -> Any:
    return UFUNCS["conjugate"](a)


@_method
def copy(a: Any, order: str = "C") -> Any:
    """The order in memory matters only to whether a later reshape is a view. A clone is taken to keep that of `a`."""
    if order in ("K", "A"):
        return as_numpy(arithmetic.clone, a)
    return a.T.copy().T if _is_fortran(order) else as_numpy(arithmetic.assign, a)


def require_cast(source: Any, target: Any, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"{source} cannot be cast to {np.dtype(target)} under the rule {casting!r}")


@_method
def astype(
    a: Any, dtype: Any, order: str = "K", *, casting: str = "unsafe", subok: bool = True, copy: bool = True
) -> Any:
    """The same values as `dtype`."""
    cast = as_numpy(arithmetic.cast, a, dtype)
    with at_user_line("astype"):
        require_cast(a.dtype, cast.dtype, casting)
    return cast if order == "K" else cast.copy(order)


def _is_fortran(order: Any) -> bool:
    with at_user_line("reshape"):
        if order not in ("C", "F"):
            raise ValueError(f"order must be 'C' or 'F', since there is no layout in memory to follow; got {order!r}")
    return bool(order == "F")


@_method
def transpose(a: Any, *axes: Any) -> Any:
    given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes
    return as_numpy(shapes.transpose, a, range(a.ndim)[::-1] if given is None or not axes else given)


@_method
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    with at_user_line("swapaxes"):
        order, axis1, axis2 = list(range(a.ndim)), one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return a.transpose(order)


@_method
def reshape(a: Any, *shape: Any, order: str = "C", copy: bool | None = None) -> Any:
    """The same elements in a new shape, given as a list or length by length."""
    is_packed = len(shape) == 1 and (isinstance(shape[0], list | tuple) or getattr(shape[0], "ndim", 0))
    lengths = shape[0] if is_packed else shape
    return a.T.reshape(lengths[::-1]).T if _is_fortran(order) else as_numpy(shapes.reshape, a, lengths)


@_method
def ravel(a: Any, order: str = "C") -> Any:
    return a.T.ravel() if _is_fortran(order) else as_numpy(shapes.flatten, a)


@_method
def flatten(a: Any, order: str = "C") -> Any:
    return as_numpy(shapes.flatten, transpose(a) if _is_fortran(order) else a)


@_method
def squeeze(a: Any, axis: Any = None) -> Any:
    with at_user_line("squeeze"):
        named = () if axis is None or axis == () else some_axes(axis, a.ndim)
        if any(a._node.shape[i] != 1 for i in named):
            raise ValueError(
                f"only an axis of length 1 can be squeezed out, but axis {axis} of {a._node.type} is named"
            )
    return as_numpy(shapes.reshape, a, a.shape) if axis == () else as_numpy(shapes.squeeze, a, axis)
