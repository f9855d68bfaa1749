"""Dropping the rules of solvers that no derivative goes through, before the requests inside those are expanded.

The rule of a fit holds the Hessian of its cost, which takes several times as long to expand as the fit itself.
"""

from __future__ import annotations

from collections.abc import Sequence

from staticad.ir import Builder, Node, building, pack, rewritten, substituted, toposort
from staticad.transforms import blocks
from staticad.transforms.orders import differentiated_by
from staticad.transforms.requests import Request, copy_of


def without_idle_rules(outputs: Sequence[Node]) -> Sequence[Node]:
    nodes = toposort(outputs)
    if not any(node.op is blocks.implicit for node in nodes):
        return outputs
    idle = {node for node in nodes if node.op in (blocks.implicit, blocks.custom_jvp)}
    idle.difference_update(*(differentiated_by(node) for node in nodes if isinstance(node.op, Request)))

    def visit(node: Node, operands: list[Node]) -> Node:
        if node in idle:
            arguments, (value, *_) = blocks.parts_of(operands, node.attrs)
            given = dict(zip(value.binders, map(copy_of, arguments), strict=True))
            return pack.bind(*substituted(value.outputs, given))
        return node.updated(operands)

    with building(Builder()):
        return rewritten(nodes, outputs, visit)
