"""Batch normalization, the one function that writes to stored values."""

from __future__ import annotations

from typing import Any

from staticad.frontend import cells
from staticad.frontend.calls import apply
from staticad.frontend.program import trace_for
from staticad.frontend.states import State
from staticad.ops import normalization


def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Any:
    """`x` normalized per channel, then scaled and shifted.

    In `training` it uses the batch's statistics, and blends them into the running ones if those are parameters.
    """
    use_batch = training if use_global_stats is None else not use_global_stats
    running = [running_mean, running_var]
    trace = trace_for([x])
    # A layer that is applied twice in one program blends twice.
    current = [s._latest(trace) if trace and use_batch and isinstance(s, State) else s for s in running]
    y, *blended = apply(normalization.batch_norm, x, *current, weight, bias, use_batch, momentum, epsilon, data_format)
    changes = {s._cell: value for s, value in zip(running, blended, strict=True) if use_batch and isinstance(s, State)}
    if trace is None:
        cells.assign({cell: cell.checked(value) for cell, value in changes.items()})
    else:
        for cell, value in changes.items():
            cell.is_statistic = True
            trace.update(cell, value._node)
    return y
