"""Computing rows again, in place of keeping them, where a sum over the rows feeds back into them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence

from staticad import prims
from staticad.compiler.rounding import behind_extremes, behind_masks
from staticad.compiler.rows import Stage
from staticad.compiler.tilings import origin, work
from staticad.compiler.views import base_of, is_view
from staticad.ir import Builder, Graph, Node, Size, building, derive_from, sizes, toposort

_CACHED_BYTES = 16 << 20
_MOST_KEPT_BYTES = 256 << 20
_MOST_KEPT_PER_ROW = 4 << 10  # Bytes, where the number of rows is not known.
_COST_OF_KEEPING = 12  # An element on its way to main memory and back, in additions.
_MOST_PASSES = 2  # Beyond the first. Each computes all that came before it.


def with_second_passes(graph: Graph, stages: Sequence[Stage]) -> Graph | None:
    """The graph with copies of what is better computed again by a later stage, or None if nothing is."""
    stage_of = {node: stage for stage in stages for node in stage.nodes}
    kept = {*graph.outputs, *behind_extremes(graph.nodes)}
    for node, stage in stage_of.items():
        kept.update(base for base, is_local in _reads(node, stage, stage_of) if not is_local)
    kept.update(behind_masks(node for node in kept if not node.op.multiple_results))

    def is_repeatable(node: Node) -> bool:
        is_plain = node in stage_of and isinstance(node.op, prims.Primitive) and not node.op.multiple_results
        return is_plain and node not in kept

    costs: dict[Node, int] = {}
    for node in filter(is_repeatable, graph.nodes):
        costs[node] = min(work(node) + sum(costs.get(base_of(x), 0) for x in node.inputs), sys.maxsize)
    repeated: list[tuple[Stage, list[Node]]] = []
    for stage in stages:
        bases = (base_of(x) for node in stage.nodes for x in node.inputs)
        handed = list(dict.fromkeys(x for x in bases if is_repeatable(x) and x not in stage.nodes))
        if handed and not _is_too_much(stage, handed):
            costly = {x for x in handed if costs[x] >= _COST_OF_KEEPING * sizes.estimate(*x.shape)}
            kept.update(behind_masks(costly))
            handed = [x for x in handed if x not in costly and x not in kept]
            handed = handed if _bytes(handed) > _CACHED_BYTES else []
        if handed:
            repeated.append((stage, toposort(handed, lambda y: filter(is_repeatable, map(base_of, y.inputs)))))
    return _with_copies(graph, repeated) if 0 < len(repeated) <= _MOST_PASSES else None


def _reads(node: Node, stage: Stage, stage_of: dict[Node, Stage]) -> Iterator[tuple[Node, bool]]:
    """The values that `node` reads, and whether it reads them by the rows in which they are computed."""
    for base, axis in map(origin, node.inputs, stage.nodes[node].operands):
        other = stage_of.get(base)
        yield base, other is not None and axis is not None and other.nodes[base].output == axis


def _bytes(nodes: Sequence[Node]) -> int:
    return sum(sizes.estimate(*x.shape) * x.dtype.itemsize for x in nodes)


def _is_too_much(stage: Stage, handed: Sequence[Node]) -> bool:
    """Whether to save the memory, whatever that costs in time."""
    if isinstance(stage.rows, Size) and _bytes(handed) > _MOST_KEPT_PER_ROW * sizes.estimate(stage.rows):
        return True
    return _bytes(handed) > _MOST_KEPT_BYTES


def _with_copies(graph: Graph, repeated: Sequence[tuple[Stage, Sequence[Node]]]) -> Graph:
    """Each stage reads copies of its nodes, which no other stage reads, so that they are scheduled with it."""
    passes = [(stage.nodes, set(nodes), dict[Node, Node]()) for stage, nodes in repeated]
    new: dict[Node, Node] = {}
    with building(Builder()):
        for node in graph.nodes:
            derive_from(node)
            read = next((copies for readers, _, copies in passes if node in readers), {})
            new[node] = node.with_inputs([read.get(x) or new[x] for x in node.inputs]) if node.inputs else node
            for _, nodes, copies in passes:
                if node in nodes or (is_view(node) and node.inputs[0] in copies):
                    copies[node] = node.with_inputs([copies.get(x) or new[x] for x in node.inputs])
    return Graph(graph.inputs, tuple(new[y] for y in graph.outputs))
