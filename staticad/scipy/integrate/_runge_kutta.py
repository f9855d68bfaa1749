"""One step of an explicit Runge-Kutta method. The coefficients are read from SciPy's classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import scipy.integrate

from staticad.control import scan
from staticad.scipy._solving import fixed

Slope: TypeAlias = Callable[[Any, Any], Any]


class Step(NamedTuple):
    """The `slope` at its start, the `state` at its end, the estimates of its error, and what `offset` interpolates."""

    slope: Any
    state: Any
    errors: Sequence[Any]
    curve: Sequence[Any]


class Method(Protocol):
    error_order: int  # The error falls with this power of the step.
    evaluations: int
    is_stiff: bool

    def step(self, slope: Slope, t: Any, y: Any, h: Any, *, in_loop: bool) -> Step: ...

    def offset(self, curve: Sequence[Any], fraction: Any) -> Any:
        """How far the state has moved after that `fraction` of the step."""

    def error(self, sizes: Sequence[Any]) -> Any:
        """From the size of each estimate."""

    def curve_length(self) -> int: ...


class Tolerance(NamedTuple):
    method: Method
    rtol: Any
    atol: Any

    def allowed(self, magnitude: Any) -> Any:
        return fixed(self.atol + self.rtol * magnitude)

    def error(self, estimates: Sequence[Any], magnitude: Any) -> Any:
        """At most one if the step is good."""
        allowed = self.allowed(magnitude)
        ratios = [np.where(estimate == 0, 0.0, fixed(estimate) / allowed) for estimate in estimates]
        error = self.method.error([np.sqrt(np.mean(ratio * ratio)) for ratio in ratios])
        return np.where(np.isfinite(allowed).all(), error, np.nan)


def combined(weights: Iterable[float], terms: Sequence[Any]) -> Any:
    """None if there is no term."""
    weighted = [float(w) * term for w, term in zip(weights, terms, strict=False) if w]
    return sum(weighted[1:], weighted[0]) if weighted else None


def with_stages(
    known: Sequence[Any],
    like: Any,
    stage: Callable[..., Any],
    numbers: Sequence[Any],
    rows: Sequence[Any],
    in_loop: bool,
) -> list[Any]:
    """The `known` stages of a step, and then one more for each line of the tables of `numbers` and of `rows`.

    `stage` takes the line's numbers, and for each of its rows, the sum of the earlier stages with those weights.
    """
    stages, count = list(known), len(numbers[0])
    if not in_loop:
        for i in range(count):
            stages.append(stage(*(float(table[i]) for table in numbers), *(combined(x[i], stages) for x in rows)))
        return stages

    def advanced(stack: Any, line: Any) -> tuple[Any, None]:
        i, own, weights = line
        return stack.at[i].set(stage(*own, *(row @ stack for row in weights))), None

    total = len(known) + count
    filled = [np.array([np.pad(row, (0, total - len(row))) for row in table]) for table in rows]
    lines = np.arange(len(known), total), [np.array(table, float) for table in numbers], filled
    return list(scan(advanced, np.stack([*known, *[np.zeros_like(like)] * count]), lines)[0])


def _stage(slope: Slope, t: Any, y: Any, h: Any) -> Slope:
    return lambda node, rate: slope(t, y) if rate is None else slope(t + node * h, y + h * rate)


class RungeKutta:
    is_stiff = False

    def __init__(self, tableau: Any) -> None:
        self._tableau = tableau
        self.error_order, self.evaluations = tableau.error_estimator_order + 1, tableau.n_stages + 1

    def _stages(self, stage: Slope, y: Any, *, in_loop: bool) -> list[Any]:
        """The last slope is not kept for the next step: reverse mode would store it, and a switch would change it."""
        return with_stages([], y, stage, [[*self._tableau.C, 1]], [[*self._tableau.A, self._tableau.B]], in_loop)

    def step(self, slope: Slope, t: Any, y: Any, h: Any, *, in_loop: bool) -> Step:
        stages = self._stages(_stage(slope, t, y, h), y, in_loop=in_loop)
        curve = [h * combined(column, stages) for column in self._tableau.P.T]
        state = y + h * combined(self._tableau.B, stages)
        return Step(stages[0], state, [h * combined(self._tableau.E, stages)], curve)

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
    def step(self, slope: Slope, t: Any, y: Any, h: Any, *, in_loop: bool) -> Step:
        tableau, stage = self._tableau, _stage(slope, t, y, h)
        stages = self._stages(stage, y, in_loop=in_loop)
        errors = [h * combined(weights, stages) for weights in (tableau.E5, tableau.E3)]
        move, first, last = h * combined(tableau.B, stages), h * stages[0], h * stages[-1]
        extended = with_stages(stages, y, stage, [tableau.C_EXTRA], [tableau.A_EXTRA], in_loop)
        higher = [h * combined(weights, extended) for weights in tableau.D]
        return Step(stages[0], y + move, errors, [move, first - move, 2 * move - first - last, *higher])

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
