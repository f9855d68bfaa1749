"""The stable graph as a trace of primitives, in which every pass of a Python loop has nodes of its own."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from staticad.ir import INPUT, Builder, Node, building, by_age, derive_from, rewrite, toposort
from staticad.ops import arithmetic
from staticad.transforms.decompose import decompose
from staticad.transforms.requests import copy_of

_MOST_COPIED = 64  # Nodes of one spelling that may be written again for another. Along a chain they could be all.


def spelled_out(nodes: Sequence[Node], pinned: Collection[Node]) -> dict[Node, Node]:
    """The decomposition of each of the source `nodes`, made in their order. Each `pinned` value is a copy."""

    def visit(node: Node, operands: list[Node]) -> Node:
        built = decompose(node, operands, keep_composites=True)
        return copy_of(built) if node in pinned else built

    with building(Builder()):
        return rewrite(by_age(nodes), visit)


def unshared(nodes: Sequence[Node], forms: Mapping[Node, Node]) -> dict[Node, Node]:
    """As `spelled_out`, but in the stable `forms`."""
    with building(Builder()):
        return _unshared(by_age(nodes), forms)


def _is_unique(form: Node) -> bool:
    return form.op.multiple_results or form.op in (INPUT, arithmetic.assign)


def _unshared(nodes: Sequence[Node], forms: Mapping[Node, Node]) -> dict[Node, Node]:
    new: dict[Node, Node] = {}
    latest: dict[Node, Node] = {}  # For a form, the node that was last made for it.
    for node in nodes:
        if (form := forms.get(node)) is None:
            continue
        operands = {forms[x]: new[x] for x in node.inputs if x in new}
        latest.update(operands)
        if form not in operands and not _is_unique(form):
            latest.pop(form, None)
        derive_from(node)
        steps = [x for x in toposort([form], lambda x: () if x in latest else x.inputs) if x not in latest]
        for step in by_age(steps):
            derive_from(node if len(steps) <= _MOST_COPIED else step)
            latest[step] = step if step.op is INPUT else step.with_inputs([latest[x] for x in step.inputs])
        new[node] = latest[form]
        if len(steps) <= _MOST_COPIED and not form.op.multiple_results:
            for step in steps:
                if step is not form and not _is_unique(step):
                    del latest[step]
    return new
