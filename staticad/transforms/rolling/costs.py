"""Which repeats are worth rolling. A short program must not cost time or memory when it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from staticad import prims
from staticad.ir import Node, TensorType, sizes
from staticad.transforms.rolling.plans import Plan
from staticad.transforms.rolling.repeats import FEWEST_PASSES, Repeat

FEWEST_NODES = 400  # That a repeat has to have, with at least the usual number of passes.
USUAL_PASSES = 8
_FEWEST_NODES_IN_FEW_PASSES = 4000
# Reverse mode computes the step of a scan again. Only a long wait for the compiler makes up for that.
_FEWEST_NODES_OF_SCAN, _FEWEST_NODES_OF_LARGE_SCAN = 1000, 2500
# Elements: of any array of one pass, of one that is no burden however often it is stacked, and of whole stacks.
_LARGEST, _SMALL, _LARGEST_MAPPED, _LARGEST_HISTORY = 1 << 15, 1 << 8, 1 << 22, 1 << 24
_COPIES_PER_NODE = 256  # Elements that may be copied into stacks, for each op of a pass.


def _elements(types: Sequence[TensorType]) -> int:
    """An unknown number counts as too many. Unrolled, such rows pass through all steps a tile at a time."""
    counts = [sizes.product(type.shape) for type in types]
    return max((n if isinstance(n, int) else _LARGEST + 1 for n in counts), default=0)


def may_repeat(source: Sequence[Node]) -> bool:
    """A quick look at the source graph, whose ops stand for a few primitives each."""
    if 8 * len(source) < FEWEST_NODES:
        return False
    calls = Counter([(node.op, node.source, node.types) for node in source])
    counts = [n for (_, _, types), n in calls.items() if n >= FEWEST_PASSES and _elements(types) <= _LARGEST]
    return 8 * sum(n for n in counts if n >= USUAL_PASSES) >= FEWEST_NODES or 4 * sum(counts) >= _FEWEST_NODES_IN_FEW_PASSES


def is_long(repeat: Repeat) -> bool:
    return repeat.escapes.size >= (FEWEST_NODES if len(repeat.passes) >= USUAL_PASSES else _FEWEST_NODES_IN_FEW_PASSES)


def planned(repeat: Repeat, shortest_scan: float) -> Plan | None:
    count = len(repeat.passes)
    if count < USUAL_PASSES and not is_long(repeat):
        return None
    plan = Plan(repeat, in_turn=False)
    moving = [node for j, node in enumerate(plan.steps) if j not in plan.fixed]
    # Reverse mode gives each pass its own copy of a table.
    tables = [node.inputs[0] for node in moving if node.op is prims.gather]
    largest = max((_elements(x.types) for x in (*moving, *tables)), default=0)
    copied = sum(_elements(edge.nodes[0].types) for edge in plan.stacked_edges() if not _is_at_hand(edge.nodes[0]))
    if largest > _LARGEST or copied > _COPIES_PER_NODE * len(moving):
        return None
    has_chain = any(map(plan.carries, plan.stages))
    if largest > _SMALL and (has_chain or count * largest > _LARGEST_MAPPED):
        if count * largest > _LARGEST_HISTORY:
            return None
        plan, has_chain = Plan(repeat, in_turn=True), True
    fewest = _FEWEST_NODES_OF_SCAN if largest <= _SMALL else _FEWEST_NODES_OF_LARGE_SCAN
    if has_chain and (count < shortest_scan or repeat.escapes.size < fewest):
        return None
    return plan


def _is_at_hand(x: Node) -> bool:
    """Whether stacking `x` and its like is likely to copy nothing when the program runs."""
    while x.op is prims.reshape:
        [x] = x.inputs
    return x.op in (prims.constant, prims.take_slice)
