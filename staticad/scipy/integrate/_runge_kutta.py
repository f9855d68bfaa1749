"""One step of an explicit Runge-Kutta method. The coefficients are read from SciPy's classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.integrate

Slope: TypeAlias = Callable[[Any, Any], Any]


class Step(NamedTuple):
    """The `state` at its end, the estimates of its error, and the `curve`: what `Method.offset` interpolates."""

    state: Any
    errors: Sequence[Any]
    curve: Sequence[Any]


class Method(Protocol):
    error_order: int  # The error falls with this power of the step.
    evaluations: int

    def step(self, slope: Slope, t: Any, y: Any, h: Any) -> Step: ...

    def offset(self, curve: Sequence[Any], fraction: Any) -> Any:
        """How far the state has moved after that `fraction` of the step."""

    def error(self, sizes: Sequence[Any]) -> Any:
        """From the size of each estimate."""

    def curve_length(self) -> int: ...


def combined(weights: Iterable[float], terms: Sequence[Any]) -> Any:
    first, *others = (float(w) * term for w, term in zip(weights, terms, strict=False) if w)
    return sum(others, first)


def _add_stages(stages: list[Any], slope: Slope, t: Any, y: Any, h: Any, rows: Any, nodes: Any) -> None:
    for row, node in zip(rows, nodes, strict=True):
        stages.append(slope(t + float(node) * h, y + h * combined(row, stages)))


class RungeKutta:
    def __init__(self, tableau: Any) -> None:
        self._tableau = tableau
        self.error_order, self.evaluations = tableau.error_estimator_order + 1, tableau.n_stages + 1

    def _stages(self, slope: Slope, t: Any, y: Any, h: Any) -> tuple[Any, list[Any]]:
        """The last slope is not kept for the next step: reverse mode would store it, and a switch would change it."""
        stages = [slope(t, y)]
        _add_stages(stages, slope, t, y, h, self._tableau.A[1:], self._tableau.C[1:])
        state = y + h * combined(self._tableau.B, stages)
        return state, [*stages, slope(t + h, state)]

    def step(self, slope: Slope, t: Any, y: Any, h: Any) -> Step:
        state, stages = self._stages(slope, t, y, h)
        curve = [h * combined(column, stages) for column in self._tableau.P.T]
        return Step(state, [h * combined(self._tableau.E, stages)], curve)

    def offset(self, curve: Sequence[Any], fraction: Any) -> Any:
        total = 0.0
        for coefficient in reversed(curve):
            total = fraction * (coefficient + total)
        return total

    def error(self, sizes: Sequence[Any]) -> Any:
        return sizes[0]

    def curve_length(self) -> int:
        return int(self._tableau.P.shape[1])


def alternating_offset(curve: Sequence[Any], fraction: Any) -> Any:
    """`s (c0 + (1 - s) (c1 + s (c2 + ...)))`, the form in which Hairer and Wanner give interpolants."""
    total = 0.0
    for i in reversed(range(len(curve))):
        total = (1 - fraction if i % 2 else fraction) * (curve[i] + total)
    return total


class DormandPrince853(RungeKutta):
    def step(self, slope: Slope, t: Any, y: Any, h: Any) -> Step:
        tableau, (state, stages) = self._tableau, self._stages(slope, t, y, h)
        errors = [h * combined(weights, stages) for weights in (tableau.E5, tableau.E3)]
        move, first, last = h * combined(tableau.B, stages), h * stages[0], h * stages[-1]
        _add_stages(stages, slope, t, y, h, tableau.A_EXTRA, tableau.C_EXTRA)
        higher = [h * combined(weights, stages) for weights in tableau.D]
        return Step(state, errors, [move, first - move, 2 * move - first - last, *higher])

    def offset(self, curve: Sequence[Any], fraction: Any) -> Any:
        return alternating_offset(curve, fraction)

    def error(self, sizes: Sequence[Any]) -> Any:
        fifth, third = sizes
        return np.where(fifth == 0, 0.0, fifth * (fifth / np.hypot(fifth, 0.1 * third)))

    def curve_length(self) -> int:
        return 3 + len(self._tableau.D)


EXPLICIT: dict[str, Method] = {
    "RK23": RungeKutta(scipy.integrate.RK23),
    "RK45": RungeKutta(scipy.integrate.RK45),
    "DOP853": DormandPrince853(scipy.integrate.DOP853),
}
