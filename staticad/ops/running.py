"""Running sums and products. Products are right at any order however many factors are zero."""

from __future__ import annotations

from staticad import prims
from staticad.ir import INT64, Node, as_dtype, sizes
from staticad.ops.arguments import keep_dims, one_axis, some_axes
from staticad.ops.original import Axes, DTypeLike, original
from staticad.ops.shapes import flatten


def _along(x: Node, axis: int | None, dtype: DTypeLike) -> tuple[Node, int]:
    x = prims.cast(x, as_dtype(dtype or (INT64 if x.dtype.kind == "b" else x.dtype)))
    x = flatten(x) if axis is None or not x.ndim else x
    return x, one_axis(axis or 0, x.ndim)


@original(takes_complex=True)
def cumsum(x: Node, axis: int | None = None, dtype: DTypeLike = None) -> Node:
    """The running sum along `axis`, or of the flattened array."""
    terms, axis = _along(x, axis, dtype)
    return prims.recurrence(prims.full(terms.shape, 1, terms.dtype), terms, axis)


def products_from_one(x: Node, axis: int) -> Node:
    """1, x[0], x[0] * x[1], ... along `axis`."""
    one = prims.full(prims.replaced(x.shape, axis, 1), 1, x.dtype)
    return prims.recurrence(prims.concat([one, x], axis), prims.concat([one, prims.zeros_like(x)], axis), axis)


@original(takes_complex=True)
def cumprod(x: Node, dim: int | None = None, dtype: DTypeLike = None) -> Node:
    """The running product along `dim`, or of the flattened array."""
    factors, axis = _along(x, dim, dtype)
    return prims.take_slice(products_from_one(factors, axis), axis, 1, factors.shape[axis])


@original(takes_complex=True)
def prod(x: Node, axis: Axes = None, keepdim: bool = False, dtype: DTypeLike = None) -> Node:
    """The product over `axis`, or over everything."""
    axes = some_axes(axis, x.ndim)
    kept = prims.other_axes(x.ndim, axes)
    shape, count = [x.shape[a] for a in kept], sizes.product(x.shape[a] for a in axes)
    factors, last = _along(prims.reshape(prims.transpose(x, [*kept, *axes]), [*shape, count]), -1, dtype)
    total = prims.take_slice(products_from_one(factors, last), last, count, 1)
    return keep_dims(prims.reshape(total, shape), x.shape, axes, keepdim)
