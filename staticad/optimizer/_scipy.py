"""Minimizing over a Program's parameters with SciPy's optimizers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from staticad.autograd import forward_grad
from staticad.distributed._training import averaged, in_step
from staticad.frontend import cells
from staticad.frontend.cells import Cell, RandomKey
from staticad.frontend.inputs import data
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import Program, program_guard
from staticad.frontend.settings import unique_name
from staticad.frontend.variable import Variable
from staticad.ir import Array, real_dtype
from staticad.optimizer._descent import parameter_gradients, trace_of_loss
from staticad.runtime.executor import Executor
from staticad.transforms.batch_statistics import without_momentum

_WITHOUT_GRADIENT = ("nelder-mead", "powell", "cobyla", "cobyqa")
_WITH_PRODUCTS = ("newton-cg", "trust-ncg", "trust-krylov")
_WITH_HESSIAN = ("dogleg", "trust-exact")


class _Objective:
    """The loss as a function of one flat vector. It remembers the best point that it has been given."""

    def __init__(
        self,
        program: Program,
        loss: Variable,
        parameters: Iterable[Any] | None,
        run: Callable[[Program, Mapping[str, Any], Sequence[Any]], list[Array]],
        data_parallel: bool,
    ) -> None:
        self._program, self._run, self._data_parallel = _held_still(program), run, data_parallel
        with program_guard(self._program):
            pairs = parameter_gradients("minimize_scipy", loss, self._program, parameters)
            self._parameters, self._gradients = [p for p, _ in pairs], [g for _, g in pairs]
            self._fetches = [loss, *self._gradients]
            if data_parallel:
                self._fetches = in_step(self._program, self._fetches)
        self._statistics = {cell: node for cell, node in program.updates.items() if cell.is_statistic}
        self._cells = [p._cell for p in self._parameters]
        self._directions: list[Variable] = []
        self._products: list[Variable] = []
        self.start = self.best = _joined(cells.read(self._cells))
        self._lowest, self._latest = math.inf, (self.start, math.nan)

    def _parts(self, point: Array) -> list[Array]:
        edges = np.cumsum([p.size * (2 if p.dtype.kind == "c" else 1) for p in self._parameters])[:-1]
        parts = zip(np.split(point, edges), self._parameters, strict=True)
        with np.errstate(over="ignore"):
            return [part.astype(real_dtype(p.dtype)).view(p.dtype).reshape(p.shape) for part, p in parts]

    def move_to(self, point: Array) -> None:
        cells.assign(dict(zip(self._cells, self._parts(point), strict=True)))

    def _evaluated(self, point: Array, count: int | None) -> tuple[float, list[Array]]:
        self.move_to(point)
        loss, *gradients = self._run(self._program, {}, self._fetches[:count])
        self._latest = point.copy(), loss.item()
        if loss.item() < self._lowest:
            self.best, self._lowest = self._latest
        return loss.item(), gradients

    def value(self, point: Array) -> float:
        return self._evaluated(point, 1)[0]

    def value_and_gradient(self, point: Array) -> tuple[float, Array]:
        loss, gradients = self._evaluated(point, None)
        return loss, _joined(gradients)

    def known_value(self, point: Array) -> float:
        return self._latest[1] if np.array_equal(point, self._latest[0]) else self.value(point)

    def hessian_product(self, point: Array, direction: Array) -> Array:
        if not self._products:
            with program_guard(self._program):
                self._directions = [data(unique_name("direction"), p.shape, p.dtype) for p in self._parameters]
                products = forward_grad(self._gradients, self._parameters, self._directions)
                self._products = averaged(products) if self._data_parallel else products
        self.move_to(point)
        feed = {x.name: part for x, part in zip(self._directions, self._parts(direction), strict=True)}
        return _joined(self._run(self._program, feed, self._products))

    def hessian(self, point: Array) -> Array:
        return np.stack([self.hessian_product(point, direction) for direction in np.eye(len(point))])

    def finish_at(self, point: Array) -> None:
        """The running statistics of normalizations become those of the batch, which the search has used."""
        self.move_to(point)
        if self._statistics:
            program = self._program.clone()
            program.updates = dict(zip(self._statistics, without_momentum(self._statistics.values()), strict=True))
            self._run(program, {}, [])


def _joined(arrays: Iterable[Array]) -> Array:
    return np.concatenate([array.ravel().view(real_dtype(array.dtype)) for array in arrays], dtype=np.float64)


def _held_still(program: Program) -> Program:
    """A clone that changes no state, and whose random ops draw the same numbers in every run."""
    clone = program.clone()
    clone.updates.clear()
    for node, key in program.cells.items():
        if isinstance(key, RandomKey):
            key.follow_seed()
            clone.cells[node] = Cell(key.name, key.array)
            cells.assign({key: key.following()})
    return clone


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

    `method` and `options` go to `scipy.optimize.minimize`, with the derivatives that the method takes. `callback`
    gets a result with `x` and `fun` after each iteration, with the parameters set to it, and may raise StopIteration
    to end the search. Meanwhile an optimizer in the program takes no steps, and random ops keep their draws. An
    interrupt or an error leaves the parameters at the best point so far.
    With `data_parallel`, the ranks of an MPI job minimize the mean of their losses together.
    """
    import scipy.optimize  # These are slow to import.
    import threadpoolctl

    program = trace_of_loss("minimize_scipy", loss)
    with at_user_line("minimize_scipy"):
        if not isinstance(program, Program) or len(program.frames) > 1:
            raise TypeError("the loss must be a Variable of a Program, and not of a function that is being traced")
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    threads = max((library["num_threads"] for library in blas.info()), default=1)

    reached: Any = None

    def run(program: Program, directions: Mapping[str, Any], fetches: Sequence[Any]) -> list[Array]:
        with blas.limit(limits=threads):  # Large layers use them.
            return executor.run(program, {**(feed or {}), **directions}, fetches)

    def report(intermediate_result: Any) -> None:  # SciPy looks for this parameter name.
        nonlocal reached
        reached = intermediate_result
        if isinstance(reached, np.ndarray):  # Some methods give only the point.
            reached = scipy.optimize.OptimizeResult(x=reached.copy(), fun=objective.known_value(reached))
        objective.move_to(reached.x)
        assert callback is not None
        callback(reached)

    objective, name = _Objective(program, loss, parameters, run, data_parallel), str(method).lower()
    derivatives: dict[str, Any] = {"fun": objective.value_and_gradient, "jac": True}
    if name in _WITHOUT_GRADIENT:
        derivatives = {"fun": objective.value}
    elif name in _WITH_PRODUCTS:
        derivatives["hessp"] = objective.hessian_product
    elif name in _WITH_HESSIAN:
        derivatives["hess"] = objective.hessian
    try:
        with blas.limit(limits=1):  # After each of SciPy's small products, idle threads would spin beside ours.
            result = scipy.optimize.minimize(
                x0=objective.start, method=method, options=options, callback=callback and report, **derivatives
            )
    except StopIteration:  # Some methods do not catch it.
        result = scipy.optimize.OptimizeResult(reached, success=False, message="`callback` raised `StopIteration`.")
    except Exception:  # The program may be what fails, so it is not run again.
        objective.move_to(objective.best)
        raise
    except BaseException:
        objective.finish_at(objective.best)
        raise
    objective.finish_at(result.x)
    return result
