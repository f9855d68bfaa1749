"""Closed graphs, the ops that every graph needs, and the one traversal and rewriter that all passes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from staticad.ir.node import Node, Op, derive_from
from staticad.ir.types import TensorType


class _Placeholder(Op):
    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return TensorType(*attrs["type"])


class _Pack(Op):
    multiple_results = True

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        return [x.type for x in inputs]


class _Result(Op):
    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        index: int = attrs["index"]
        return inputs[0].types[index]

    def bind(self, *inputs: Node, **attrs: Any) -> Node:
        if inputs[0].op is pack:
            index: int = attrs["index"]
            return inputs[0].inputs[index]
        return super().bind(*inputs, **attrs)


INPUT = _Placeholder("input")
pack = _Pack("pack")  # What a pass returns for a node with several results. It vanishes under `result`.
result = _Result("result")


def placeholder(type: TensorType, name: str = "") -> Node:
    """A new input, distinct from every other."""
    return Node(INPUT, (), {"type": type, "name": name})


def results(node: Node) -> list[Node]:
    if not node.op.multiple_results:
        return [node]
    return [result.bind(node, index=index) for index in range(len(node.types))]


def toposort(outputs: Iterable[Node], operands: Callable[[Node], Iterable[Node]] | None = None) -> list[Node]:
    """Every node that `outputs` need, each after its operands. `operands` narrows which edges are followed."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    pending = [iter(outputs)]
    while pending:
        for node in pending[-1]:
            if node not in seen:
                seen.add(node)
                path.append(node)
                pending.append(iter(node.inputs if operands is None else operands(node)))
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order


def rewrite(nodes: Iterable[Node], visit: Callable[[Node, list[Node]], Node]) -> dict[Node, Node]:
    """Map sorted `nodes` through `visit(node, new_operands)`. Inputs, and operands not among `nodes`, stay."""
    new: dict[Node, Node] = {}
    for node in nodes:
        derive_from(node)
        new[node] = node if node.op is INPUT else visit(node, [new.get(x, x) for x in node.inputs])
    return new


@dataclass(frozen=True, eq=False)
class Graph:
    """A function from `inputs` to `outputs`. It is closed: it reads no input but its own."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]

    @classmethod
    def of(cls, outputs: Sequence[Node]) -> Graph:
        """The graph whose inputs are just those that `outputs` read."""
        return cls(tuple(node for node in toposort(outputs) if node.op is INPUT), tuple(outputs))

    @classmethod
    def close(cls, inputs: Sequence[Node], outputs: Sequence[Node]) -> tuple[Graph, list[Node]]:
        """Cut out what depends on `inputs` as a sub-graph, with the outer nodes it captured as further inputs."""
        inner = dict.fromkeys(inputs)
        for node in toposort(outputs):
            if any(x in inner for x in node.inputs):
                inner[node] = None
        read = [x for node in inner for x in node.inputs] + list(outputs)
        captured = {x: placeholder(x.type) for x in dict.fromkeys(read) if x not in inner}
        new = rewrite(inner, lambda node, operands: node.with_inputs([captured.get(x, x) for x in operands]))
        graph = cls((*inputs, *captured.values()), tuple((new | captured)[y] for y in outputs))
        return graph, list(captured)

    @cached_property
    def nodes(self) -> list[Node]:
        return toposort(self.outputs)

    def rewritten(self, visit: Callable[[Node, list[Node]], Node]) -> Graph:
        new = rewrite(self.nodes, visit)
        return Graph(self.inputs, tuple(new[y] for y in self.outputs))

    def inline(self, arguments: Sequence[Node]) -> list[Node]:
        """The outputs, rebuilt on `arguments` in place of the inputs."""
        new = dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            if node.op is not INPUT:
                derive_from(node)
                new[node] = node.with_inputs([new[x] for x in node.inputs])
        return [new[y] for y in self.outputs]
