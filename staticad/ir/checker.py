"""The invariants that every pass must keep."""

from __future__ import annotations

from staticad.ir.graph import INPUT, Graph, result
from staticad.ir.node import Node


class InvalidGraphError(AssertionError):
    """A fault in a pass, never in the user's program."""


def check(graph: Graph) -> None:
    """Raise unless `graph` and its sub-graphs are closed and every node's type follows from its operands."""
    declared = set(graph.inputs)
    if len(declared) != len(graph.inputs) or any(x.op is not INPUT for x in declared):
        raise InvalidGraphError("the inputs of a graph must be distinct placeholders")
    if any(y.op.multiple_results for y in graph.outputs):
        raise InvalidGraphError("an output must be a single value")
    for node in graph.nodes:
        if node.op is INPUT and node not in declared:
            raise InvalidGraphError(f"the graph is not closed: it reads {node!r}")
        if any(x.op.multiple_results != (node.op is result) for x in node.inputs):
            raise InvalidGraphError(f"{node!r} confuses one value with several")
        if Node(node.op, node.inputs, node.attrs).types != node.types:
            raise InvalidGraphError(f"the type of {node!r} does not follow from its operands")
        for body in node.attrs.get("bodies", ()):
            check(body)
