"""Levenberg-Marquardt on a Program's parameters."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from staticad.engines.threads import thread_count
from staticad.frontend.lines import at_user_line
from staticad.ir import Array
from staticad.optimizer._residuals import Residuals
from staticad.optimizer._search import joined
from staticad.runtime.executor import Executor

if TYPE_CHECKING:
    from staticad.optimizer._normal_equations import NormalEquations

# Dampings, as shares of the mean diagonal of JᵀJ.
_FIRST_DAMPING = 1.0
_LEAST_DAMPING = 1e-15
_EASING, _STIFFENING = 3.0, 2.0
_CORRECTIONS = 3
_WORTH_THREADS = 1e10  # Operations in a step. Below that, BLAS's threads cost more than they gain on a busy machine.


class _Point(NamedTuple):
    x: Array
    residual: Array
    loss: float


class _Descent:
    """All parameters are damped alike, which suits networks.

    That can freeze one whose unit is far smaller than the others'. So when no step helps, each is damped in its own
    unit, from the least damping up, and only if that fails too has the search converged.
    """

    def __init__(self, residuals: Residuals, tolerance: float) -> None:
        self._residuals, self._search, self._tolerance = residuals, residuals.search, tolerance
        self._damping, self._is_scaled = _FIRST_DAMPING, False
        self.evaluations = self.jacobians = 0
        self.point = self._evaluated(self._search.start)
        if not math.isfinite(self.point.loss):
            raise FloatingPointError(
                "minimize_least_squares: the sum of the squared residuals is not finite at the start;"
                " Executor(check_nan=True) names the op"
            )

    def _evaluated(self, x: Array) -> _Point:
        x = joined(self._search.parts(x))  # Rounded, if the parameters are float32.
        if self._search.ranks is not None:  # Their solves may round differently.
            x = self._search.ranks.from_first(x)
        residual = self._residuals.at(x)
        loss = self._residuals.over_ranks(np.array(np.square(residual).sum())).item()
        self._search.note(x, loss)
        self.evaluations += 1
        return _Point(x, residual, loss)

    def advance(self) -> bool:
        """Take a step, unless none lowers the loss by more than the tolerance."""
        if self.point.loss == 0:
            return False
        if self._lowered():
            return True
        self._damping, self._is_scaled = _LEAST_DAMPING, True
        return self._lowered()

    def _lowered(self) -> bool:
        from staticad.optimizer._normal_equations import normal_equations  # SciPy's BLAS is slow to import.

        here, growth = self.point, _STIFFENING
        equations = normal_equations(self._residuals, here.x, here.residual, scaled=self._is_scaled)
        self.jacobians += 1
        least_gain = self._tolerance * here.loss
        while 0 < (damping := self._damping * equations.typical) < math.inf:
            if (step := equations.step(damping)) is not None:
                promised = np.sum(step * (damping * equations.weights * step - equations.gradient))
                if 0 <= promised <= max(least_gain, np.spacing(here.loss)):  # Below 0, rounding has spoilt the step.
                    break
                there = self._tried(equations, step)
                if there.loss < here.loss:  # Not if it is NaN.
                    self.point, gain = there, here.loss - there.loss
                    if gain > 0.5 * promised:
                        self._damping = max(self._damping / _EASING, _LEAST_DAMPING)
                    elif gain < 0.25 * promised:
                        self._damping *= _STIFFENING
                    if gain > least_gain:
                        return True
            self._damping, growth = self._damping * growth, growth * 2
        return False

    def _tried(self, equations: NormalEquations, step: Array) -> _Point:
        """The residuals after a step show how the valley bends. Following it takes no new Jacobian or factorization."""
        best = self._evaluated(self.point.x + step)
        for _ in range(_CORRECTIONS):
            if not math.isfinite(best.loss):
                break
            step = equations.corrected(step, best.residual)
            following = self._evaluated(self.point.x + step)
            if not following.loss < best.loss:
                break
            best = following
        return best


def _blas_threads(problem: Residuals) -> int:
    rows, columns = problem.over_ranks(np.array(problem.rows)).item(), problem.columns
    if rows * columns * min(rows, columns) < _WORTH_THREADS:
        return 1
    return min(problem.search.blas_threads, thread_count())  # The ranks on one machine share its cores.


def minimize_least_squares(
    residuals: Any,
    executor: Executor,
    feed: Mapping[str, Any] | None = None,
    *,
    max_steps: int = 200,
    tolerance: float = 1e-12,
    parameters: Iterable[Any] | None = None,
    callback: Callable[[Any], None] | None = None,
    progress: bool | None = None,
    data_parallel: bool = False,
) -> Any:
    """Minimize the sum of the squares of all elements of `residuals`, a Variable or a list, by Levenberg-Marquardt.

    It leaves the trainable parameters at the result, and returns SciPy's `OptimizeResult`, whose `fun` is that sum.
    The search ends with `success` when no step lowers the sum by more than `tolerance` times itself, or else after
    `max_steps`. A step to where a residual is not finite is shortened. `callback`, `progress`, random ops and
    interrupts are as in `minimize_scipy`. With `data_parallel`, the sum is over all ranks of an MPI job.
    """
    from scipy.optimize import OptimizeResult  # Slow to import.

    with at_user_line("minimize_least_squares"):
        if not isinstance(max_steps, numbers.Integral) or max_steps < 0:
            raise ValueError(f"max_steps must be an integer that is not negative, got {max_steps!r}")
        if not 0 <= tolerance < 1:
            raise ValueError(f"tolerance must be at least 0 and less than 1, got {tolerance!r}")
    problem = Residuals(residuals, executor, feed, parameters, data_parallel)
    search = problem.search

    def minimize(report: Callable[[Any], None]) -> Any:
        def result(steps: int, **outcome: Any) -> Any:
            counts = {"nit": steps, "nfev": descent.evaluations, "njev": descent.jacobians}
            return OptimizeResult(x=descent.point.x.copy(), fun=descent.point.loss, **counts, **outcome)

        descent = _Descent(problem, tolerance)
        for step in range(max_steps):
            with np.errstate(over="ignore", invalid="ignore"):  # What is not finite is rejected.
                if not descent.advance():
                    return result(step, success=True, message="No step lowers the loss by more than `tolerance`.")
            report(result(step + 1))
        return result(max_steps, success=False, message="The loss was still falling after `max_steps`.")

    with search.blas.limit(limits=_blas_threads(problem)):
        return search.run(minimize, callback, max_steps, progress)
