"""Compiled code reports a failed check by a number, its status. These are the errors that the numbers stand for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from staticad import prims
from staticad.ir import INT64, Graph, Node, Source, TensorType, placeholder

Failures: TypeAlias = dict[int, Callable[[], Exception]]


def status_of(check: prims.Check) -> int:
    return 1 + prims.CHECKS.index(check)


def check_lines(graph: Graph) -> dict[int, list[tuple[str, int]]]:
    """For each status that a run can end with, the user's files and lines that it can come from."""
    found: dict[int, dict[tuple[str, int], None]] = {}
    for node in graph.all_nodes():
        if isinstance(node.op, prims.Check):
            lines = found.setdefault(status_of(node.op), {})
            if node.source is not None:
                lines[node.source[:2]] = None
    return {status: list(lines) for status, lines in found.items()}


def failures_at(lines: Mapping[int, Sequence[tuple[str, int]]]) -> Failures:
    failures: Failures = {}
    operand = placeholder(TensorType((), INT64))
    for check in prims.CHECKS:
        if (status := status_of(check)) in lines:
            error = check.failure(Node(check, (operand,), {}, Source(*line)) for line in lines[status])
            failures[status] = partial(type(error), *error.args)
    return failures


def failures_of(graph: Graph) -> Failures:
    """The messages are written now, as keeping the nodes for them would keep the graph's constants too."""
    return failures_at(check_lines(graph))
