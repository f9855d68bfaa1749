"""Ops that give an array with some of its elements replaced. What is overwritten has no derivative."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.ir import BOOL, Node, Operand, Size, show_shape, sizes
from staticad.ops.arguments import agree
from staticad.ops.indexing import Span, expand_ellipsis, getitem, span, take
from staticad.ops.original import Index, Positions, original
from staticad.ops.reductions import positions_within
from staticad.ops.shapes import flatten


def _overwrite_rows(x: Node, positions: Node, rows: Node) -> Node:
    """`x` with `rows` at `positions` of its first axis. Of several rows for one position, the last wins."""
    length = x.shape[0]
    winners = prims.scatter_max(prims.iota(positions.shape[0]), positions, 0, length)
    return take(prims.concat([x, rows], 0), prims.select(winners < 0, prims.iota(length), winners + length), 0)


def _overwrite_block(x: Node, spans: Sequence[Span], block: Node, axis: int = 0) -> Node:
    if axis == len(spans):
        return block
    start, count, _ = spans[axis]
    before, inside, after = (
        prims.take_slice(x, axis, *part)
        for part in ((0, start), (start, count), (start + count, x.shape[axis] - start - count))
    )
    return prims.concat([before, _overwrite_block(inside, spans, block, axis + 1), after], axis)


@original(namespaces=())
def setitem(x: Node, index: Index, value: Operand) -> Node:
    """`x` after `x[index] = value`. A boolean mask takes a single value."""
    value = prims.cast(value, x.dtype) if isinstance(value, Node) else prims.scalar(value, x.dtype)
    if isinstance(index, Node) and index.dtype == BOOL:
        mask = agree(index, x.shape[: index.ndim])
        if mask is None or sizes.product(value.shape) != 1:
            shapes = f"{show_shape(index.shape)} and {show_shape(value.shape)}"
            raise ValueError(f"expected a mask for shape {show_shape(x.shape)} and a single value, got {shapes}")
        return prims.select(prims.broadcast(mask, x.shape, range(mask.ndim)), prims.reshape(value, ()), x)
    positions = getitem(positions_within(x.shape, range(x.ndim)), index)
    while value.ndim > positions.ndim and value.shape[0] == 1:
        value = prims.reshape(value, value.shape[1:])
    value = prims.broadcast_to(value, positions.shape)
    items = [item for item in expand_ellipsis(index, x.shape) if item is not None]
    if all(isinstance(item, int | Size | slice) for item in items):
        spans = [span(item, length) for item, length in zip(items, x.shape, strict=True)]
        if all(part.step == 1 for part in spans):  # A block is put in by slicing, which keeps the rows apart.
            return _overwrite_block(x, spans, prims.reshape(value, [part.count for part in spans]))
    return prims.reshape(_overwrite_rows(flatten(x), flatten(positions), flatten(value)), x.shape)


@original()
def scatter(x: Node, index: Positions, updates: Node, overwrite: bool = True) -> Node:
    """`x` with its rows at `index` replaced by `updates`.

    Of duplicates the last wins, or without `overwrite` they add up.
    """
    if not x.ndim or index.shape[1:] not in ((), (1,)):
        raise ValueError(f"cannot index the rows of shape {show_shape(x.shape)} by shape {show_shape(index.shape)}")
    rows = agree(updates, index.shape[:1] + x.shape[1:])
    if rows is None:
        raise ValueError(
            f"expected updates of shape {show_shape(index.shape[:1] + x.shape[1:])}, got {show_shape(updates.shape)}"
        )
    positions = prims.check_index(flatten(index), x.shape[0])
    rows = prims.reshape(prims.cast(rows, x.dtype), positions.shape + x.shape[1:])
    if not overwrite:
        sums = prims.scatter_add(rows, prims.broadcast(positions, rows.shape, [0]), 0, x.shape[0])
        rows = take(sums, positions, 0)
    return _overwrite_rows(x, positions, rows)
