"""Sorting and searching."""

from __future__ import annotations

from staticad import prims
from staticad.ir import INT64, Node, show_shape, sizes
from staticad.ops.arguments import integer, one_axis, promote
from staticad.ops.indexing import take, take_along_axis
from staticad.ops.logic import isnan
from staticad.ops.original import original
from staticad.prims.piecewise import with_nan_slope

_MOST_COMPARED = 16  # Entries of a table. A longer one is searched by halves.
_MOST_HALVINGS = 36  # Of a table of unknown length, which then has more entries than fit into memory.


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


def _precedes(a: Node, b: Node) -> Node:
    return (a < b) | (isnan(b) & ~isnan(a))


@original(namespaces=())
def insertion_points(table: Node, values: Node, after_equals: bool) -> Node:
    """How many entries of the sorted `table` precede each of `values`, with or without those that equal it."""
    if table.ndim != 1:
        raise ValueError(f"expected a sorted vector, got shape {show_shape(table.shape)}")
    table, values = promote(table, values)
    [length] = table.shape

    def is_counted(entries: Node, x: Node) -> Node:
        return ~_precedes(x, entries) if after_equals else _precedes(entries, x)

    if isinstance(length, int) and length <= _MOST_COMPARED:
        pairs = prims.conform(table, prims.reshape(values, (*values.shape, 1)))
        return prims.reduce_sum(prims.cast(is_counted(*pairs), INT64), [values.ndim])
    count = prims.full(values.shape, 0, INT64)
    for bit in reversed(range(length.bit_length() if isinstance(length, int) else _MOST_HALVINGS)):
        more = prims.minimum(count + 2**bit, length)
        count = prims.select(is_counted(take(table, more - 1, 0), values), more, count)
    return count
