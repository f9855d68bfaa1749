"""Copies between two layouts, which move square blocks through registers instead of single elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from staticad.compiler.kernels import Load, Map
from staticad.engines.native.assembly import Index, Value
from staticad.engines.native.host import Processor
from staticad.engines.native.lanes import KernelCode, Lanes, fitting_width
from staticad.ir import sizes

_SOURCE, _TARGET = 0, 1
_LARGEST_BLOCK = 8


def transposed_axes(kernel: Map, processor: Processor) -> tuple[int, int] | None:
    """If `kernel` is a plain copy whose two sides have no axis along which both are nearly dense, one for each."""
    if kernel.body != (Load(_SOURCE),) or len(kernel.operands) != 2 or kernel.stores[0].reduction:
        return None
    read, written = (
        [axis for axis, stride in enumerate(access.strides) if stride == 1 or processor.is_nearly_dense(stride)]
        for access in kernel.operands
    )
    if kernel.operands[_SOURCE].is_counter or not read or not written or set(read) & set(written):
        return None
    read_axis, write_axis = (max(axes, key=lambda axis: _length(kernel, axis)) for axes in (read, written))
    return read_axis, write_axis


def _length(kernel: Map, axis: int) -> int:
    return sizes.estimate(kernel.extents[axis])


def emit_transposing_copy(code: KernelCode, kernel: Map, read_axis: int, write_axis: int) -> None:
    f, extents = code.f, [code.size(n) for n in kernel.extents]
    side = min(_LARGEST_BLOCK, code.processor.vector_bytes // kernel.operands[_SOURCE].dtype.itemsize)
    read_step, write_step = code.strides[_SOURCE][read_axis], code.strides[_TARGET][write_axis]

    def in_blocks(extent: Index, body: Callable[[Index, Index], None]) -> None:
        whole = extent // side * side
        f.loop(0, whole, side, lambda i, _: body(i, side))
        f.loop(whole, extent, side, lambda i, _: body(i, extent - i))

    def lanes(count: Index, line: int, lines: Index) -> Lanes:
        """`count` lanes, or none if there is no such `line` in the block."""
        return code.first(count if isinstance(lines, int) else (lines > line).select(f.index(count), 0), side)

    def block(offsets: Sequence[Index], width: Index, height: Index) -> None:
        rows = [
            code.load(_SOURCE, code.moved(offsets, write_axis, i)[_SOURCE], read_step, lanes(width, i, height))
            for i in range(height if isinstance(height, int) else side)
        ]
        columns = _transpose(rows + [rows[0].like(0)] * (side - len(rows)))
        for j in range(width if isinstance(width, int) else side):
            column, used = columns[j], lanes(height, j, width)
            if isinstance(width, int) and isinstance(height, int) and fitting_width(height, side) == height < side:
                column, used = column.shuffle(column, range(height)), Lanes(height)
            code.store(_TARGET, code.moved(offsets, read_axis, j)[_TARGET], write_step, used, column)

    def plane(offsets: list[Index], _: list[Value]) -> None:
        def strip(j: Index, width: Index) -> None:
            start = code.moved(offsets, read_axis, j)
            in_blocks(extents[write_axis], lambda i, height: block(code.moved(start, write_axis, i), width, height))

        in_blocks(extents[read_axis], strip)

    code.nest([(axis, n) for axis, n in enumerate(extents) if axis not in (read_axis, write_axis)], [0, 0], plane)
    f.finish()


def _transpose(rows: list[Value]) -> list[Value]:
    """Swap the off-diagonal corners of ever larger squares."""
    side, span = len(rows), 1
    while span < side:
        low = [j - span + side if j & span else j for j in range(side)]
        high = [j + side if j & span else j + span for j in range(side)]
        rows = [rows[i & ~span].shuffle(rows[i | span], high if i & span else low) for i in range(side)]
        span *= 2
    return rows
