"""Scheduling loops and branches: each body is scheduled like a program, on views of the outer one's memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from staticad import prims
from staticad.compiler.internal import UPDATES, copy
from staticad.compiler.kernels import Branch, Repeat, Step, parity_of
from staticad.compiler.loop_rewrites import few_steps
from staticad.compiler.plans import Plan
from staticad.compiler.scopes import Scope
from staticad.compiler.views import TILE_ROWS, Buffer, Space, View
from staticad.ir import INT64, Dim, Node, sizes
from staticad.transforms.control import LoopParts

# From a plan and the views of its inputs and outputs, to its steps.
Scheduler: TypeAlias = Callable[[Plan, Sequence[View], Sequence[View]], list[Step]]
_STEP_OVERHEAD = 16  # Of each node, in additions.
_LARGEST_COPIED_CARRY = 32  # Elements.


class _Carry(NamedTuple):
    """Where it is before the loop, as a step begins and ends, and after the loop."""

    first: View
    current: View
    following: View
    last: View


def add_branch(
    scope: Scope, plans: Sequence[Plan], operands: Sequence[View], results: Sequence[View], schedule: Scheduler
) -> None:
    first, second = (schedule(plan, operands, results) for plan in plans)
    scope.steps.append(Branch(operands[0], (first, second)))


def add_loop(
    scope: Scope,
    node: Node,
    plan: Plan,
    operands: Sequence[View],
    results: Sequence[View],
    position: str,
    schedule: Scheduler,
) -> None:
    (count, initial, stacks, captured), tape = LoopParts.of(operands, node.attrs), node.attrs["tape"]
    finals, stacked, index = results[: len(initial)], results[len(initial) :], sizes.symbol(position)
    carries = [_placed(scope, node, plan, i, final, stacked, position) for i, final in enumerate(finals)]
    for value, carry in zip(initial, carries, strict=True):
        scope.copy(value, carry.first)
    inputs = [View(Buffer(Space.COUNTER, INT64), (), (), index), *(carry.current for carry in carries)]
    inputs += [*(_row(stack, index) for stack in stacks), *captured]
    steps = schedule(plan, inputs, [*(carry.following for carry in carries), *(_row(y, index) for y in stacked)])
    work = _work_of_step(scope, plan)
    go, counter = None if tape is None else carries[0].current, scope.allocate((), INT64)
    limit = tape if stacked else None
    reverse, is_short = node.attrs["reverse"], few_steps(node, node.inputs[0]) is not None
    scope.steps.append(
        Repeat(scope.in_memory(count), go, reverse, position, counter, limit, steps, work, stacked, is_short)
    )
    for carry, final in zip(carries, finals, strict=True):
        scope.copy(carry.last, final)


def _work_of_step(scope: Scope, plan: Plan) -> Dim:
    total: list[Dim] = [_STEP_OVERHEAD]
    for stage in plan.stages:
        for node, tiling in stage.nodes.items():
            if node.op in UPDATES:
                total.append(sizes.estimate(*node.inputs[1].shape))
            elif not node.op.multiple_results:
                shape = (
                    node.shape
                    if not scope.tile or tiling.output is None
                    else prims.replaced(node.shape, tiling.output, scope.tile)
                )
                total.append(_STEP_OVERHEAD + sizes.product(shape))
    return sizes.total(total)


def _row(stack: View, index: Dim) -> View:
    return stack.sliced(0, index, 1).pick(range(1, len(stack.shape)))


def _placed(
    scope: Scope, node: Node, plan: Plan, number: int, final: View, stacked: Sequence[View], position: str
) -> _Carry:
    """A carry stays in the loop's result. If its step cannot overwrite it there, it would have to be copied back.

    So one that is stacked anyway moves along its stack, and a large one alternates between two places.
    """
    x, y, steps = plan.graph.inputs[1 + number], plan.graph.outputs[number], _steps_of(node)
    is_small = TILE_ROWS not in final.shape and sizes.at_most(sizes.product(final.shape), _LARGEST_COPIED_CARRY)
    own = final
    if is_small and final.buffer.count != sizes.product(final.shape):  # A buffer of its own can be kept in registers.
        own = scope.allocate(final.shape, x.dtype)
    in_result = _Carry(own, own, own, own)
    if steps is None or is_small:
        return in_result
    index = sizes.symbol(position)
    for value, stack in zip(plan.graph.outputs[node.attrs["carries"] :], stacked, strict=True):
        if value.op is copy and value.inputs[0] is x and not node.attrs["reverse"] and _can_grow(stack):
            stack.buffer.count += stack.strides[0]
            return _Carry(*(_row(stack, i) for i in (0, index, index + 1, steps)))
    if scope.is_gpu or plan.can_overwrite(x, y):
        return in_result
    pair, odd = scope.allocate((2, *final.shape), x.dtype), sizes.symbol(parity_of(position))
    first, last = (steps + 1, 1) if node.attrs["reverse"] else (0, steps)
    return _Carry(*(_row(pair, i) for i in (first - first // 2 * 2, odd, 1 - odd, last - last // 2 * 2)))


def _steps_of(loop: Node) -> Dim | None:
    """Their number, if it is the length of the stacks."""
    count, length = loop.inputs[0], loop.attrs["length"]
    given = count.attrs["size"] if count.op is prims.size_value else prims.uniform_value(count)
    return length if loop.attrs["tape"] is None and given == length else None


def _can_grow(stack: View) -> bool:
    """Whether it is all of a buffer of our own."""
    is_own = stack.buffer.space in (Space.WORKSPACE, Space.SCRATCH) and stack.offset == 0
    return is_own and stack.buffer.count == stack.shape[0] * stack.strides[0]
