"""A traced graph without its numbers, by which a function that is traced again finds its compiled code."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import numpy as np

from staticad import prims
from staticad.ir import (
    INPUT,
    Array,
    Builder,
    Graph,
    Literal,
    Node,
    TensorType,
    building,
    placeholder,
    rewrite,
    toposort,
)
from staticad.ops import Original


@functools.cache
def _number_parameters(op: Original[..., Any]) -> list[str]:
    return [name for name, p in op.signature.parameters.items() if p.annotation.startswith("Operand")]


def _frozen(value: Any) -> Any:
    """Slices are not hashable, and Python takes 1, 1.0 and True to be equal."""
    if type(value) is tuple:
        return tuple(map(_frozen, value))
    return type(value), (value.start, value.stop, value.step) if isinstance(value, slice) else value


def _numbers(node: Node) -> dict[str, Literal]:
    """The attributes of `node` that could as well be operands."""
    if node.op is prims.constant.twin:
        return {"value": node.attrs["value"]}
    floats = [x.dtype for x in node.inputs if not x.op.multiple_results and x.dtype.kind == "f"]
    if not isinstance(node.op, Original) or not floats:
        return {}
    names = [name for name in _number_parameters(node.op) if type(node.attrs.get(name)) in (int, float)]
    with np.errstate(over="ignore"):
        return {name: Literal(np.asarray(node.attrs[name], floats[0])) for name in names}


class Skeleton:
    """`key` is the structure, and `values` the constants and numbers left out of it. Equal arrays count once."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._nodes = toposort([*inputs, *outputs])
        self._slots: dict[Node, dict[str, int]] = {}
        found: dict[Hashable, int] = {}
        self.values: list[Literal] = []
        at, steps = {node: i for i, node in enumerate(self._nodes)}, []
        for node in self._nodes:
            slots = self._slots[node] = {}
            for name, value in _numbers(node).items():
                slots[name] = found.setdefault(value if value.array.ndim else (node, name), len(found))
                self.values += [value] * (len(found) - len(self.values))
            attrs = () if node.op is INPUT else (item for item in node.attrs.items() if item[0] not in slots)
            steps.append((node.op, node.types, *(at[x] for x in node.inputs), *map(_frozen, attrs), *slots.items()))
        self.key = (len(inputs), tuple(steps), tuple(at[y] for y in outputs))

    def arrays(self, slots: Collection[int]) -> list[Array]:
        return [self.values[i].array for i in sorted(slots)]

    def graph(self, slots: Collection[int]) -> Graph:
        """With the values in `slots` as further inputs."""
        lifted = {
            i: placeholder(TensorType(self.values[i].array.shape, self.values[i].array.dtype)) for i in sorted(slots)
        }

        def visit(node: Node, operands: list[Node]) -> Node:
            given = {name: lifted[i] for name, i in self._slots[node].items() if i in lifted}
            if not given:
                return node if tuple(operands) == node.inputs else node.with_inputs(operands)
            if isinstance(node.op, Original):
                return node.op.record(node.op.arguments(operands, node.attrs) | given)
            return given["value"]

        with building(Builder()):
            new = rewrite(self._nodes, visit)
        return Graph((*self._inputs, *lifted.values()), tuple(new[y] for y in self._outputs))
