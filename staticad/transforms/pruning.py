"""Dropping what loops and branches compute in vain."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable

from staticad import prims
from staticad.ir import Builder, Graph, Node, building, result


def pruned(graph: Graph) -> Graph:
    # A loop asks again until it has all the carries that it reads, and so do the loops in it.
    @functools.cache
    def once(inputs: tuple[Node, ...], outputs: tuple[Node, ...]) -> Graph:
        return _pruned(Graph(inputs, outputs), lambda body: once(body.inputs, body.outputs))

    return once(graph.inputs, graph.outputs)


def _pruned(graph: Graph, prune: Callable[[Graph], Graph]) -> Graph:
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
            plans[node] = node.op.pruning(node, used[node], prune)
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
