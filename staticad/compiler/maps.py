"""Turning a fused group of nodes into one loop kernel."""

from __future__ import annotations

from collections.abc import Container, Mapping

from staticad import prims
from staticad.compiler.internal import pick, shifted
from staticad.compiler.kernels import Apply
from staticad.compiler.loop_nests import MapBuilder
from staticad.compiler.rows import splits_its_result
from staticad.compiler.scopes import Scope
from staticad.compiler.tilings import Tiling
from staticad.compiler.views import FIRST_ROW, Buffer, Space, View, base_of, past_unit_axes, tile_shape
from staticad.ir import INT64, Dim, Node, sizes
from staticad.transforms.precision import most_repeats

_COUNTER = Buffer(Space.COUNTER, INT64)


def add_map(scope: Scope, group: Mapping[Node, Tiling], stored: Container[Node]) -> None:
    writer = _MapWriter(scope, group)
    for node in group:
        if isinstance(node.op, prims.Reduction):
            writer.reduce(node, node.op)
        elif isinstance(node.op, prims.Scatter):
            writer.scatter(node, node.op.reduction)
        else:
            writer.compute(node, is_stored=node in stored)
    writer.finish()


class _MapWriter:
    def __init__(self, scope: Scope, tilings: Mapping[Node, Tiling]) -> None:
        self._scope, self._tilings, self._builder = scope, tilings, MapBuilder(scope.capacity)
        self._values: dict[Node, int] = {}
        self._rooms: dict[Node, tuple[View, View]] = {}  # Where each sum is made, and where it belongs.

    def finish(self) -> None:
        self._scope.add(self._builder.finish())
        for node, (room, target) in self._rooms.items():
            self._scope.settle(room, target, accumulate=self._scope.accumulates(node))

    def compute(self, node: Node, *, is_stored: bool) -> None:
        if node.op is prims.gather:
            value = self._gathered(node)
        elif node.op is shifted:
            value = self._shifted(node)
        else:
            op, arguments = node.op, [self._argument(node, position) for position in range(len(node.inputs))]
            if op is pick:
                inside = self._builder.within(
                    [(self._positions(node, node.attrs["axis"]), node.attrs["low"], node.attrs["high"])]
                )
                assert inside is not None
                op, arguments = prims.select, [inside, *arguments]
            assert isinstance(op, prims.Elementwise), node
            value = self._builder.value(Apply(op, tuple(arguments), node.dtype))
        self._values[node] = value
        if is_stored:
            self._builder.store(self._scope.destination(node), value)

    def reduce(self, node: Node, reduction: prims.Reduction) -> None:
        scope, axes = self._scope, node.attrs["axes"]
        shape = tile_shape(node.inputs[0].shape, self._tilings[node].operands[0])
        room = target = scope.destination(node)
        if reduction is prims.reduce_sum:
            room = scope.room_to_sum(target, scope.terms((shape[axis] for axis in axes), in_lanes=True))
        self._rooms[node], accumulate = (room, target), room is target and scope.accumulates(node)
        spread = room.spread(shape, prims.other_axes(len(shape), axes))
        self._builder.store(spread, self._argument(node, 0), reduction, accumulate=accumulate)

    def scatter(self, node: Node, reduction: prims.Reduction) -> None:
        scope, builder, axis = self._scope, self._builder, node.attrs["axis"]
        index, mask = self._operand(node, 1), None
        first: Dim = 0
        room = target = scope.destination(node)
        if not scope.accumulates(node):
            room = scope.room_to_sum(target, most_repeats(node)) if node.op is prims.scatter_add else target
            scope.add(scope.filling(room, reduction.identity(node.dtype)))
        if splits_its_result(node, self._tilings[node]):
            first = sizes.symbol(FIRST_ROW)
            mask = builder.within([(index, first, first + scope.tile)])
        self._rooms[node] = room, target
        builder.store(
            room.sliced(axis, -first, index.shape[axis], step=0),
            self._argument(node, 0),
            reduction,
            accumulate=True,
            indirection=builder.indirection(index, room.strides[axis]),
            mask=mask,
        )

    def _operand(self, node: Node, position: int) -> View:
        return self._scope.read(node.inputs[position], self._tilings[node].operands[position])

    def _argument(self, node: Node, position: int) -> int:
        x = node.inputs[position]
        if past_unit_axes(x) in self._values:
            return self._values[past_unit_axes(x)]
        if prims.uniform_value(x) is not None:
            return self._builder.value(base_of(x).attrs["value"])
        return self._builder.load(self._operand(node, position))

    def _gathered(self, node: Node) -> int:
        table, index, axis = self._operand(node, 0), self._operand(node, 1), node.attrs["axis"]
        anchored = table.sliced(axis, 0, index.shape[axis], step=0)
        return self._builder.load(anchored, indirection=self._builder.indirection(index, table.strides[axis]))

    def _positions(self, node: Node, axis: int) -> View:
        """Of each element of `node` along `axis`."""
        row_axis = self._tilings[node].output
        first = sizes.symbol(FIRST_ROW) if axis == row_axis else 0
        return View(_COUNTER, tile_shape(node.shape, row_axis), tuple(int(i == axis) for i in range(node.ndim)), first)

    def _shifted(self, node: Node) -> int:
        view, ranges = self._operand(node, 0), list[tuple[View, Dim, Dim]]()
        for axis, (start, length) in enumerate(zip(node.attrs["start"], node.inputs[0].shape, strict=True)):
            if (start, length) != (0, node.shape[axis]):
                positions = self._positions(node, axis)
                view = view.sliced(axis, start + positions.offset, positions.shape[axis])
                ranges.append((positions, -start, length - start))
        return self._builder.load(view, mask=self._builder.within(ranges))
