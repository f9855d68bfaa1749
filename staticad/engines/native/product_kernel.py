"""The code of a `Product`: a block of the result stays in registers for the whole sum."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from staticad import prims
from staticad.compiler.kernels import Product
from staticad.compiler.views import TILE_ROWS
from staticad.engines.native.assembly import Index, Type, Value
from staticad.engines.native.elementwise import compute
from staticad.engines.native.lanes import KernelCode, Lanes, fitting_width
from staticad.ir import FLOAT64, sizes
from staticad.transforms.precision import TERMS_PER_RUN

_OUT = 0
_LONGEST_CACHED_SUM = 128
_TALLEST_BLOCK = 12
_Columns = Sequence[tuple[Index, Lanes]]


class ProductEmitter:
    """The block is `height` rows of up to `self._vectors` vectors. One factor gives it a vector per column, and
    the other a value per row, which is the same in all lanes unless the lanes run along a batch axis.
    """

    def __init__(self, code: KernelCode, kernel: Product) -> None:
        self._code, self._f, self._kernel = code, code.f, kernel
        self._extents = [code.size(n) for n in kernel.extents]
        out, *factors = kernel.operands
        self._dtype = out.dtype
        self._lane_axis = out.strides.index(1)
        self._by_column, self._by_row = (2, 1) if factors[1].strides[self._lane_axis] != 0 else (1, 2)
        axes = range(len(kernel.extents))
        self._summed = [axis for axis in axes if out.strides[axis] == 0]
        kept = [axis for axis in axes if axis != self._lane_axis and axis not in self._summed]
        shared = [axis for axis in kept if kernel.operands[self._by_column].strides[axis] == 0]
        tile = kernel.tile if 0 < kernel.tile < _TALLEST_BLOCK else TILE_ROWS  # A shorter one cannot fill a block.
        lengths = [sizes.estimate(tile if n == TILE_ROWS else n) for n in kernel.extents]
        self._row_axis = max(shared, key=lengths.__getitem__, default=None)
        self._outer = [axis for axis in kept if axis != self._row_axis]
        self._width = code.processor.lanes(out.dtype)
        self._vectors = code.processor.registers // 8
        # Then a panel is not in the first cache, and each vector that is loaded has to serve more rows.
        self._is_large = sizes.estimate(*(kernel.extents[axis] for axis in self._summed)) > _LONGEST_CACHED_SUM

    def emit(self) -> None:
        self._code.nest(
            [(axis, self._extents[axis]) for axis in self._outer], [0, 0, 0], lambda at, _: self._panels(at)
        )
        self._f.finish()

    def _panels(self, offsets: list[Index]) -> None:
        extent, width = self._extents[self._lane_axis], self._width
        span = self._vectors * width
        whole = extent // span * span
        full = [(i * width, Lanes(width)) for i in range(self._vectors)]

        def panel(start: Index, columns: _Columns) -> None:
            self._blocks(self._code.moved(offsets, self._lane_axis, start), columns)

        self._f.loop(0, whole, span, lambda start, _: panel(start, full))
        if isinstance(extent, Value):
            self._f.loop(
                whole, extent, width, lambda start, _: panel(start, [(0, self._code.first(extent - start, width))])
            )
        elif left := extent % span:
            panel(
                whole, [(i, self._code.first(left - i, fitting_width(left - i, width))) for i in range(0, left, width)]
            )

    def _blocks(self, offsets: list[Index], columns: _Columns) -> None:
        axis = self._row_axis
        if axis is None:
            self._block(offsets, 1, columns)
            return
        extent = self._extents[axis]
        # Beside the sums, the registers hold a vector per column and a value for the current row.
        height = min(_TALLEST_BLOCK, (self._code.processor.registers * 7 // 8 - len(columns)) // len(columns))
        if isinstance(extent, int):
            blocks = math.ceil(extent / height)
            height = math.ceil(extent / blocks)
            heights = [height, max(1, extent % height)]
        elif self._is_large:
            heights = [height, 2, 1]
        else:
            heights = [1 << (height.bit_length() - 1), 1]  # It then divides a full tile.
        done: Index = 0
        for rows in heights:
            start, done = done, done + (extent - done) // rows * rows
            self._f.loop(start, done, rows, partial(self._block_at, offsets, axis, rows, columns))

    def _block_at(
        self, offsets: list[Index], axis: int, height: int, columns: _Columns, row: Index, _: list[Value]
    ) -> None:
        self._block(self._code.moved(offsets, axis, row), height, columns)

    def _block(self, offsets: list[Index], height: int, columns: _Columns) -> None:
        code = self._code
        cells = [(row, column, lanes) for row in range(height) for column, lanes in columns]

        def place(operand: int, at: list[Index], row: int, column: Index) -> tuple[int, Index, Index]:
            strides = code.strides[operand]
            down = 0 if row == 0 or self._row_axis is None else row * strides[self._row_axis]
            return operand, at[operand] + (down + column * strides[self._lane_axis]), strides[self._lane_axis]

        def step(at: list[Index], sums: list[Value]) -> list[Value]:
            loaded: dict[tuple[int, Index, Index], Value] = {}

            def load(where: tuple[int, Index, Index], lanes: Lanes) -> Value:
                if where not in loaded:
                    loaded[where] = code.load(*where, lanes)
                value = loaded[where]
                return value if value.type.lanes == lanes.width else value.shuffle(value, range(lanes.width))

            return [
                self._multiply_add(
                    load(place(self._by_row, at, row, column), lanes),
                    load(place(self._by_column, at, 0, column), lanes),
                    total,
                )
                for (row, column, lanes), total in zip(cells, sums, strict=True)
            ]

        zeros = [self._f.constant(Type.of(self._dtype, lanes.width), 0) for _, _, lanes in cells]
        if self._kernel.is_long:
            sums = self._sums_in_runs(offsets, step, zeros)
        else:
            sums = code.nest([(axis, self._extents[axis]) for axis in self._summed], offsets, step, zeros)
        for (row, column, lanes), total in zip(cells, sums, strict=True):
            where = place(_OUT, offsets, row, column)
            earlier = code.load(*where, lanes) if self._kernel.accumulate else None
            code.store(*where, lanes, total if earlier is None else compute(prims.add, self._dtype, earlier, total))

    def _sums_in_runs(
        self, offsets: list[Index], step: Callable[[list[Index], list[Value]], list[Value]], zeros: list[Value]
    ) -> list[Value]:
        """Each run of `step`s starts from `zeros`, and the runs are added in float64.

        A run has the whole of the last axes, while they are short, and a part of the longest other one.
        """
        code, f, lengths = self._code, self._f, self._kernel.extents
        outer, inner, length = list(self._summed), list[tuple[int, Index]](), TERMS_PER_RUN
        while len(outer) > 1 and isinstance(n := lengths[outer[-1]], int) and 0 < n <= length:
            inner.insert(0, (outer.pop(), n))
            length //= n
        *outer, longest = sorted(outer, key=lambda axis: sizes.estimate(lengths[axis]))
        extent = self._extents[longest]

        def runs(at: list[Index], totals: list[Value]) -> list[Value]:
            def run(start: Index, totals: list[Value]) -> list[Value]:
                count = f.index(extent - start).intrinsic("smin", length)
                sums = code.nest([(longest, count), *inner], code.moved(at, longest, start), step, zeros)
                return [total + compute(prims.cast, FLOAT64, x) for total, x in zip(totals, sums, strict=True)]

            return f.loop(0, extent, length, run, totals)

        wide_zeros = [f.constant(zero.type.of_elements("double"), 0) for zero in zeros]
        totals = code.nest([(axis, self._extents[axis]) for axis in outer], offsets, runs, wide_zeros)
        return [compute(prims.cast, self._dtype, total) for total in totals]

    def _multiply_add(self, a: Value, b: Value, total: Value) -> Value:
        if a.type.is_float:
            return a.intrinsic("fmuladd", b, total)
        return compute(prims.add, self._dtype, total, compute(prims.mul, self._dtype, a, b))
