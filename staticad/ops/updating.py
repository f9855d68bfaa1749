"""Ops that give an array with some of its elements replaced. What is overwritten has no derivative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad import prims
from staticad.ir import Node, Operand, Size, show_shape
from staticad.ops.arguments import agree
from staticad.ops.indexing import Span, arrays_are_adjacent, expand_ellipsis, getitem, is_mask, span, take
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


def _overwrite_masked(x: Node, index: Sequence[Any], value: Node) -> Node:
    """The mask gives way to whole slices, and chooses between `value` and the block that the index then picks."""
    at, *others = (i for i, item in enumerate(index) if is_mask(item))
    before, mask, after = index[:at], index[at], index[at + 1 :]
    if others or any(isinstance(item, Node) and item.ndim for item in (*before, *after)):
        raise TypeError("a computed mask cannot stand beside another array in an index; use where()")
    whole = (*before, *[slice(None)] * mask.ndim, *after)
    block = getitem(x, whole)
    first = block.ndim - mask.ndim - _new_axes(after) if ... in before else _new_axes(before)
    axes = range(first, first + mask.ndim)
    rest = [block.shape[axis] for axis in prims.other_axes(block.ndim, axes)]
    picked = first if arrays_are_adjacent(index) else 0
    value = _without_leading_ones(value, len(rest) + 1)
    fitted = agree(mask, block.shape[first : first + mask.ndim])
    if fitted is None or (value.ndim > len(rest) - picked and value.shape[picked - len(rest) - 1] != 1):
        shapes = f"{show_shape(mask.shape)} and {show_shape(value.shape)}"
        raise ValueError(
            f"expected a mask for shape {show_shape(x.shape)} and one value for all it picks, got {shapes}"
        )
    value = prims.reshape(prims.broadcast_to(value, (*rest[:picked], 1, *rest[picked:])), rest)
    spread = prims.broadcast(fitted, block.shape, axes)
    return setitem(x, whole, prims.select(spread, prims.unreduce(value, block.shape, axes), block))


def _new_axes(items: Sequence[Any]) -> int:
    return sum(item is None or isinstance(item, slice) for item in items)


def _without_leading_ones(value: Node, ndim: int) -> Node:
    while value.ndim > ndim and value.shape[0] == 1:
        value = prims.reshape(value, value.shape[1:])
    return value


@original(namespaces=(), keeps_dtypes=True)
def setitem(x: Node, index: Index, value: Operand) -> Node:
    """`x` after `x[index] = value`. With a boolean mask, the value must be the same for all that it picks."""
    value = prims.cast(value, x.dtype) if isinstance(value, Node) else prims.scalar(value, x.dtype)
    written = index if isinstance(index, tuple) else (index,)
    if any(map(is_mask, written)):
        return _overwrite_masked(x, written, value)
    positions = getitem(positions_within(x.shape, range(x.ndim)), index)
    value = prims.broadcast_to(_without_leading_ones(value, positions.ndim), positions.shape)
    items = [item for item in expand_ellipsis(index, x.shape) if item is not None]
    if all(isinstance(item, int | Size | slice) for item in items):
        spans = [span(item, length) for item, length in zip(items, x.shape, strict=True)]
        if all(part.step == 1 for part in spans):  # A block is put in by slicing, which keeps the rows apart.
            return _overwrite_block(x, spans, prims.reshape(value, [part.count for part in spans]))
    return prims.reshape(_overwrite_rows(flatten(x), flatten(positions), flatten(value)), x.shape)


@original(keeps_dtypes=True)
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
