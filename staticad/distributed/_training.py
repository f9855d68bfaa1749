"""Keeping the ranks' copies of the parameters equal while each computes the gradient on its own data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from staticad.distributed._collectives import all_reduce
from staticad.distributed._ranks import world
from staticad.frontend import cells
from staticad.frontend.calls import apply
from staticad.frontend.trace import Trace
from staticad.frontend.variable import Variable
from staticad.ops import shapes


def in_step(trace: Trace, values: Sequence[Any]) -> list[Variable]:
    """Give all ranks the first's parameters, frozen ones too, and average `values` over them."""
    trace.ranks = ranks = world()
    if ranks is not None:
        stored = [parameter._cell for parameter in trace.all_parameters()]
        for cell in stored:
            cell.initial = ranks.from_first(cell.initial)
        cells.assign({cell: ranks.from_first(cell.array) for cell in stored})
    return averaged(values)


def averaged(values: Sequence[Any]) -> list[Variable]:
    """The mean of each over the ranks, in one exchange."""
    if world() is None:
        return list(values)
    flat = all_reduce(apply(shapes.concat, [x.flatten() for x in values]), "mean")
    ends = itertools.accumulate(x.size for x in values)
    return [flat[end - x.size : end].reshape(x.shape).astype(x.dtype) for x, end in zip(values, ends, strict=True)]
