"""Collectives over all ranks, on Variables and on plain arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad import prims
from staticad.distributed._ranks import world
from staticad.frontend.tracing import node_of, variable
from staticad.frontend.variable import apply, at_user_line
from staticad.ops import arithmetic, creation, logic, reductions, shapes
from staticad.runtime.staging import as_array, program_of


def get_rank() -> int:
    """This process's number in the MPI job, from 0. Without `mpiexec` it is 0."""
    ranks = world()
    return ranks.rank if ranks else 0


def get_world_size() -> int:
    """The number of processes in the MPI job. Without `mpiexec` it is 1."""
    ranks = world()
    return ranks.size if ranks else 1


def all_reduce(x: Any, op: str = "sum") -> Any:
    """The `"sum"`, `"mean"`, `"max"` or `"min"` of every rank's `x`, element by element. `x` itself is not changed.

    A gradient through it is that of the sum of all ranks' objectives.
    """
    with at_user_line("all_reduce"):
        if op not in ("sum", "mean", "max", "min"):
            raise ValueError(f"op must be 'sum', 'mean', 'max' or 'min', got {op!r}")
    if op == "mean":
        return all_reduce(x) / get_world_size()
    if op == "min":
        return -all_reduce(-x, "max")
    ranks, program, reduction = world(), program_of([x]), prims.all_sum if op == "sum" else prims.all_max
    if program is None:
        array = as_array("all_reduce", np.asarray(x))
        return ranks.reduce(array, reduction.reduction.combiner) if ranks else array.copy()
    with at_user_line("all_reduce"):
        node = node_of(program, x)
        if ranks is not None:
            node = prims.replicate.twin.bind(reduction.twin.bind(node, ranks=ranks), ranks=ranks)
        return variable(program, node)


def all_gather(x: Any) -> Any:
    """Every rank's `x`, which must all have one shape, stacked along a new first axis."""
    stacked = apply(shapes.unsqueeze, x, 0, on_behalf_of="all_gather")
    own = (np.arange(get_world_size()) == get_rank()).reshape(-1, *[1] * (stacked.ndim - 1))
    return all_reduce(apply(logic.where, own, stacked, apply(creation.zeros_like, stacked)))


def mean(x: Any) -> Any:
    """The mean of all elements of every rank's `x`. The ranks may hold different numbers of them, or none."""
    own = apply(shapes.stack, [apply(reductions.sum, x, dtype="float64"), apply(creation.numel, x).astype("float64")])
    total = all_reduce(own)
    return apply(arithmetic.cast, total[0] / total[1], x.dtype if x.dtype.kind == "f" else "float64")
