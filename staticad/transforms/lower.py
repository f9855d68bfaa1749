"""From the graph that the user built to one of primitives."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from staticad import prims
from staticad.ir import Graph, Node, SharingBuilder, building, pack, toposort
from staticad.transforms import control
from staticad.transforms.complex import Reals
from staticad.transforms.decompose import decompose
from staticad.transforms.differentiate import differentiated
from staticad.transforms.factoring import factored
from staticad.transforms.idle_rules import without_idle_rules
from staticad.transforms.orders import for_asked_orders
from staticad.transforms.pruning import pruned
from staticad.transforms.recursion import recur, unrolled
from staticad.transforms.requests import Operands, Request, jvp
from staticad.transforms.rolling import rolled
from staticad.transforms.rolling.costs import may_repeat
from staticad.transforms.sequencing import sequenced
from staticad.transforms.simplify import simplify
from staticad.transforms.stabilize import stabilized, stabilized_and_written_out


def lower(
    outputs: Sequence[Node],
    *,
    optimize: bool,
    prim: bool = False,
    notes: dict[Node, str] | None = None,
    roll: bool = True,
) -> list[Node]:
    """Split complex values, stabilize and decompose original ops, expand derivative requests and close blocks.

    Composite ops are differentiated by their own rules unless `prim` is set, here or on a request.
    They remain in the result only if, besides, `optimize` is off. `notes` is told how each request
    was expanded. With `optimize` and `roll`, the passes of long Python loops are written once.
    """
    prepare = _prepared if optimize and roll else stabilized
    reals = Reals(without_idle_rules(unrolled(for_asked_orders(outputs))))
    graph, notes = Graph.of(prepare(reals.outputs)), {} if notes is None else notes
    prim = prim or any(node.attrs["prim"] for node in graph.nodes if isinstance(node.op, Request))
    if any(node.attrs.get("ranks") and "turn" not in node.attrs for node in graph.nodes):
        # Simplification depends on sizes, which differ between ranks, so it waits until the order is fixed.
        graph = sequenced(_finished(differentiated(graph, False, prim, notes), optimize=False, prim=prim))
    else:
        graph = differentiated(graph, optimize, prim, notes)
    return reals.restored(_finished(graph, optimize=optimize, prim=prim).outputs)


def expanded_operands(operands: Operands) -> Operands:
    """A request's operands as its expansion would see them."""
    nodes = [x for group in operands for x in group]
    counts = {"counts": tuple(map(len, operands[:3]))}
    first_input, first_seed, first_cut = itertools.accumulate(counts["counts"])
    named = [*range(first_input, first_seed), *range(first_cut, len(nodes))]
    written_out = unrolled(for_asked_orders(nodes, beyond=1), beyond=1)
    graph = Graph.of(_prepared(Reals(written_out, {written_out[i] for i in named}).outputs, named, scans=False))
    kept = Operands.of(graph.outputs, counts)
    return Operands.of(differentiated(graph, True, True, {}, [*kept.inputs, *kept.cuts]).outputs, counts)


def rolled_for_derivatives(outputs: Sequence[Node], x: Node, order: int) -> list[Node]:
    """`outputs` and `x`, with long Python loops rolled once for all later requests by `x`, up to that `order`."""
    highest = outputs  # Spellings are made stable for the requests that are in the graph.
    for _ in range(order):
        highest = jvp(Operands(highest, [x], [x], ()), prim=False)
    every = [*outputs, x, *highest]
    nodes = toposort(every)
    # Complex values and rules that call themselves have to be written out first, which is left to `lower`.
    is_ready = not any(node.op is recur or node.type.dtype.kind == "c" for node in nodes if node.types)
    shorter = _stable_and_rolled(nodes, every, [len(outputs)], False)[1] if is_ready and _may_roll(nodes) else None
    return (shorter or every)[: len(outputs) + 1]


def _prepared(outputs: Sequence[Node], named: Sequence[int] = (), *, scans: bool = True) -> Sequence[Node]:
    """`outputs` in stable spellings, and then rolled. Those at the `named` positions can be differentiated by."""
    nodes = toposort(outputs)
    if not _may_roll(nodes):
        return stabilized(outputs, [outputs[i] for i in named])
    stable, shorter = _stable_and_rolled(nodes, outputs, named, scans)
    return shorter or stable


def _may_roll(nodes: Sequence[Node]) -> bool:
    # What is rolled depends on sizes, and ranks whose sizes differ must still agree on the order of their collectives.
    return may_repeat(nodes) and not any(node.attrs.get("ranks") for node in nodes)


def _stable_and_rolled(
    nodes: Sequence[Node], outputs: Sequence[Node], named: Sequence[int], scans: bool
) -> tuple[Sequence[Node], list[Node] | None]:
    stable, written_out = stabilized_and_written_out(nodes, outputs, [outputs[i] for i in named])
    return stable, rolled(written_out, named, scans=scans)


def _finished(graph: Graph, *, optimize: bool, prim: bool) -> Graph:
    """Without the ops that only differentiation needs."""

    def decomposed(node: Node, operands: list[Node]) -> Node:
        op = node.op.primitive if isinstance(node.op, prims.Twin) else node.op
        if isinstance(op, control.Call):
            return pack.bind(*node.attrs["bodies"][0].inline(operands, decomposed))
        if isinstance(op, prims.Structured):
            return op.rebuilt(node, operands, decomposed)
        return decompose(node, operands, keep_composites=not prim and not optimize)

    def improved(node: Node) -> Node:
        if node.op in (prims.mark, prims.replicate, prims.stop_gradient, prims.modelled):
            return node.inputs[0]
        return factored(node) or simplify(node) if optimize else node

    with building(SharingBuilder(improved)):
        return pruned(graph.rewritten(decomposed))
