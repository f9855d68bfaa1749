"""Which repeats are worth rolling. A short program must not cost time or memory when it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from staticad import prims
from staticad.ir import Node, sizes
from staticad.transforms.rolling.plans import Each, Plan
from staticad.transforms.rolling.repeats import FEWEST_PASSES, Repeat

FEWEST_NODES = 400  # That a repeat has to have, with at least the usual number of passes.
USUAL_PASSES = 8
_FEWEST_NODES_IN_FEW_PASSES = 4000
# Elements: of any array of one pass, of one that is no burden however often it is stacked, and of whole stacks.
_LARGEST, _SMALL, _LARGEST_MAPPED, _LARGEST_HISTORY = 1 << 15, 1 << 9, 1 << 22, 1 << 24
_COPIES_PER_NODE = 128  # Elements that may be copied into stacks, for each op of a pass.


def _elements(node: Node) -> int:
    """An unknown number counts as too many. Unrolled, such rows pass through all steps a tile at a time."""
    counts = [sizes.product(type.shape) for type in node.types]
    return max((n if isinstance(n, int) else _LARGEST + 1 for n in counts), default=0)


def may_repeat(source: Sequence[Node]) -> bool:
    """A quick look at the source graph, whose ops stand for a few primitives each."""
    if 8 * len(source) < FEWEST_NODES:
        return False
    keys = [(node.op, node.source, node.types) for node in source]
    examples = dict(zip(keys, source, strict=True))
    counts = [n for key, n in Counter(keys).items() if n >= FEWEST_PASSES and _elements(examples[key]) <= _LARGEST]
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
    largest = max(map(_elements, [*moving, *tables]), default=0)
    stacked = {edge for edges in plan.edges for edge in edges if isinstance(edge, Each)}
    copied = sum(_elements(x) for x, *_ in (edge.nodes for edge in stacked) if not _is_at_hand(x))
    if largest > _LARGEST or copied > _COPIES_PER_NODE * len(moving):
        return None
    has_chain = any(map(plan.carries, plan.stages))
    if largest > _SMALL and (has_chain or count * largest > _LARGEST_MAPPED):
        if count * largest > _LARGEST_HISTORY:
            return None
        plan, has_chain = Plan(repeat, in_turn=True), True
    return None if has_chain and (count < shortest_scan or not is_long(repeat)) else plan


def _is_at_hand(x: Node) -> bool:
    """Whether stacking `x` and its like is likely to copy nothing when the program runs."""
    while x.op is prims.reshape:
        [x] = x.inputs
    return x.op in (prims.constant, prims.take_slice)
