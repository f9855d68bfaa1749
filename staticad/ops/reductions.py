"""Sums, extrema and statistics over axes."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.ir import BOOL, INT64, Node, Shape, as_dtype, show_shape, sizes
from staticad.ops.arguments import as_float, keep_dims, some_axes
from staticad.ops.complex import squared_magnitude
from staticad.ops.logic import isnan
from staticad.ops.original import Axes, DTypeLike, original


def _reduce(reduction: prims.Reduction, x: Node, axis: Axes, keepdim: bool) -> Node:
    axes = some_axes(axis, x.ndim)
    return keep_dims(reduction(x, axes), x.shape, axes, keepdim)


def _extremum(reduction: prims.Reduction, x: Node, axis: Axes, keepdim: bool) -> Node:
    for a in some_axes(axis, x.ndim):
        if x.shape[a] == 0:
            raise ValueError(f"an empty axis of shape {show_shape(x.shape)} has no extremum")
        # An unknown length is renamed and back, which makes the feed prove that it is not zero.
        x = prims.assume_shape(prims.assume_shape(x, prims.replaced(x.shape, a, sizes.maximum(x.shape[a], 1))), x.shape)
    return _reduce(reduction, x, axis, keepdim)


def _count(x: Node, axis: Axes) -> sizes.Dim:
    return sizes.product(x.shape[a] for a in some_axes(axis, x.ndim))


@original(takes_complex=True)
def sum(x: Node, axis: Axes = None, dtype: DTypeLike = None, keepdim: bool = False) -> Node:
    """The sum over `axis`, or over everything. Integers and booleans give int64."""
    chosen = as_dtype(dtype or (x.dtype if x.dtype.kind in "fc" else INT64))
    return _reduce(prims.reduce_sum, prims.cast(x, chosen), axis, keepdim)


@original(takes_complex=True)
def mean(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """The mean over `axis`, or over everything."""
    return sum(as_float(x), axis, keepdim=keepdim) / _count(x, axis)


@original(takes_complex=True)
def var(x: Node, axis: Axes = None, unbiased: bool = True, keepdim: bool = False) -> Node:
    """The variance over `axis`, divided by n - 1 if `unbiased`."""
    deviation = as_float(x) - mean(x, axis, keepdim=True)
    return sum(squared_magnitude(deviation), axis, keepdim=keepdim) / sizes.maximum(_count(x, axis) - int(unbiased), 0)


@original()
def max(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """The largest value over `axis`. Ties share the derivative equally."""
    return _extremum(prims.reduce_max, x, axis, keepdim)


@original()
def min(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """The smallest value over `axis`. Ties share the derivative equally."""
    return _extremum(prims.reduce_min, x, axis, keepdim)


amax = original("amax")(max.body)
amin = original("amin")(min.body)


@original(takes_complex=True)
def any(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """Whether any element over `axis` is non-zero."""
    return _reduce(prims.reduce_sum, prims.cast(x, BOOL), axis, keepdim)


@original(takes_complex=True)
def all(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """Whether every element over `axis` is non-zero."""
    return ~any(~prims.cast(x, BOOL), axis, keepdim)


def positions_within(shape: Shape, axes: Sequence[int]) -> Node:
    """At each element of `shape`, its position among those that differ from it along `axes` alone."""
    axes = sorted(axes)
    lengths = [shape[axis] for axis in axes]
    return prims.broadcast(prims.reshape(prims.iota(sizes.product(lengths)), lengths), shape, axes)


def first_position(hits: Node, axes: Sequence[int]) -> Node:
    """The position of the first hit along `axes`, or one past all positions if there is none."""
    return prims.reduce_min(prims.select(hits, positions_within(hits.shape, axes), _count(hits, tuple(axes))), axes)


def _position_of(extremum: prims.Reduction, x: Node, axis: int | None, keepdim: bool, dtype: DTypeLike) -> Node:
    axes = some_axes(axis, x.ndim)
    hits = prims.equal(x, _extremum(extremum, x, axis, keepdim=True)) | isnan(x)
    return prims.cast(keep_dims(first_position(hits, axes), x.shape, axes, keepdim), as_dtype(dtype))


@original()
def argmax(x: Node, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Node:
    """The position of the first largest value along `axis`, or in the flattened array. NaN counts as largest."""
    return _position_of(prims.reduce_max, x, axis, keepdim, dtype)


@original()
def argmin(x: Node, axis: int | None = None, keepdim: bool = False, dtype: DTypeLike = "int64") -> Node:
    """The position of the first smallest value along `axis`, or in the flattened array. NaN counts as smallest."""
    return _position_of(prims.reduce_min, x, axis, keepdim, dtype)
