"""Sharing out a large copy or sum that belongs to no stage, such as a loop's first carry or a packed factor."""

from __future__ import annotations

from dataclasses import replace

from staticad import prims
from staticad.compiler.kernels import Call, Map, Region, Runs, Step
from staticad.compiler.views import FIRST_ROW, TILE_ROWS, Buffer, Space
from staticad.ir import BOOL, sizes

_LEAST_ELEMENTS = 1 << 16  # Of a part.
_MOST_PARTS = 16
_ROWS_PER_VECTOR = 16


def on_all_threads(step: Step) -> Step:
    """`step`, or a region that runs it in parts along its outermost loop. No sum is cut, so the bits stay the same."""
    if not isinstance(step, Call) or not isinstance(kernel := step.kernel, Map) or step.guard is not None:
        return step
    parts = min(sizes.estimate(*kernel.extents) // _LEAST_ELEMENTS, _MOST_PARTS)
    written = [kernel.operands[store.operand].strides for store in kernel.stores]
    axes = [axis for axis in range(len(kernel.extents)) if all(strides[axis] != 0 for strides in written)]
    if parts < 2 or not axes or sizes.symbols(kernel.extents) or any(store.indirection for store in kernel.stores):
        return step
    axis = max(axes, key=lambda axis: abs(sizes.estimate(written[0][axis])))
    rows, unit = kernel.extents[axis], _ROWS_PER_VECTOR if any(x.strides[axis] == 1 for x in kernel.operands) else 1
    tile = sizes.ceil_div(rows, parts * unit) * unit
    views = tuple(
        replace(view, offset=view.offset + sizes.symbol(FIRST_ROW) * access.strides[axis])
        for view, access in zip(step.views, kernel.operands, strict=True)
    )
    part = replace(step, kernel=replace(kernel, extents=prims.replaced(kernel.extents, axis, TILE_ROWS)), views=views)
    return Region(rows, tile, sizes.ceil_div(rows, tile), [], [part], Runs(1), Buffer(Space.WORKSPACE, BOOL), 0, {})
