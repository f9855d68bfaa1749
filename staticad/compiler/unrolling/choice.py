"""Which of a stage's kernels to unroll: those that are small, where the code stays short and runs faster."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from staticad import prims
from staticad.compiler.rows import Stage
from staticad.compiler.tilings import work
from staticad.compiler.unrolling.blocks import Block, operations_for
from staticad.compiler.unrolling.elements import Elements, TooLong, can_unroll, row_shape
from staticad.compiler.views import base_of
from staticad.ir import Array, Node, sizes, toposort
from staticad.ir.partition import Partition

_OPERATIONS_PER_KERNEL = 64  # LLVM takes as long for these as for a loop nest.
_TRIED_PER_KEPT = 8  # How many operations may be looked at, before folding, for each that the code may have.
_CALL = 24  # The time to call a kernel and to enter its loops, in additions.
_SHORT_VECTOR = 4  # The lanes that loops over small arrays fill, on average.


def with_blocks(stage: Stage, groups: Sequence[list[Node]], exported: Collection[Node]) -> list[list[Node]]:
    """`groups` in an order in which they can run, with some of them joined into `Block`s."""
    is_tiled = stage.rows is not None
    group_of = {node: i for i, group in enumerate(groups) for node in group}
    sources = [
        {group_of.get(base_of(x), i) for node in group for x in node.inputs} - {i} for i, group in enumerate(groups)
    ]
    small = [all(can_unroll(node, stage.nodes[node], is_tiled=is_tiled) for node in group) for group in groups]
    readers: defaultdict[Node, set[int]] = defaultdict(set)
    for node, i in group_of.items():
        for x in node.inputs:
            readers[base_of(x)].add(i)

    merged = dict(enumerate(groups))
    for clusters in _clusters(sources, small, apart=is_tiled):
        elements, members, results = Elements(stage), list[int](), dict[Node, Array]()
        for cluster in clusters:
            own, inside = [groups[i] for i in cluster], set(cluster)
            wanted = {
                node
                for group in own
                for node in group
                # An element that nothing reads still has to pass its check.
                if node in exported or not readers[node] <= inside or isinstance(node.op, prims.Check)
            }
            if (made := _if_faster(stage, elements, own, wanted)) is not None:
                members += cluster
                results |= made
        if len(members) > 1 or any(node.op is prims.concat for i in members for node in groups[i]):
            block = Block([node for i in sorted(members) for node in groups[i]], elements, results)
            merged.update(dict.fromkeys(members, block))

    def first_nodes_read(first: Node) -> list[Node]:
        read = {
            group_of[base] for node in merged[group_of[first]] for x in node.inputs if (base := base_of(x)) in group_of
        }
        return [merged[i][0] for i in sorted(read)]

    return [merged[group_of[first]] for first in toposort((group[0] for group in merged.values()), first_nodes_read)]


def _clusters(sources: Sequence[set[int]], small: Sequence[bool], *, apart: bool) -> list[list[list[int]]]:
    """The connected sets of `small` groups with no other group between them. Those in one list can run as one."""
    depths = [0] * len(sources)
    for i in reversed(range(len(sources))):
        for source in sources[i]:
            depths[source] = max(depths[source], depths[i] + (small[i] != small[source]))
    connected: Partition[int] = Partition()
    for i in range(len(sources)):
        for source in sources[i]:
            if small[i] and small[source] and depths[i] == depths[source]:
                connected.join(i, source)
    together: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for i in range(len(sources)):
        if small[i]:
            together[connected.find(i) if apart else depths[i]][connected.find(i)].append(i)
    return [list(clusters.values()) for clusters in together.values()]


def _if_faster(
    stage: Stage, elements: Elements, groups: Sequence[Sequence[Node]], wanted: Collection[Node]
) -> dict[Node, Array] | None:
    nodes = [node for group in groups for node in group]
    kernels = sum(len(group[0].inputs) if group[0].op is prims.concat else 1 for group in groups)
    if kernels == 1 and stage.rows is not None:
        return None
    most = 2 * len(nodes) + _OPERATIONS_PER_KERNEL * kernels
    try:
        results = elements.unrolled(nodes, wanted, _TRIED_PER_KEPT * most)
    except TooLong:
        return None
    operations, stored = operations_for(elements.scalars, results.values()), sum(x.size for x in results.values())
    if len(operations) + stored > most:
        return None
    if stage.rows is None:
        looped = _CALL * kernels + sum(_in_vectors(node) for node in nodes)
        if sum(operation.op.cost for operation in operations.values()) + stored > looped:
            return None
    return results


def _in_vectors(node: Node) -> float:
    """The time that `node` takes in a loop, with its loads and stores."""
    count = max(sizes.estimate(*node.shape), 1)
    lanes = min(math.prod(row_shape(node, None) or ()), _SHORT_VECTOR)
    return (work(node) * (4 if node.op is prims.dot else 1) + count) / lanes
