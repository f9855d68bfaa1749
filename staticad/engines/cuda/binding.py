"""Turning a schedule into the host's steps, for one set of sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from staticad.compiler.kernels import Branch, Call, HostKernel, Product, Repeat, Step
from staticad.compiler.views import View
from staticad.engines.cuda.device import Gemm, Matrices
from staticad.engines.cuda.frames import STATUS, Address, Base, Sizes
from staticad.engines.cuda.grids import combining_grid, grid_of
from staticad.engines.cuda.lowering import is_moving, without_repeats
from staticad.engines.cuda.printer import PART_BYTES, Code
from staticad.engines.cuda.steps import Action, Choice, Launch, LibraryCall, Loop, Multiply, Operand, Stretch
from staticad.ir import INT64
from staticad.transforms.sizing import substitute_attrs


class Binder:
    """`kernel_of(call, positions)` gives a call's code and its loaded kernel."""

    def __init__(self, size: Sizes, kernel_of: Callable[[Call, frozenset[str]], tuple[Code, Any]]) -> None:
        self._size, self._kernel_of = size, kernel_of
        self.table_bytes = self.partial_bytes = 0

    def actions(self, steps: Sequence[Step], positions: frozenset[str] = frozenset()) -> list[Action]:
        actions: list[Action] = []

        def stretch() -> Stretch:
            if not actions or not isinstance(actions[-1], Stretch):
                actions.append(Stretch())
            assert isinstance(actions[-1], Stretch)
            return actions[-1]

        for step in steps:
            if isinstance(step, Repeat):
                actions.append(self._loop(step, positions))
            elif isinstance(step, Branch):
                sides = [self.actions(side, positions) for side in step.sides]
                actions.append(Choice(self._size.address(step.predicate, positions), sides))
            elif not isinstance(step, Call):
                raise AssertionError("a GPU's schedule has no regions")
            elif isinstance(step.kernel, HostKernel):
                actions.append(self._library_call(step.kernel, step.views, positions))
            elif isinstance(step.kernel, Product):
                moves = any(is_moving(view, positions) for view in step.views)
                (actions if moves else stretch().actions).extend(self._gemms(step.views, positions))
            else:
                self._launch(step, positions, stretch())
        return actions

    def _loop(self, loop: Repeat, positions: frozenset[str]) -> Loop:
        return Loop(
            self._size.address(loop.count, positions),
            None if loop.go is None else self._size.address(loop.go, positions),
            loop.reverse,
            loop.position,
            None if loop.tape is None else (loop, self._size.values[loop.tape]),
            self.actions(loop.steps, positions | {loop.position}),
        )

    def _library_call(self, kernel: HostKernel, views: Sequence[View], positions: frozenset[str]) -> LibraryCall:
        operands = [
            Operand(
                self._size.address(view, positions),
                tuple(map(self._size, without_repeats(view).shape if i >= kernel.results else view.shape)),
                tuple(map(self._size, view.shape)),
                view.buffer.dtype,
            )
            for i, view in enumerate(views)
        ]
        attrs = substitute_attrs(dict(kernel.attrs), self._size.values)
        return LibraryCall(kernel.op, attrs, operands[: kernel.results], operands[kernel.results :])

    def _launch(self, call: Call, positions: frozenset[str], stretch: Stretch) -> None:
        code, kernel = self._kernel_of(call, positions)
        kept, reduced, *_ = lengths = [self._size(n) for n in code.sizes]
        if not kept:
            return
        grid = grid_of(code.walk, kept, reduced, scatters=code.scatters, guarded=call.guard is not None)
        arguments = []
        for view in call.views:
            address = self._size.address(view, positions)
            arguments.append(stretch.slot(address) if is_moving(view, positions) else address)
        arguments += [] if call.guard is None else [self._size.address(call.guard, positions)]
        arguments += [STATUS, *(Address(Base.ZERO, n) for n in lengths)]
        if code.totals:
            arguments += [Address(Base.PARTIAL), Address(Base.ZERO, grid.parts)]
        stretch.actions.append(Launch(kernel, grid, arguments))
        if code.totals and grid.parts > 1:
            stretch.actions.append(Launch(kernel, combining_grid(code.walk, kept, grid.parts), arguments))
            self.partial_bytes = max(self.partial_bytes, code.totals * grid.parts * kept * PART_BYTES)
        self.table_bytes = max(self.table_bytes, len(stretch.table) * INT64.itemsize)

    def _gemms(self, views: Sequence[View], positions: frozenset[str]) -> Iterator[Multiply]:
        """cuBLAS takes the longest batch axis, and there is a call for each position on the others."""
        *batch, m, _, k = shape = [self._size(length) for length in views[0].shape]
        if 0 in shape:
            return
        dtype, longest = views[0].buffer.dtype, batch.index(max(batch)) if batch else None
        starts = [self._size.address(view, positions) for view in views]
        out, a, b = ([self._size(stride) for stride in view.strides] for view in views)
        rows, columns, terms = -3, -2, -1
        if out[rows] != 1 or out[columns] < m:  # cuBLAS writes by columns, so it is asked for the transpose.
            a, b, rows, columns, starts = b, a, columns, rows, [starts[0], starts[2], starts[1]]

        def matrices(strides: Sequence[int], down: int, across: int, at: Sequence[int]) -> Matrices:
            transposed = strides[down] != 1 or strides[across] < shape[down]
            offset = sum(map(operator.mul, at, strides)) * dtype.itemsize
            step = 0 if longest is None else strides[longest]
            return Matrices(offset, strides[down if transposed else across], step, transposed)

        for at in np.ndindex(*(1 if axis == longest else length for axis, length in enumerate(batch))):
            factors = matrices(a, rows, terms, at), matrices(b, terms, columns, at)
            count, result = max(batch, default=1), matrices(out, rows, columns, at)
            yield Multiply(Gemm(dtype, count, shape[rows], shape[columns], k, *factors, result), *starts)
