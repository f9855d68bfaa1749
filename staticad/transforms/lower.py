"""From the graph that the user built to one of primitives."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from staticad import prims
from staticad.ir import Builder, Graph, Node, SharingBuilder, TensorType, building, pack, result, rewrite, toposort
from staticad.ops import Original
from staticad.transforms.expand import expand
from staticad.transforms.requests import Operands, Request
from staticad.transforms.simplify import simplify


class _Mark(prims.Linear):
    """An identity that no other node equals and no rewrite sees through.

    Derived graphs share equal nodes, but two Variables built alike are different things to
    differentiate by. Marks keep them apart until every request is expanded.
    """

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return inputs[0].type

    def jvp(self, node: Node, tangents: prims.Tangents) -> Node | None:
        return tangents[0]


_mark = _Mark("mark")


def decompose(node: Node, operands: Sequence[Node], *, keep_composites: bool = False) -> Node:
    """`node` on new operands, in primitives."""
    op = node.op
    if isinstance(op, prims.Twin):
        return op.primitive.bind(*operands, **node.attrs)
    if not isinstance(op, Original) or (keep_composites and op.jvp_rule is not None):
        return node.with_inputs(operands)
    built = op.decompose(operands, node.attrs)
    if keep_composites:
        return built
    # The decomposition may call composite ops in its turn.
    newest = max((x.serial for x in operands), default=node.serial)
    inner = toposort([built], lambda x: x.inputs if x.serial > newest else ())
    if not any(isinstance(x.op, Original) for x in inner):
        return built
    return rewrite(inner, lambda x, new: decompose(x, new) if x.serial > newest else x)[built]


def lower(outputs: Sequence[Node], *, optimize: bool, prim: bool = False) -> list[Node]:
    """Decompose original ops and expand derivative requests.

    Composite ops are differentiated by their own rules unless `prim` is set, here or on a request.
    They remain in the result only if, besides, `optimize` is off.
    """
    nodes = toposort(outputs)
    asked = [node for node in nodes if isinstance(node.op, Request)]
    prim = prim or any(node.attrs["prim"] for node in asked)
    roles = [Operands.of(node.inputs, node.attrs) for node in asked]
    pinned = {x for operands in roles for x in (*operands.inputs, *operands.cuts)}

    def differentiate(node: Node, operands: list[Node]) -> Node:
        if isinstance(node.op, Request):
            return pack.bind(*expand(node.op, Operands.of(operands, node.attrs), node.attrs))
        new = decompose(node, operands, keep_composites=not prim)
        return _mark.bind(new, serial=node.serial) if node in pinned else new

    def decomposed(node: Node, operands: list[Node]) -> Node:
        return decompose(node, operands, keep_composites=not prim and not optimize)

    def unmarked(node: Node, operands: list[Node]) -> Node:
        return operands[0] if node.op in (_mark, prims.stop_gradient) else node.with_inputs(operands)

    graph = _pass(Graph.of(outputs), differentiate, optimize)
    if any(isinstance(node.op, Original) for node in graph.nodes):
        graph = _pass(graph, decomposed, optimize)
    return list(_pass(graph, unmarked, optimize).outputs)


def lower_except(nodes: Sequence[Node], kept_types: Collection[str]) -> dict[Node, Node]:
    """`orig2prim`: each of the single-valued `nodes` in primitives, but for ops of the `kept_types`."""
    lowered = dict(zip(nodes, lower(nodes, optimize=True, prim=True), strict=True))
    if not kept_types:
        return lowered

    def visit(node: Node, operands: list[Node]) -> Node:
        if node.op is result and isinstance(node.inputs[0].op, Request):
            return lowered[node]
        kept = node.op.name in kept_types or isinstance(node.op, Request)
        return node.with_inputs(operands) if kept else decompose(node, operands)

    with building(Builder()):
        new = rewrite(toposort(nodes), visit)
    return {node: new[node] for node in nodes}


def raise_except(nodes: Sequence[Node], kept_types: Collection[str]) -> dict[Node, Node]:
    """`prim2orig`: each of `nodes` with every primitive replaced by its twin, but for those of the `kept_types`."""

    def visit(node: Node, operands: list[Node]) -> Node:
        if isinstance(node.op, prims.Primitive) and node.op.name not in kept_types:
            return node.op.twin.bind(*operands, **node.attrs)
        return node.with_inputs(operands)

    with building(Builder()):
        return rewrite(toposort(nodes), visit)


def _pass(graph: Graph, visit: Callable[[Node, list[Node]], Node], optimize: bool) -> Graph:
    with building(SharingBuilder(simplify if optimize else None)):
        return graph.rewritten(visit)
