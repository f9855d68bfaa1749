"""Scheduling loops and branches: each body is scheduled like a program, on views of the outer one's memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from staticad.compiler.kernels import Branch, Repeat, Step
from staticad.compiler.scopes import ProgramScope
from staticad.compiler.views import Buffer, Space, View
from staticad.ir import INT64, Graph, Node, sizes
from staticad.transforms.control import LoopParts

Scheduler: TypeAlias = Callable[[Graph, Sequence[View], Sequence[View]], list[Step]]
_STEP_OVERHEAD = 16  # Of each node, in additions.


def add_branch(
    scope: ProgramScope, node: Node, operands: Sequence[View], results: Sequence[View], schedule: Scheduler
) -> None:
    first, second = (schedule(body, operands, results) for body in node.attrs["bodies"])
    scope.steps.append(Branch(operands[0], (first, second)))


def add_loop(
    scope: ProgramScope,
    node: Node,
    operands: Sequence[View],
    results: Sequence[View],
    position: str,
    schedule: Scheduler,
) -> None:
    """The carries live in the loop's results. A step writes the next ones elsewhere, and then copies them there."""
    (count, initial, stacks, captured), [body], tape = (
        LoopParts.of(operands, node.attrs),
        node.attrs["bodies"],
        node.attrs["tape"],
    )
    carries, stacked, index = results[: len(initial)], results[len(initial) :], sizes.symbol(position)

    def current(stack: View) -> View:
        return stack.sliced(0, index, 1).pick(range(1, len(stack.shape)))

    for first, carry in zip(initial, carries, strict=True):
        scope.copy(first, carry)
    following = [scope.allocate(carry.shape, carry.buffer.dtype) for carry in carries]
    inputs = [View(Buffer(Space.COUNTER, INT64), (), (), index), *carries, *map(current, stacks), *captured]
    closing = ProgramScope((), scope.constants)
    for value, carry in zip(following, carries, strict=True):
        closing.copy(value, carry)
    steps = [*schedule(body, inputs, [*following, *map(current, stacked)]), *closing.steps]
    work = sizes.total(
        _STEP_OVERHEAD + sizes.product(x.types[0].shape) for x in body.nodes if not x.op.multiple_results
    )
    go, counter = None if tape is None else carries[0], scope.allocate((), INT64)
    limit = tape if stacked else None
    scope.steps.append(
        Repeat(scope.in_memory(count), go, node.attrs["reverse"], position, counter, limit, steps, work, stacked)
    )
