"""Which repeats are worth rolling. A short program must not cost time or memory when it runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from staticad import prims
from staticad.ir import Node, TensorType, sizes
from staticad.transforms.rolling.plans import Plan
from staticad.transforms.rolling.repeats import FEWEST_PASSES, SMALL, Repeat, is_large

FEWEST_NODES = 400  # That a repeat has to have, with at least the usual number of passes.
_USUAL_PASSES = 8
_PRIMITIVES_PER_OP = 4
_FEWEST_NODES_IN_FEW_PASSES = 4000
# Reverse mode computes the step of a scan again. Only a long wait for the compiler makes up for that.
_FEWEST_NODES_OF_SCAN, _FEWEST_NODES_OF_LARGE_SCAN = 1000, 6000
# Elements: of any array of one pass, and of whole stacks.
_LARGEST, _LARGEST_MAPPED, _LARGEST_HISTORY = 1 << 15, 1 << 22, 1 << 24
_COPIES_PER_NODE = 256  # Elements that may be copied into stacks, for each op of a pass.


def _elements(types: Sequence[TensorType]) -> int:
    """An unknown number counts as too many. Unrolled, such rows pass through all steps a tile at a time."""
    counts = [sizes.product(type.shape) for type in types]
    return max((n if isinstance(n, int) else _LARGEST + 1 for n in counts), default=0)


def may_repeat(source: Sequence[Node]) -> bool:
    """A quick look at the source graph."""
    if _PRIMITIVES_PER_OP * len(source) < FEWEST_NODES:
        return False
    calls = Counter([(node.op, node.source, node.types) for node in source if node.inputs])
    counts = [n for (_, _, types), n in calls.items() if n >= FEWEST_PASSES and _elements(types) <= _LARGEST]
    return (
        _PRIMITIVES_PER_OP * sum(n for n in calls.values() if n >= _USUAL_PASSES) >= _FEWEST_NODES_OF_SCAN
        or _PRIMITIVES_PER_OP * sum(n for n in counts if n >= _USUAL_PASSES) >= FEWEST_NODES
        or _PRIMITIVES_PER_OP * sum(counts) >= _FEWEST_NODES_IN_FEW_PASSES
    )


def is_worth_planning(passes: int, nodes: int) -> bool:
    return passes >= _USUAL_PASSES or nodes >= _FEWEST_NODES_IN_FEW_PASSES


def _copied(plan: Plan) -> list[Node]:
    """One of each kind of operand that is stacked piece by piece when the program runs."""
    return [edge.nodes[0] for edge in plan.stacked_edges() if not _is_at_hand(edge.nodes[0])]


def is_long(plan: Plan) -> bool:
    saved = plan.count * (len(plan.steps) - len(_copied(plan)))
    return saved >= (FEWEST_NODES if plan.count >= _USUAL_PASSES else _FEWEST_NODES_IN_FEW_PASSES)


def planned(repeat: Repeat, shortest_scan: float) -> Plan | None:
    count = len(repeat.passes)
    if not is_worth_planning(count, repeat.escapes.size):
        return None
    plan = Plan(repeat, in_turn=False)
    moving = [node for j, node in enumerate(plan.steps) if j not in plan.fixed]
    operands, tables = _operands_and_tables(plan)
    largest = max((_elements(x.types) for x in (*moving, *operands)), default=0)
    mapped = max([largest, *(_elements(x.types) for x in tables)])
    copied = sum(_elements(x.types) for x in _copied(plan))
    is_grid = _steps_a_grid(plan)
    if (largest > _LARGEST and not is_grid) or copied > _COPIES_PER_NODE * len(moving):
        return None
    has_chain = any(map(plan.carries, plan.stages))
    if mapped > SMALL and (has_chain or mapped > _LARGEST or count * mapped > _LARGEST_MAPPED):
        if count * largest > _LARGEST_HISTORY and not is_grid:
            return None
        plan, has_chain = Plan(repeat, in_turn=True), True
    fewest = _FEWEST_NODES_OF_SCAN if largest <= SMALL or is_grid else _FEWEST_NODES_OF_LARGE_SCAN
    if has_chain and (count < shortest_scan or repeat.escapes.size < fewest or not is_long(plan)):
        return None
    return plan


def _operands_and_tables(plan: Plan) -> tuple[list[Node], list[Node]]:
    """What a map would give each pass its own copy of, or of its cotangent. Only a product does without.

    The tables are those in which all passes look something up. A scan pays only for the parts that they read.
    """
    operands, tables = [], []
    for j in (j for stage in plan.stages for j in stage):
        node = plan.steps[j]
        if node.op is prims.gather and plan.is_fixed(plan.edges[j][0]):
            tables.append(node.inputs[0])
            operands.append(node.inputs[1])
        elif not isinstance(node.op, prims.Dot):
            operands.extend(node.inputs)
    return operands, tables


def _steps_a_grid(plan: Plan) -> bool:
    """Whether the passes hand on a large array whose rows read each other, as those of a stencil do.

    No tile can then pass through all steps, so the unrolled ones keep as much as a scan does.
    """
    chained = [j for stage in plan.stages if plan.carries(stage) for j in stage]
    if not any(_reads_other_rows(plan.steps[j]) and not plan.is_fixed(plan.edges[j][0]) for j in chained):
        return False
    # A scan stacks a value of all passes, even if only a few snapshots are read.
    reads = plan.repeat.escapes[:-1].sum(axis=0).tolist()
    return not any(0 < 2 * n < plan.count and is_large(x) for n, x in zip(reads, plan.steps, strict=True))


def _reads_other_rows(node: Node) -> bool:
    if node.op not in (prims.take_slice, prims.gather) or not is_large(node):
        return False
    lengths = [sizes.estimate(n) for n in node.inputs[0].shape]
    return bool(node.attrs["axis"] == lengths.index(max(lengths)))


def _is_at_hand(x: Node) -> bool:
    """Whether stacking `x` and its like is likely to copy nothing when the program runs."""
    while x.op is prims.reshape:
        [x] = x.inputs
    return x.op in (prims.constant, prims.take_slice)
