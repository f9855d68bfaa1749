"""The code of a `Map`: a loop nest with one axis in the SIMD lanes, and reductions kept in registers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from staticad import prims
from staticad.compiler.kernels import Apply, Indirection, Load, Map, Prefetch, Store
from staticad.compiler.memory import CACHE_LINE
from staticad.compiler.views import TILE_ROWS
from staticad.engines.failures import status_of
from staticad.engines.native import status
from staticad.engines.native.assembly import Index, Type, Value
from staticad.engines.native.elementwise import checked, compute
from staticad.engines.native.lanes import KernelCode, Lanes, fitting_width
from staticad.ir import FLOAT64, DType, Literal, sizes

_CACHED_ELEMENTS = 1 << 15
_TYPICAL_TILE = 32
_TERMS_PER_LANE = 128


class MapEmitter:
    def __init__(self, code: KernelCode, kernel: Map) -> None:
        self._code, self._f, self._kernel = code, code.f, kernel
        self._extents = [code.size(n) for n in kernel.extents]
        self._lengths = [
            (kernel.capacity or _TYPICAL_TILE) if n == TILE_ROWS else sizes.estimate(n) for n in kernel.extents
        ]
        # A sum that is wider than its terms takes two registers, which is better than half the lanes for all else.
        sums = {store.operand for store in kernel.stores if store.reduction}
        dtypes = [x.dtype for i, x in enumerate(kernel.operands) if i not in sums]
        dtypes += [x.dtype for x in kernel.body if isinstance(x, Apply)]
        self._width = code.processor.lanes(*dtypes)
        self._lane_axis = self._choose_lane_axis()
        if self._lane_axis is None:
            self._width = 1
        elif isinstance(extent := self._extents[self._lane_axis], int):
            self._width = fitting_width(extent, self._width)
        self._order = self._choose_order()
        self._paces = {hint.operand: self._pace(hint) for hint in kernel.prefetches}

    def emit(self) -> None:
        for store in self._kernel.stores:
            if not store.accumulate and self._revisits(store):
                self._clear(store)
        self._nest(0, [0] * len(self._kernel.operands), Lanes(self._width), None, {})
        self._f.finish()

    def _strides(self, store: Store) -> Sequence[Index]:
        return self._code.strides[store.operand]

    def _lane_stride(self, operand: int) -> Index:
        return 0 if self._lane_axis is None else self._code.strides[operand][self._lane_axis]

    def _choose_lane_axis(self) -> int | None:
        kernel = self._kernel

        def cost(axis: int) -> float:
            used = self._lengths[axis] / -(-self._lengths[axis] // self._width)
            scattered = sum(x.strides[axis] not in (0, 1) and not x.is_counter for x in kernel.operands)
            folds = sum(self._strides(store)[axis] == 0 for store in kernel.stores)
            return (len(kernel.body) + len(kernel.stores)) / used + scattered + 8 * folds / self._lengths[axis]

        # Lanes that scatter along the indexed axis could collide.
        scatters = [self._strides(store) for store in kernel.stores if store.indirection]
        safe = [axis for axis in range(len(kernel.extents)) if all(strides[axis] != 0 for strides in scatters)]
        return min(reversed(safe), key=cost, default=None)

    def _choose_order(self) -> list[int]:
        """Outermost first: by memory order, except that sums over cached data run innermost, in registers."""
        kernel, lane_axis = self._kernel, self._lane_axis
        others = sorted(
            (axis for axis in range(len(kernel.extents)) if axis != lane_axis),
            key=lambda axis: -sum(abs(sizes.estimate(x.strides[axis])) for x in kernel.operands),
        )
        if lane_axis is None:
            return others
        reductions = [self._strides(store) for store in kernel.stores if store.reduction and not store.indirection]
        summed = [axis for axis in others if reductions and all(strides[axis] == 0 for strides in reductions)]
        kept = [axis for axis in others if axis not in summed]
        cached = (
            kernel.capacity
            or sizes.estimate(*self._lengths) <= _CACHED_ELEMENTS
            or self._lengths[lane_axis] <= self._width
        )
        if cached and all(strides[lane_axis] != 0 for strides in reductions):
            return [*kept, lane_axis, *summed]
        return [*kept, *summed, lane_axis]

    def _pace(self, hint: Prefetch) -> int:
        """How many lines each pass through the body asks for. The operand's strides are set to move by as many."""
        steps = [self._width if axis == self._lane_axis else 1 for axis in self._order]
        trips = [-(-self._lengths[axis] // step) for axis, step in zip(self._order, steps, strict=True)]
        pace = -(-hint.lines // math.prod(trips))
        for depth, (axis, step) in enumerate(zip(self._order, steps, strict=True)):
            self._code.strides[hint.operand][axis] = pace * CACHE_LINE * math.prod(trips[depth + 1 :]) // step
        return pace

    def _opening_depth(self, store: Store) -> int:
        """From this depth on, the loops do not move the store's address."""
        moving = [
            depth for depth, axis in enumerate(self._order, 1) if store.indirection or self._strides(store)[axis] != 0
        ]
        return max(moving, default=0)

    def _revisits(self, store: Store) -> bool:
        return any(self._strides(store)[axis] == 0 for axis in self._order[: self._opening_depth(store)])

    def _running_dtype(self, store: Store) -> DType:
        """Of its sum in registers. That needs no float64 where the lanes share a long sum out into short ones."""
        dtype, entry = self._kernel.operands[store.operand].dtype, self._kernel.body[store.value]
        if dtype != FLOAT64 or isinstance(entry, Literal):
            return dtype
        inner = self._order[self._opening_depth(store) :]
        most = _TERMS_PER_LANE * self._width if self._lane_axis in inner else _TERMS_PER_LANE
        if not sizes.at_most(sizes.product(self._kernel.extents[axis] for axis in inner), most):
            return dtype
        return self._kernel.operands[entry.operand].dtype if isinstance(entry, Load) else entry.dtype

    def _identity(self, store: Store, width: int, dtype: DType | None = None) -> Value:
        dtype = self._running_dtype(store) if dtype is None else dtype
        return self._f.constant(Type.of(dtype, width), store.reduction.identity(dtype) if store.reduction else 0)

    def _combine(self, store: Store, a: Value, b: Value) -> Value:
        assert store.reduction is not None
        combiner = prims.PRIMITIVES[store.reduction.combiner]
        assert isinstance(combiner, prims.Elementwise)
        return compute(combiner, self._kernel.operands[store.operand].dtype, a, b)

    def _clear(self, store: Store) -> None:
        strides = self._strides(store)

        def walk(axes: Sequence[int], offset: Index, lanes: Lanes) -> None:
            if not axes:
                identity = self._identity(store, lanes.width, self._kernel.operands[store.operand].dtype)
                self._code.store(store.operand, offset, self._lane_stride(store.operand), lanes, identity)
                return
            axis, *rest = axes
            if axis == self._lane_axis:
                self._code.over_lanes(
                    self._extents[axis], self._width, lambda i, own, _: walk(rest, offset + i * strides[axis], own)
                )
            else:
                self._f.loop(0, self._extents[axis], 1, lambda i, _: walk(rest, offset + i * strides[axis], lanes))

        walk([axis for axis in self._order if strides[axis] != 0], 0, Lanes(1))

    def _nest(
        self, depth: int, offsets: list[Index], lanes: Lanes, counted: Value | None, sums: dict[Store, Value]
    ) -> list[Value]:
        """Emit the loops from `depth` in, and return the new `sums`. `counted` masks the lanes that are real rows."""
        opened = [store for store in self._kernel.stores if self._opening_depth(store) == depth]
        if depth == len(self._order):
            values = self._body(offsets, lanes)
            for store in opened:
                self._write(store, self._term(store, values, counted), offsets, lanes)
            return [self._combine(s, total, self._term(s, values, counted)) for s, total in sums.items()]

        state = sums | {store: self._identity(store, self._width) for store in opened}
        axis = self._order[depth]

        def inner(i: Index, own: Lanes, real: Value | None, totals: list[Value]) -> list[Value]:
            return self._nest(
                depth + 1, self._code.moved(offsets, axis, i), own, real, dict(zip(state, totals, strict=True))
            )

        def padded(i: Index, own: Lanes, totals: list[Value]) -> list[Value]:
            return inner(i, own, self._code.first(self._code.rows - i, own.width).mask, totals)

        totals = list(state.values())
        if axis != self._lane_axis:
            totals = self._f.loop(0, self._extents[axis], 1, lambda i, totals: inner(i, lanes, counted, totals), totals)
        elif self._kernel.capacity and self._kernel.extents[axis] == TILE_ROWS:
            totals = self._code.over_lanes(self._kernel.capacity, self._width, padded, totals)
        else:
            totals = self._code.over_lanes(
                self._extents[axis], self._width, lambda i, own, totals: inner(i, own, own.mask, totals), totals
            )
        for store, total in zip(opened, totals[len(sums) :], strict=True):
            self._write(store, total, offsets, lanes)
        return totals[: len(sums)]

    def _term(self, store: Store, values: Sequence[Value], counted: Value | None) -> Value:
        value = compute(prims.cast, self._running_dtype(store), values[store.value])
        if counted is None or self._lane_stride(store.operand) != 0:
            return value
        return counted.select(value, self._identity(store, self._width))

    def _address(self, operand: int, indirection: Indirection | None, offsets: Sequence[Index], lanes: Lanes) -> Index:
        if indirection is None:
            return offsets[operand]
        stride = self._lane_stride(indirection.operand)
        index = self._code.load(indirection.operand, offsets[indirection.operand], stride, lanes)
        if index.type.bits < 64:
            index = index.convert("sext", index.type.of_elements("i64"))
        step, offset = self._f.index(self._code.size(indirection.stride)), self._f.index(offsets[operand])
        if stride == 0:
            return index.lane(0) * step + offset
        return index * step.splat(lanes.width) + offset.splat(lanes.width)

    def _write(self, store: Store, value: Value, offsets: Sequence[Index], lanes: Lanes) -> None:
        offset, stride = (
            self._address(store.operand, store.indirection, offsets, lanes),
            self._lane_stride(store.operand),
        )
        value = compute(prims.cast, self._kernel.operands[store.operand].dtype, value)
        if stride == 0:
            while (half := value.type.lanes // 2) > 0:
                value = self._combine(
                    store, value.shuffle(value, range(half)), value.shuffle(value, range(half, 2 * half))
                )
            lanes = Lanes(1)
        if store.accumulate or self._revisits(store):
            value = self._combine(store, self._code.load(store.operand, offset, stride, lanes), value)
        self._code.store(store.operand, offset, stride, lanes, value)

    def _body(self, offsets: Sequence[Index], lanes: Lanes) -> list[Value]:
        values: list[Value] = []
        for operand, pace in self._paces.items():
            for line in range(pace):
                self._code.prefetch(operand, offsets[operand] + line * CACHE_LINE)
        for entry in self._kernel.body:
            match entry:
                case Load(operand, indirection):
                    offset = self._address(operand, indirection, offsets, lanes)
                    values.append(self._code.load(operand, offset, self._lane_stride(operand), lanes))
                case Apply(prims.Check() as op, arguments):
                    safe, failed = checked(op, *(values[i] for i in arguments))
                    failed = failed if lanes.mask is None else failed & lanes.mask
                    status.report(self._code.status, status_of(op), failed.any())
                    values.append(safe)
                case Apply(op, arguments, dtype):
                    values.append(compute(op, dtype, *(values[i] for i in arguments)))
                case Literal():
                    values.append(self._f.constant(Type.of(entry.array.dtype, lanes.width), entry.array.item()))
        return values
