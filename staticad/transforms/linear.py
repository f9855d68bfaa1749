"""Differentiation proper: linearize a graph, then transpose, batch and apply the linear map.

A linear map is built on placeholders and knows nothing of masks. They enter only in `apply`, so
forward and reverse mode treat a branch that was not taken in exactly the same way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from staticad import prims
from staticad.ir import Dim, Node, TensorType, derive_from, placeholder, toposort
from staticad.ops import Original
from staticad.prims import Masked, Primitive


@dataclass(frozen=True)
class LinearMap:
    """`outputs` as linear functions of the placeholders `inputs`. Every other operand is a coefficient."""

    inputs: Sequence[Node]
    outputs: Sequence[Node | None]

    @cached_property
    def steps(self) -> list[tuple[Primitive, Node]]:
        """The nodes that depend on the inputs, in order."""
        first = min((x.serial for x in self.inputs), default=0)
        linear, steps = set(self.inputs), []
        for node in toposort(filter(None, self.outputs), lambda x: x.inputs if x.serial > first else ()):
            if not linear.isdisjoint(node.inputs):
                assert isinstance(node.op, Primitive), f"a derivative rule passed a tangent to {node.op}"
                linear.add(node)
                steps.append((node.op, node))
        return steps

    def transposed(self, cotangent_types: Sequence[TensorType]) -> LinearMap:
        linear = {*self.inputs, *(node for _, node in self.steps)}
        cotangents = [placeholder(type) for type in cotangent_types]
        terms: defaultdict[Node | None, list[Node | None]] = defaultdict(list)
        for y, cotangent in zip(self.outputs, cotangents, strict=True):
            terms[y].append(cotangent)
        for op, node in reversed(self.steps):
            derive_from(node)
            total = prims.add_all(terms.pop(node, ()))
            if total is not None:
                pulled = op.transpose(node, total, [x in linear for x in node.inputs])
                for x, term in zip(node.inputs, pulled, strict=True):
                    terms[x].append(term)
        return LinearMap(cotangents, [prims.add_all(terms[x]) for x in self.inputs])

    def batched(self, size: Dim) -> LinearMap:
        """The map applied to `size` directions at once, along a new leading axis."""
        inputs = [placeholder(TensorType((size, *x.shape), x.dtype)) for x in self.inputs]
        new: dict[Node | None, Node] = dict(zip(self.inputs, inputs, strict=True))
        for op, node in self.steps:
            derive_from(node)
            operands = [new.get(x) or prims.unreduce(x, (size, *x.shape), [0]) for x in node.inputs]
            new[node] = op.bind(*operands, **op.batch(size, node.attrs))
        return LinearMap(inputs, [new.get(y) for y in self.outputs])

    def apply(self, seeds: Sequence[Masked]) -> list[Node | None]:
        values: dict[Node | None, Masked] = dict(zip(self.inputs, seeds, strict=True))
        for op, node in self.steps:
            derive_from(node)
            values[node] = op.sweep(node, [values.get(x, x) for x in node.inputs])
        return [values[y].value if y in values else None for y in self.outputs]

    def keeps_rows_apart(self) -> bool:
        """Whether row i of every output provably depends on row i of the inputs alone."""
        row_axis: dict[Node | None, int] = dict.fromkeys(self.inputs, 0)
        for op, node in self.steps:
            labels = op.labels(node)
            found = {own[row_axis[x]] for x, own in zip(node.inputs, labels.inputs, strict=True) if x in row_axis}
            label = found.pop()
            if found or label is None or label not in labels.output:
                return False
            row_axis[node] = labels.output.index(label)
        return all(row_axis.get(y, 0) == 0 for y in self.outputs)


def linearize(outputs: Sequence[Node], inputs: Sequence[Node], cuts: Collection[Node]) -> LinearMap:
    """The derivative of `outputs` by `inputs`, which may be intermediates, and may depend on each other."""
    seeds = [placeholder(x.type) for x in inputs]
    own: defaultdict[Node, list[Node | None]] = defaultdict(list)
    for x, seed in zip(inputs, seeds, strict=True):
        own[x].append(seed)
    first = min((x.serial for x in inputs), default=0)
    tangents: dict[Node, Node | None] = {}
    for node in toposort(outputs, lambda x: () if x in cuts or x.serial <= first else x.inputs):
        incoming = [tangents.get(x) for x in node.inputs]
        derive_from(node)
        tangent = _jvp(node, incoming) if any(incoming) and node.dtype.kind == "f" and node not in cuts else None
        tangents[node] = prims.add_all([tangent, *own[node]]) if node in own else tangent
    return LinearMap(seeds, [tangents[y] for y in outputs])


def _jvp(node: Node, tangents: prims.Tangents) -> Node | None:
    op = node.op
    if isinstance(op, Primitive):
        return op.jvp(node, tangents)
    assert isinstance(op, Original)
    assert op.jvp_rule is not None
    return op.jvp_rule(*tangents, node, **op.arguments(node.inputs, node.attrs))
