"""Turning the groups of a stage into kernel calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from typing import TypeAlias

from staticad import prims
from staticad.compiler.fourier import has_fourier_kernel
from staticad.compiler.fourier_calls import add_transform
from staticad.compiler.internal import UPDATES, add_at, copy, is_mapped, segment_product
from staticad.compiler.kernels import Access, Call, HostKernel, Recurrence
from staticad.compiler.loop_nests import MapBuilder
from staticad.compiler.maps import add_map
from staticad.compiler.products import add_product
from staticad.compiler.routine_calls import add_routine
from staticad.compiler.routines import ROUTINES
from staticad.compiler.rows import Stage
from staticad.compiler.scopes import Scope, converting
from staticad.compiler.segments import add_segment_product
from staticad.compiler.tilings import Tiling
from staticad.compiler.unrolling import Block
from staticad.compiler.views import View, base_of
from staticad.ir import Node, result

# Writes a node that has sub-graphs, given the views of its operands and results.
Nested: TypeAlias = Callable[[Scope, Node, Tiling, list[View], list[View]], None]


def stored_values(groups: Sequence[Sequence[Node]], exported: set[Node]) -> dict[Node, int]:
    """The values that need memory, each with the position of the last group that needs it."""
    position = {node: i for i, group in enumerate(groups) for node in group}
    last_use = {
        node: i
        for node, i in position.items()
        if node in exported or not (is_mapped(node) or isinstance(groups[i], Block))
    }
    for node, i in position.items():
        for base in map(base_of, node.inputs):
            if position.get(base, i) != i:
                last_use[base] = i
    return last_use


class StageWriter:
    def __init__(
        self, scope: Scope, stage: Stage, groups: Sequence[Sequence[Node]], exported: set[Node], nested: Nested
    ) -> None:
        self._scope, self._tilings, self._groups, self._nested = scope, stage.nodes, groups, nested
        self._stored = stored_values(groups, exported)
        self._results: defaultdict[Node, dict[int, Node]] = defaultdict(dict)
        for node in stage.nodes:
            if node.op is result:
                self._results[node.inputs[0]][node.attrs["index"]] = node

    def write(self) -> None:
        for group in self._groups:
            self._write(group, self._stored)
            for node in group:
                self._scope.written(node)

    def _write(self, group: Sequence[Node], stored: Container[Node]) -> None:
        scope = self._scope
        node, scope.origins = group[0], group
        if isinstance(group, Block):
            self._block(group)
        elif node.op is prims.dot:
            add_product(scope, node, self._operands(node))
        elif node.op is prims.concat:
            for piece, place in zip(self._operands(node), scope.places(node), strict=True):
                scope.copy(piece, place)
        elif node.op in UPDATES:
            self._update(node)
        elif node.op is prims.recurrence:
            self._recurrence(node)
        elif node.op is segment_product:
            add_segment_product(scope, node, self._operands(node))
        elif isinstance(node.op, prims.Structured):
            self._structured(node)
        elif node.op in ROUTINES and not scope.is_gpu:
            add_routine(scope, node, self._operands(node))
        elif has_fourier_kernel(node) and not scope.is_gpu:
            add_transform(scope, node, self._operands(node))
        elif isinstance(node.op, prims.Primitive) and node.op.on_host:
            self._on_host(node, node.op, scope.results(node, self._results[node]))
        elif node.op is copy:
            scope.assign(node, self._operands(node)[0])
        elif node.op is not result:
            add_map(scope, {node: self._tilings[node] for node in group}, stored)

    def _block(self, block: Block) -> None:
        scope = self._scope
        passed = block.write(scope, {y: (scope.destination(y), self._tilings[y].output) for y in block.results})
        if passed is not None:
            with scope.unless(passed):
                stored = stored_values(block.groups, set(block.results))
                for group in block.groups:
                    self._write(group, stored)

    def _operands(self, node: Node) -> list[View]:
        return [self._scope.read(x, axis) for x, axis in zip(node.inputs, self._tilings[node].operands, strict=True)]

    def _structured(self, node: Node) -> None:
        scope, used = self._scope, self._results[node]
        operands, results = self._operands(node), scope.results(node, used)
        self._nested(scope, node, self._tilings[node], operands, results)
        for position, y in used.items():
            if scope.accumulates(y) and 0 not in y.shape:
                scope.add(converting(results[position], scope.destination(y), accumulate=True))

    def _update(self, node: Node) -> None:
        (x, updates, index), axis, builder = self._operands(node), node.attrs["axis"], MapBuilder()
        target, adds = self._scope.copy(x, self._scope.destination(node)), node.op is add_at
        builder.store(
            target.sliced(axis, 0, updates.shape[axis], step=0),
            builder.load(updates),
            prims.reduce_sum if adds else None,
            accumulate=adds,
            indirection=builder.indirection(index, target.strides[axis]),
        )
        self._scope.add(builder.finish())

    def _on_host(self, node: Node, op: prims.Primitive, results: Sequence[View]) -> None:
        views = (*results, *map(self._scope.in_memory, self._operands(node)))
        shapes, operands = tuple(view.shape for view in views), tuple(map(Access.of, views))
        self._scope.add(Call(HostKernel(op, len(results), tuple(node.attrs.items()), shapes, operands), views))

    def _recurrence(self, node: Node) -> None:
        order = prims.moved_order(node.ndim, node.attrs["axis"], node.ndim - 1)
        views = tuple(view.pick(order).squeezed() for view in (self._scope.destination(node), *self._operands(node)))
        self._scope.add(Call(Recurrence(views[0].shape, tuple(map(Access.of, views))), views))
