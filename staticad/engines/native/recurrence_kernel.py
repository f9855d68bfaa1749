"""The code of a `Recurrence`: a serial loop, run for a vector of independent lines at once."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.compiler.kernels import Recurrence
from staticad.engines.native.assembly import Index, Value
from staticad.engines.native.elementwise import compute
from staticad.engines.native.lanes import KernelCode, Lanes

_OUT, _FACTOR, _TERM = range(3)


def emit_recurrence(code: KernelCode, kernel: Recurrence) -> None:
    out, running = kernel.operands[_OUT], kernel.running_dtype
    *lines, (serial, length) = enumerate(code.size(n) for n in kernel.extents)
    lane_axis = next((axis for axis, _ in lines if out.strides[axis] == 1), None)

    def run(offsets: Sequence[Index], lanes: Lanes) -> None:
        def place(operand: int, i: Index) -> tuple[int, Index, Index, Lanes]:
            stride = 0 if lane_axis is None else code.strides[operand][lane_axis]
            return operand, code.moved(offsets, serial, i)[operand], stride, lanes

        def load(operand: int, i: Index) -> Value:
            return compute(prims.cast, running, code.load(*place(operand, i)))

        def step(i: Index, state: list[Value]) -> list[Value]:
            y = compute(prims.add, running, compute(prims.mul, running, load(_FACTOR, i), state[0]), load(_TERM, i))
            code.store(*place(_OUT, i), compute(prims.cast, out.dtype, y))
            return [y]

        def start() -> None:
            code.store(*place(_OUT, 0), code.load(*place(_TERM, 0)))
            code.f.loop(1, length, 1, step, [load(_TERM, 0)])

        code.f.when(code.f.index(length) > 0, start)

    def vectors(offsets: list[Index], _: list[Value]) -> None:
        if lane_axis is None:
            run(offsets, Lanes(1))
        else:
            width = code.processor.lanes(out.dtype)
            code.over_lanes(lines[lane_axis][1], width, lambda i, own, _: run(code.moved(offsets, lane_axis, i), own))

    code.nest([(axis, extent) for axis, extent in lines if axis != lane_axis], [0, 0, 0], vectors)
    code.f.finish()
