"""Minimizing over a Program's parameters with SciPy's optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from staticad.distributed._training import in_step
from staticad.frontend.program import program_guard
from staticad.frontend.variable import Variable
from staticad.ir import Array
from staticad.optimizer._descent import parameter_gradients, program_of_loss
from staticad.runtime.executor import Executor


def minimize_scipy(
    loss: Variable,
    executor: Executor,
    feed: Mapping[str, Any] | None = None,
    method: str = "L-BFGS-B",
    *,
    parameters: Iterable[Any] | None = None,
    options: Mapping[str, Any] | None = None,
    callback: Callable[[Any], None] | None = None,
    data_parallel: bool = False,
) -> Any:
    """Minimize `loss` over the trainable parameters, leave them at the result, and return SciPy's `OptimizeResult`.

    `method` and `options` go to `scipy.optimize.minimize`. `callback` gets its intermediate result after
    each iteration, with the parameters set to it, and may raise StopIteration to end the search. An
    optimizer in the program takes no steps meanwhile. If anything fails, the parameters are put back.
    With `data_parallel`, the ranks of an MPI job minimize the mean of their losses together.
    """
    import scipy.optimize

    program = program_of_loss("minimize_scipy", loss).clone()
    program._updates.clear()
    with program_guard(program):
        pairs = parameter_gradients("minimize_scipy", loss, program, parameters)
        fetches = [loss, *(g for _, g in pairs)]
        if data_parallel:
            fetches = in_step([p for p, _ in pairs], fetches)
    cells = [p._cell for p, _ in pairs]
    before = [cell.array for cell in cells]
    edges = np.cumsum([array.size for array in before])[:-1]

    def joined(arrays: Iterable[Array]) -> Array:
        return np.concatenate([array.ravel() for array in arrays], dtype=np.float64)

    def assign(point: Array) -> None:
        for cell, part in zip(cells, np.split(point, edges), strict=True):
            cell.array = part.astype(cell.array.dtype).reshape(cell.array.shape)

    def objective(point: Array) -> tuple[float, Array]:
        assign(point)
        value, *grads = executor.run(program, feed, fetches)
        return value.item(), joined(grads)

    def report(intermediate_result: Any) -> None:  # SciPy looks for this parameter name.
        assert callback is not None
        assign(getattr(intermediate_result, "x", intermediate_result))
        callback(intermediate_result)

    try:
        result = scipy.optimize.minimize(
            objective, joined(before), jac=True, method=method, options=options, callback=callback and report
        )
    except BaseException:
        for cell, array in zip(cells, before, strict=True):
            cell.array = array
        raise
    assign(result.x)
    return result
