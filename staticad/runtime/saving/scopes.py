"""Checking that a binder is read only inside its body, and only by the ops that may read it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from staticad import prims
from staticad.ir import Body, Node
from staticad.runtime.saving import limits
from staticad.runtime.saving.checks import match, require, types_of
from staticad.transforms import blocks, requests
from staticad.transforms.recursion import recur

_GATED = (blocks.cond, blocks.checkpoint)


@dataclass(eq=False)
class _Scope:
    """Body number `position` of `block`. A block that was built again on other operands has the same scopes."""

    block: Node
    position: int
    binders: Sequence[Node]
    depth: int = 0  # Of the blocks inside it.

    def is_like(self, other: _Scope) -> bool:
        own, others = ((s.block.op, s.block.types, s.block.attrs.get("name"), s.position) for s in (self, other))
        return own == others and self.binders == other.binders


class Scopes:
    """Give it the sorted `nodes` of a graph, first to `declare` and then to `visit`."""

    def __init__(self, binders: Collection[Node]) -> None:
        self._binders = binders
        self._homes: dict[Node, _Scope] = {}
        self._open: dict[Node, frozenset[_Scope]] = {}  # The scopes outside which a node has no value.

    def is_closed(self, node: Node) -> bool:
        return not self._open[node]

    def declare(self, node: Node) -> None:
        for position, body in enumerate(_parts(node)[1]):
            scope = _Scope(node, position, body.binders)
            require(len(set(body.binders)) == len(body.binders), "a body has the same binder twice")
            require(all(x in self._binders for x in body.binders), "a body binds a node that is no binder")
            known = {self._homes.setdefault(x, scope) for x in body.binders}
            require(len(known) == 1 and known.pop().is_like(scope), "a binder belongs to two different bodies")

    def visit(self, node: Node) -> None:
        if node in self._binders:
            require(node in self._homes, "no block binds it")
            self._open[node] = frozenset([self._homes[node]])
            return
        own, bodies = _parts(node)
        self._check_reads(node, [*own, *(y for body in bodies for y in body.outputs)])
        inner = [self._homes[body.binders[0]] for body in bodies]
        outer = {scope for x in own for scope in self._open[x]}
        for body, home in zip(bodies, inner, strict=True):
            outer.update(scope for y in body.outputs for scope in self._open[y] if scope is not home)
        require(outer.isdisjoint(inner), "a binder of it is read outside its body")
        limits.BLOCK_DEPTH.check(len(outer))
        self._open[node] = frozenset(outer)
        if inner:
            depth = 1 + max(scope.depth for scope in inner)
            limits.BLOCK_DEPTH.check(depth)
            for scope in outer:
                scope.depth = max(scope.depth, depth)

    def _check_reads(self, node: Node, read: list[Node]) -> None:
        if node.op is prims.gate.twin:
            require(self._is_token(read.pop()), "its second operand must be the binder of a branch or a checkpoint")
        require(not any(map(self._is_token, read)), "only a gate may read the binder of a branch or a checkpoint")
        if node.op is recur:
            rule = self._led_by(read[-1])
            if rule is None or rule.block.op not in (blocks.custom_jvp, blocks.custom_vjp) or rule.position != 1:
                raise ValueError("its last operand must be the first binder of a rule")
            match("its arguments", types_of(read[:-1]), types_of(_parts(rule.block)[0]))
            match("its types", node.types, rule.block.types)
        elif node.op is requests.repeated_jvp:
            orders = self._led_by(requests.Operands.of(node.inputs, node.attrs).seeds[-1])
            if orders is None or orders.block.op is not blocks.lower_orders:
                raise ValueError("its last seed must be the order of a block around it")
        elif node.op in (prims.psum.twin, prims.pmax.twin):
            index, name = read[1], node.attrs["axis"]
            while index.op is prims.gate.twin:
                index = index.inputs[0]
            axis = self._led_by(index)
            if axis is None or axis.block.op is not blocks.vmap or name is None or axis.block.attrs["name"] != name:
                raise ValueError(f"its second operand must be the index of a mapped axis called {name!r}")

    def _is_token(self, node: Node) -> bool:
        return node in self._homes and self._homes[node].block.op in _GATED

    def _led_by(self, node: Node) -> _Scope | None:
        scope = self._homes.get(node)
        return scope if scope and scope.binders[0] is node else None


def _parts(node: Node) -> tuple[list[Node], list[Body]]:
    return blocks.parts_of(node.inputs, node.attrs) if isinstance(node.op, blocks.Block) else (list(node.inputs), [])
