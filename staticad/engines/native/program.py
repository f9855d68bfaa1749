"""The code of a whole schedule: each distinct kernel once, a function per region, and one entry point.

The entry point takes an array of pointers: the header, the workspace, the constants, the inputs and
the outputs. It returns the status: 0 unless the run failed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

from staticad.compiler.kernels import (
    Branch,
    Call,
    HostKernel,
    Kernel,
    Map,
    Recurrence,
    Region,
    Repeat,
    Schedule,
    Step,
    Stream,
)
from staticad.compiler.views import CHUNK, FIRST_ROW, Buffer, Space, View
from staticad.engines.native import status, streaming
from staticad.engines.native.assembly import I32, I64, POINTER, VOID, Function, Index, Type, Value
from staticad.engines.native.callbacks import emit_callback
from staticad.engines.native.host import Processor
from staticad.engines.native.lanes import Header, KernelCode
from staticad.engines.native.map_kernel import MapEmitter
from staticad.engines.native.product_kernel import ProductEmitter, emit_blas_call
from staticad.engines.native.recurrence_kernel import emit_recurrence
from staticad.engines.native.transposing import emit_transposing_copy, transposed_axes
from staticad.ir import Dim, sizes

ENTRY = "entry"
_HEADER, _WORKSPACE, _CONSTANTS, _FIRST_ARGUMENT = range(4)
_CALLS_PER_BLOCK = 32  # LLVM's time grows faster than the length of a basic block.


class ProgramCode:
    def __init__(self, schedule: Schedule, processor: Processor, *, timed: bool = False) -> None:
        """If `timed`, each of `timed_calls` adds its clock ticks to its own element of the header's array."""
        self.timed_calls: list[Call] | None = [] if timed else None
        self.header = Header()
        self.uses_blas = False
        self.host_kernels: list[HostKernel] = []
        self._processor, self._module = processor, processor.new_module()
        self.tapes: list[str] = []
        self._counters: dict[str, View] = {}
        self._kernels: dict[Kernel, str] = {}
        self._tiled: Region | None = None  # The region whose tile is being written.
        f = self._module.function(ENTRY, I32, [POINTER])
        status.clear(self._pointer(f, _WORKSPACE))
        self._steps(f, schedule.steps, f.index(0), {}, None)
        f.finish(self._pointer(f, _WORKSPACE).load(I32))
        self.source = str(self._module)

    @staticmethod
    def _pointer(f: Function, position: int) -> Value:
        return Header.field(f.parameters[0], position, POINTER)

    def _size(self, f: Function, dim: Dim, position: Mapping[str, Index]) -> Index:
        """`dim` may be linear in the `position` of the tile and in those of loops. All else comes from the header."""
        for name in sorted(sizes.symbols([dim]) & self._counters.keys()):
            position = {**position, name: self._address(f, self._counters[name], {}, None).load(I64)}
        origin = dict.fromkeys(position, 0)
        fixed = sizes.substitute(dim, origin)
        value = self.header.read(self._pointer(f, _HEADER), fixed)
        for name, amount in position.items():
            if (slope := sizes.substitute(dim, origin | {name: 1}) - fixed) != 0:
                value = value + amount * self.header.read(self._pointer(f, _HEADER), slope)
        return value

    def _address(self, f: Function, view: View, position: Mapping[str, Index], scratch: Value | None) -> Value:
        buffer = view.buffer
        if buffer.space is Space.COUNTER:
            return f.index(self._size(f, view.offset, position))
        offset = view.offset * buffer.dtype.itemsize
        if buffer.space is Space.ARGUMENT:
            return self._argument(f, buffer, position, scratch).at(self._size(f, offset, position))
        base = (
            scratch
            if buffer.space is Space.SCRATCH
            else self._pointer(f, _CONSTANTS if buffer.space is Space.CONSTANTS else _WORKSPACE)
        )
        assert base is not None
        return base.at(self._size(f, buffer.place + offset, position))

    def _start(self, f: Function, argument: Buffer) -> Value:
        return self._pointer(f, _FIRST_ARGUMENT + sizes.evaluate(argument.place, {}))

    def _argument(self, f: Function, buffer: Buffer, position: Mapping[str, Index], scratch: Value | None) -> Value:
        """While a result is streamed, its start is moved so that the tile's rows fall into scratch."""
        start, region = self._start(f, buffer), self._tiled
        if region is not None and scratch is not None:
            for stream in region.streams:
                if stream.buffer is buffer:
                    moved = scratch.at(self._size(f, stream.place, {}) - position[FIRST_ROW] * stream.row_bytes)
                    return self._sends(f, region, stream, position[FIRST_ROW]).select(moved, start)
        return start

    def _sends(self, f: Function, region: Region, stream: Stream, first_row: Index) -> Value:
        rows, start = f.index(self._size(f, region.rows, {})), self._start(f, stream.buffer)
        return streaming.is_streamed(start, rows * stream.row_bytes) & (rows - first_row >= region.tile)

    def _steps(
        self,
        f: Function,
        steps: Sequence[Step],
        rows: Value,
        position: Mapping[str, Index],
        scratch: Value | None,
    ) -> None:
        """Long runs of calls go into functions of their own, which take the tile's state as parameters."""
        if len(steps) <= _CALLS_PER_BLOCK:
            for step in steps:
                if isinstance(step, Region):
                    self._region(f, step)
                elif isinstance(step, Repeat):
                    self._repeat(f, step)
                elif isinstance(step, Branch):
                    self._branch(f, step)
                else:
                    self._call(f, step, rows, position, scratch)
            return
        state = [f.parameters[0], rows, scratch or f.parameters[0], *map(f.index, position.values())]
        for start in range(0, len(steps), _CALLS_PER_BLOCK):
            part = self._module.function(f"part{len(self._module.functions)}", VOID, [value.type for value in state])
            _, own_rows, own_scratch, *amounts = part.parameters
            self._steps(
                part,
                steps[start : start + _CALLS_PER_BLOCK],
                own_rows,
                dict(zip(position, amounts, strict=True)),
                own_scratch,
            )
            part.finish()
            f.call(part.name, VOID, state)

    def _call(self, f: Function, call: Call, rows: Value, position: Mapping[str, Index], scratch: Value | None) -> None:
        def run() -> None:
            operands = [self._address(f, view, position, scratch) for view in call.views]
            start = None if self.timed_calls is None else f.call(self._processor.clock, I64, [])
            f.call(
                self._kernel(call.kernel),
                VOID,
                [self._pointer(f, _HEADER), self._pointer(f, _WORKSPACE), rows, *operands],
            )
            if start is not None and self.timed_calls is not None:
                total = Header.field(self._pointer(f, _HEADER), Header.TICKS, POINTER).at(len(self.timed_calls), "i64")
                total.store(total.load(I64) + (f.call(self._processor.clock, I64, []) - start))
                self.timed_calls.append(call)

        if call.guard is None:
            run()
        else:
            f.when(_is_true(self._address(f, call.guard, position, scratch)), run)

    def _branch(self, f: Function, branch: Branch) -> None:
        taken = _is_true(self._address(f, branch.predicate, {}, None))
        for condition, steps in zip((taken, ~taken), branch.sides, strict=True):
            f.when(condition, partial(self._steps, f, steps, f.index(0), {}, None))

    def _repeat(self, f: Function, loop: Repeat) -> None:
        self._counters[loop.position] = loop.counter
        word, count = self._pointer(f, _WORKSPACE), self._address(f, loop.count, {}, None).load(I64)

        def goes_on(done: Value) -> Value:
            wanted = done < count
            if loop.go is not None:
                wanted = wanted & _is_true(self._address(f, loop.go, {}, None))
            if loop.tape is not None:
                full = wanted & (done >= self._size(f, sizes.symbol(loop.tape), {}))
                status.report(word, status.of_tape(self.tapes.index(loop.tape)), full)
            return wanted & status.is_clear(word)

        def step(state: list[Value]) -> list[Value]:
            [done] = state
            self._address(f, loop.counter, {}, None).store(count - 1 - done if loop.reverse else done)
            self._steps(f, loop.steps, f.index(0), {}, None)
            status.spend(word, self._size(f, loop.work, {}))
            return [goes_on(done + 1), done + 1]

        def run() -> None:
            f.repeat([f.index(0)], step)

        if loop.tape is not None:
            self.tapes.append(loop.tape)
        f.when(goes_on(f.index(0)), run)

    def _region(self, caller: Function, region: Region) -> None:
        f = self._module.function(f"region{len(self._module.functions)}", VOID, [POINTER, I64, I64])
        _, chunk, thread = f.parameters
        rows, tiles, chunks, place, spacing = (
            f.index(self._size(f, dim, {}))
            for dim in (
                region.rows,
                sizes.ceil_div(region.rows, region.tile),
                region.chunks,
                region.scratch.place,
                region.scratch_bytes,
            )
        )
        scratch = self._pointer(f, _WORKSPACE).at(place + thread * spacing)
        self._steps(f, region.per_chunk, f.index(0), {CHUNK: chunk}, scratch)

        def tile(first_row: Index, _: list[Value]) -> None:
            count = (rows - first_row).intrinsic("smin", region.tile)
            self._steps(f, region.per_tile, count, {CHUNK: chunk, FIRST_ROW: first_row}, scratch)
            for stream in region.streams:
                source = scratch.at(self._size(f, stream.place, {}))
                target = self._start(f, stream.buffer).at(first_row * stream.row_bytes)
                send = partial(streaming.send, source, target, region.tile * stream.row_bytes, self._processor)
                f.when(self._sends(f, region, stream, first_row), send)

        start, stop = (tiles * edge // chunks * region.tile for edge in (chunk, chunk + 1))
        self._tiled = region
        f.loop(start, stop, region.tile, tile)
        self._tiled = None
        if region.streams:
            streaming.finish_sending(f, self._processor)
        f.finish()

        header = self._pointer(caller, _HEADER)
        run_chunks, pool = (Header.field(header, field, POINTER) for field in (Header.RUN_CHUNKS, Header.POOL))
        count = caller.index(self._size(caller, region.chunks, {}))
        caller.call(run_chunks, VOID, [pool, Value(caller, POINTER, f"@{f.name}"), caller.parameters[0], count])

    def _kernel(self, kernel: Kernel) -> str:
        if kernel not in self._kernels:
            name = self._kernels[kernel] = f"{type(kernel).__name__.lower()}{len(self._kernels)}"
            code = KernelCode(self._module, name, kernel.operands, self.header, self._processor)
            if isinstance(kernel, Map):
                if axes := transposed_axes(kernel):
                    emit_transposing_copy(code, kernel, *axes)
                else:
                    MapEmitter(code, kernel).emit()
            elif isinstance(kernel, Recurrence):
                emit_recurrence(code, kernel)
            elif isinstance(kernel, HostKernel):
                emit_callback(code, len(self.host_kernels))
                self.host_kernels.append(kernel)
            elif kernel.for_blas:
                self.uses_blas = True
                emit_blas_call(code, kernel)
            else:
                ProductEmitter(code, kernel).emit()
        return self._kernels[kernel]


def _is_true(address: Value) -> Value:
    return address.load(Type("i8")).differs(0)
