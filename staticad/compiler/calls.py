"""Turning the fused groups of a stage into kernel calls."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from staticad import prims
from staticad.compiler.fusion import is_mapped
from staticad.compiler.kernels import Access, Apply, Call, HostKernel, Recurrence
from staticad.compiler.legalize import copy
from staticad.compiler.loop_nests import MapBuilder
from staticad.compiler.products import add_product
from staticad.compiler.rows import Stage
from staticad.compiler.scopes import Scope
from staticad.compiler.views import TILE_ROWS, View, base_of, dense_strides, past_reshape, past_unit_axes
from staticad.ir import Node, Shape, result, sizes
from staticad.transforms.precision import most_repeats


def stored_values(groups: Sequence[Sequence[Node]], exported: set[Node]) -> dict[Node, int]:
    """The values that need memory, each with the position of the last group that needs it."""
    position = {node: i for i, group in enumerate(groups) for node in group}
    last_use = {node: i for node, i in position.items() if node in exported or not is_mapped(node)}
    for node, i in position.items():
        for base in map(base_of, node.inputs):
            if position.get(base, i) != i:
                last_use[base] = i
    return last_use


def place_pieces(scope: Scope, stage: Stage) -> None:
    """Have the dense pieces of a whole-array `stage`'s concatenations computed in their places, by whichever stage."""
    for node in stage.nodes:
        if node.op is prims.concat and sizes.product(node.shape[: node.attrs["axis"]]) == 1:
            for piece, place in zip(node.inputs, _places(scope, node), strict=True):
                if is_mapped(value := past_reshape(piece)):
                    own = View(place.buffer, value.shape, dense_strides(value.shape), place.offset)
                    scope.views.setdefault((value, None), own)


def _places(scope: Scope, node: Node) -> list[View]:
    whole, axis = scope.destination(node), node.attrs["axis"]
    lengths = [piece.shape[axis] for piece in node.inputs]
    return [whole.sliced(axis, start, n) for start, n in zip(sizes.running_totals(lengths), lengths, strict=True)]


class StageWriter:
    def __init__(self, scope: Scope, stage: Stage, groups: Sequence[Sequence[Node]], exported: set[Node]) -> None:
        self._scope, self._tilings, self._groups = scope, stage.nodes, groups
        self._stored = stored_values(groups, exported)
        self._places = functools.cache(functools.partial(_places, scope))
        # A piece of a concatenation is computed straight into its place there.
        self._hosts = {
            piece: (node, position)
            for node in stage.nodes
            if node.op is prims.concat
            for position, piece in enumerate(map(past_unit_axes, node.inputs))
            if piece in stage.nodes and piece not in exported and is_mapped(piece)
        }

    def write(self, nested: Callable[[Node, list[View], list[View]], None] | None = None) -> None:
        """`nested(node, operands, results)` writes a node that has sub-graphs."""
        used: defaultdict[Node, dict[int, Node]] = defaultdict(dict)
        for node in self._tilings:
            if node.op is result:
                used[node.inputs[0]][node.attrs["index"]] = node
        for group in self._groups:
            node, self._scope.origins = group[0], group
            if node.op is prims.dot:
                add_product(self._scope, node, self._operands(node))
            elif node.op is prims.concat:
                self._concat(node)
            elif isinstance(node.op, prims.Scatter):
                self._scatter(node, node.op.reduction)
            elif node.op is prims.recurrence:
                self._recurrence(node)
            elif isinstance(node.op, prims.Structured):
                assert nested is not None
                nested(node, self._operands(node), self._scope.results(node, used[node]))
            elif isinstance(node.op, prims.Primitive) and node.op.on_host:
                self._on_host(node, node.op, self._scope.results(node, used[node]))
            elif node.op is copy:
                self._scope.assign(node, self._operands(node)[0])
            elif node.op is not result:
                self._map(group)
            for node in group:
                self._scope.written(node)

    def _operand(self, node: Node, position: int) -> View:
        return self._scope.read(node.inputs[position], self._tilings[node].operands[position])

    def _operands(self, node: Node) -> list[View]:
        return [self._operand(node, position) for position in range(len(node.inputs))]

    def _destination(self, node: Node) -> View:
        if node in self._hosts:
            (host, position), row_axis = self._hosts[node], self._tilings[node].output
            place = self._places(host)[position].squeezed()
            shape = _tile_shape(node.shape, row_axis)
            self._scope.views[node, row_axis] = place.spread(shape, [i for i, n in enumerate(shape) if n != 1])
        return self._scope.destination(node)

    def _concat(self, node: Node) -> None:
        for position, place in enumerate(self._places(node)):
            piece = self._operand(node, position)
            if piece.squeezed() != place.squeezed():
                self._scope.copy(piece, place)

    def _on_host(self, node: Node, op: prims.Primitive, results: Sequence[View]) -> None:
        views = (*results, *map(self._scope.in_memory, self._operands(node)))
        shapes, operands = tuple(view.shape for view in views), tuple(map(Access.of, views))
        self._scope.add(Call(HostKernel(op, len(results), tuple(node.attrs.items()), shapes, operands), views))

    def _recurrence(self, node: Node) -> None:
        order = prims.moved_order(node.ndim, node.attrs["axis"], node.ndim - 1)
        views = tuple(view.pick(order).squeezed() for view in (self._scope.destination(node), *self._operands(node)))
        self._scope.add(Call(Recurrence(views[0].shape, tuple(map(Access.of, views))), views))

    def _scatter(self, node: Node, reduction: prims.Reduction) -> None:
        (updates, index), target, axis = self._operands(node), self._scope.destination(node), node.attrs["axis"]
        room = self._scope.room_to_sum(target, most_repeats(node)) if node.op is prims.scatter_add else target
        self._scope.add(self._scope.filling(room, reduction.identity(node.dtype)))
        builder = MapBuilder()
        where = builder.indirection(index, room.strides[axis])
        anchored = room.sliced(axis, 0, updates.shape[axis], step=0)
        builder.store(anchored, builder.load(updates), reduction, accumulate=True, indirection=where)
        self._scope.add(builder.finish())
        self._scope.settle(room, target)

    def _map(self, group: Sequence[Node]) -> None:
        builder = MapBuilder(self._scope.capacity)
        values: dict[Node, int] = {}
        rooms: dict[Node, tuple[View, View]] = {}  # Where each reduction is made, and where it belongs.

        def argument(node: Node, position: int) -> int:
            x = node.inputs[position]
            if past_unit_axes(x) in values:
                return values[past_unit_axes(x)]
            if prims.uniform_value(x) is not None:
                return builder.value(base_of(x).attrs["value"])
            return builder.load(self._operand(node, position))

        for node in group:
            if isinstance(node.op, prims.Reduction):
                shape = _tile_shape(node.inputs[0].shape, self._tilings[node].operands[0])
                room = target = self._destination(node)
                if node.op is prims.reduce_sum:
                    terms = self._scope.terms((shape[axis] for axis in node.attrs["axes"]), in_lanes=True)
                    room = self._scope.room_to_sum(target, terms)
                rooms[node], accumulate = (room, target), room is target and self._scope.accumulates(node)
                spread = room.spread(shape, prims.other_axes(len(shape), node.attrs["axes"]))
                builder.store(spread, argument(node, 0), node.op, accumulate=accumulate)
                continue
            if isinstance(node.op, prims.Elementwise):
                arguments = tuple(argument(node, position) for position in range(len(node.inputs)))
                values[node] = builder.value(Apply(node.op, arguments, node.dtype))
            else:
                assert node.op is prims.gather, node
                (table, index), axis = self._operands(node), node.attrs["axis"]
                anchored = table.sliced(axis, 0, index.shape[axis], step=0)
                values[node] = builder.load(anchored, indirection=builder.indirection(index, table.strides[axis]))
            if node in self._stored:
                builder.store(self._destination(node), values[node])
        self._scope.add(builder.finish())
        for node, (room, target) in rooms.items():
            self._scope.settle(room, target, accumulate=self._scope.accumulates(node))


def _tile_shape(shape: Shape, row_axis: int | None) -> Shape:
    return shape if row_axis is None else prims.replaced(shape, row_axis, TILE_ROWS)
