"""Giving the collectives across ranks one order."""

from __future__ import annotations

import itertools

from staticad import prims
from staticad.ir import Builder, Graph, Node, building, result


def communicates(node: Node) -> bool:
    return isinstance(node.op, prims.AcrossRanks) or any(
        communicates(inner) for body in node.attrs.get("bodies", ()) for inner in body.nodes
    )


def sequenced(graph: Graph) -> Graph:
    """Number the collectives, and make each wait for the last, so that ranks with different sizes keep one order."""
    turns = itertools.count(1)

    def ordered(graph: Graph) -> Graph:
        previous: Node | None = None

        def visit(node: Node, operands: list[Node]) -> Node:
            nonlocal previous
            if not communicates(node):
                return node.with_inputs(operands)
            if previous is not None:
                operands = [prims.after.bind(operands[0], previous), *operands[1:]]
            if "bodies" in node.attrs:
                new = node.op.bind(*operands, **{**node.attrs, "bodies": tuple(map(ordered, node.attrs["bodies"]))})
                previous = result.bind(new, index=0)
                return new
            previous = node.op.bind(*operands, **{**node.attrs, "turn": next(turns)})
            return previous

        return graph.rewritten(visit)

    with building(Builder()):
        return ordered(graph)
