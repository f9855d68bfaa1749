"""Keeping the ranks' copies of the parameters equal while each computes the gradient on its own data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from staticad.distributed._collectives import all_reduce
from staticad.distributed._ranks import world
from staticad.frontend.states import Parameter
from staticad.frontend.variable import Variable, apply
from staticad.ops import shapes


def in_step(parameters: Sequence[Parameter], values: Sequence[Any]) -> list[Variable]:
    """Give all ranks the first's `parameters`, and average `values` over the ranks, in one exchange."""
    ranks = world()
    if ranks is None:
        return list(values)
    for parameter in parameters:
        cell = parameter._cell
        cell.initial, cell.array = ranks.from_first(cell.initial), ranks.from_first(cell.array)
    flat = all_reduce(apply(shapes.concat, [x.flatten() for x in values]), "mean")
    ends = itertools.accumulate(x.size for x in values)
    return [flat[end - x.size : end].reshape(x.shape).astype(x.dtype) for x, end in zip(values, ends, strict=True)]
