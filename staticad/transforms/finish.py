"""The last steps of lowering: dropping what loops and branches compute in vain, and ordering the collectives."""

from __future__ import annotations

import itertools
from collections import defaultdict

from staticad import prims
from staticad.ir import Builder, Graph, Node, building, result


def pruned(graph: Graph) -> Graph:
    if not any(isinstance(node.op, prims.Structured) for node in graph.nodes):
        return graph
    needed, plans = set(graph.outputs), {}
    used: defaultdict[Node, set[int]] = defaultdict(set)
    for node in reversed(graph.nodes):
        if node not in needed:
            continue
        if node.op is result:
            used[node.inputs[0]].add(node.attrs["index"])
        if isinstance(node.op, prims.Structured):
            plans[node] = node.op.pruning(node, used[node], pruned)
        needed.update((node.inputs[i] for i in plans[node].operands) if node in plans else node.inputs)

    def visit(node: Node, operands: list[Node]) -> Node:
        if node not in needed:
            return node
        if node in plans:
            return node.op.bind(*(operands[i] for i in plans[node].operands), **plans[node].attrs)
        if node.op is result and node.inputs[0] in plans:
            return result.bind(*operands, index=plans[node.inputs[0]].results.index(node.attrs["index"]))
        return node.with_inputs(operands)

    with building(Builder()):
        return graph.rewritten(visit)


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
