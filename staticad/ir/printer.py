"""Readable listings of graphs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from staticad.ir.graph import INPUT, Graph, result
from staticad.ir.node import Node


def value_names(nodes: Sequence[Node], given: Mapping[Node, str]) -> dict[Node, str]:
    """A name for each node: the one given, an input's own, or a number."""
    names: dict[Node, str] = {}
    for number, node in enumerate(nodes):
        own = node.attrs["name"] if node.op is INPUT else ""
        names[node] = given.get(node) or own or f"%{number}"
    return names


def listing(nodes: Sequence[Node], given: Mapping[Node, str]) -> list[str]:
    """A line for each of the sorted `nodes`: `name: type = op(operands, attributes)  # file:line`."""
    names = value_names(nodes, given)
    lines = []
    for node in nodes:
        target = f"{names[node]}: {', '.join(map(str, node.types))}"
        if node.op is INPUT:
            lines.append(f"input {target}")
        elif node.op is result:
            lines.append(f"{target} = {names[node.inputs[0]]}[{node.attrs['index']}]")
        else:
            shown = node.op.shown(node)
            arguments = [names[x] for x in node.inputs] + [f"{k}={v}" for k, v in shown.items() if k != "bodies"]
            where = f"  # {os.path.basename(node.source.file)}:{node.source.line}" if node.source else ""
            lines.append(f"{target} = {node.op.name}({', '.join(arguments)}){where}")
            for body in shown.get("bodies", ()):
                lines += ["  body:", *(f"    {line}" for line in show(body).splitlines())]
    return lines


def show(graph: Graph) -> str:
    nodes = [*graph.inputs, *(node for node in graph.nodes if node.op is not INPUT)]
    names = value_names(nodes, {})
    return "\n".join([*listing(nodes, names), f"return {', '.join(names[y] for y in graph.outputs)}"])
