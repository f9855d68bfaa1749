"""Compiled code reports a failed check by a number, its status. These are the errors that the numbers stand for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from staticad import prims
from staticad.ir import Graph

Failures: TypeAlias = dict[int, Callable[[], Exception]]


def status_of(check: prims.Check) -> int:
    return 1 + prims.CHECKS.index(check)


def failures_of(graph: Graph) -> Failures:
    """The messages are written now, as keeping the nodes for them would keep the graph's constants too."""
    checks = [node for node in graph.all_nodes() if isinstance(node.op, prims.Check)]
    errors = {check: check.failure(checks) for check in prims.CHECKS if any(node.op is check for node in checks)}
    return {status_of(check): partial(type(error), *error.args) for check, error in errors.items()}
