"""Which derivatives go through a node, and writing out the blocks that depend on how high those are.

A solver that is to be differentiated n times has to check the n - 1 first derivatives of its function. While it is
traced, nothing tells n.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from staticad import prims
from staticad.ir import Builder, Literal, Node, building, depending_on, derive_from, pack, rewritten, toposort
from staticad.transforms import blocks, requests
from staticad.transforms.requests import Operands, Request


def differentiated_by(request: Node) -> set[Node]:
    """The nodes that it goes through, and all that is in the blocks among them."""
    own = Operands.of(request.inputs, request.attrs)
    found, reached = set[Node](), depending_on(own.inputs, own.outputs)
    while new := [node for node in reached if node not in found]:
        found.update(new)
        holders = [node for node in new if isinstance(node.op, blocks.Block)]
        reached = depending_on(blocks.binders_of(holders), holders)
    return found


def _asked_orders(nodes: Sequence[Node], wanted: Sequence[Node]) -> dict[Node, int]:
    """For each of the `wanted`, the highest order of the derivatives among the sorted `nodes` that go through it.

    Those under a `repeated_jvp` are left out, as that is not known yet.
    """
    below: dict[Node, dict[Node, int]] = {node: {} for node in wanted}  # The order that each request has reached.
    for request in depending_on(wanted, nodes):
        if not isinstance(request.op, Request) or not (met := below.keys() & differentiated_by(request)):
            continue
        own = Operands.of(request.inputs, request.attrs)
        flowing = requests.upstream(own.outputs, own.cuts)
        for node in met & flowing:
            if request.op is requests.repeated_jvp:
                del below[node]
            else:
                earlier = (order for other, order in below[node].items() if other in flowing)
                below[node][request] = request.op.order + max(earlier, default=0)
    return {node: max(orders.values(), default=0) for node, orders in below.items()}


def for_asked_orders(outputs: Sequence[Node], beyond: int = 0) -> Sequence[Node]:
    """Without `lower_orders` blocks. `beyond` counts the derivatives that are still to be taken of `outputs`."""
    nodes = toposort(outputs)
    if not (found := [node for node in nodes if node.op is blocks.lower_orders]):
        return outputs
    asked = _asked_orders(nodes, found)

    def visit(node: Node, operands: list[Node]) -> Node:
        if node not in asked:
            return node.updated(operands)
        carries, [body] = blocks.parts_of(operands, node.attrs)
        stop, last = (asked[node] + beyond) or node.attrs["usual"], node.attrs["last"]
        for order in range(node.attrs["first"], stop if last is None else min(stop, last + 1)):
            derive_from(node)
            number = prims.constant.twin.bind(value=Literal(np.array(order, np.int64)))
            given = dict(zip(body.binders, [number, *carries], strict=True))
            carries = _repeated(blocks.instantiated(body.outputs, given, body.binders[0].serial - 1), number, order)
        return pack.bind(*carries)

    with building(Builder()):
        written = rewritten(nodes, outputs, visit)
    return written if len(asked) == len(found) else for_asked_orders(written, beyond)


def _repeated(outputs: Sequence[Node], number: Node, order: int) -> list[Node]:
    """With that many `jvp` in place of each `repeated_jvp` whose order is `number`."""

    def visit(node: Node, operands: list[Node]) -> Node:
        if node.op is not requests.repeated_jvp or (own := Operands.of(operands, node.attrs)).seeds[-1] is not number:
            return node.updated(operands)
        own = own._replace(seeds=own.seeds[:-1])
        for _ in range(order):
            own = own._replace(outputs=requests.jvp(own, prim=node.attrs["prim"]))
        return pack.bind(*own.outputs)

    return rewritten(depending_on([number], outputs), outputs, visit)
