"""Sorting."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Node, show_shape, sizes
from staticad.ops.arguments import integer, one_axis
from staticad.ops.indexing import take_along_axis
from staticad.ops.original import original
from staticad.prims.piecewise import with_nan_slope


@original()
def argsort(x: Node, axis: int = -1, descending: bool = False, stable: bool = False) -> Node:
    """The positions that sort `x` along `axis`. Equal elements always keep their order, and NaN counts as largest."""
    axis = one_axis(axis, x.ndim)
    if not descending:
        return prims.argsort(x, axis)
    return (x.shape[axis] - 1) - prims.flip(prims.argsort(prims.flip(x, axis), axis), axis)


@original()
def sort(x: Node, axis: int = -1, descending: bool = False, stable: bool = False) -> Node:
    """`x` in the order that `argsort` gives. Each element takes its derivative with it."""
    return take_along_axis(with_nan_slope(x), argsort(x, axis, descending), axis)


@original()
def topk(x: Node, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True) -> list[Node]:
    """The `k` largest or smallest values along `axis`, by default the last, in order; and their positions."""
    axis = one_axis(-1 if axis is None else axis, x.ndim)
    if integer(k, "k") < 0 or sizes.at_most(x.shape[axis] + 1, k):
        raise ValueError(f"cannot take {k} along axis {axis} of shape {show_shape(x.shape)}")
    order = prims.assume_shape(
        argsort(x, axis, largest), prims.replaced(x.shape, axis, sizes.maximum(x.shape[axis], k))
    )
    positions = prims.take_slice(order, axis, 0, k)
    return [take_along_axis(with_nan_slope(x), positions, axis), positions]
