"""Powell's dogleg search for a root: Newton's step where it helps, bent toward steepest descent where it does not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import cond
from staticad.scipy._jacobians import jacobian_in
from staticad.scipy.optimize._searching import (
    EPS,
    TINY,
    Function,
    Outcome,
    chosen,
    first_of,
    largest,
    length,
    natural_sizes,
    searched,
)
from staticad.scipy.sparse.linalg import spsolve

_FIRST_RADIUS = 100.0  # Times the length of the start.
_LEAST_RATIO = 1e-4  # Of the gain that a step has to the gain that was predicted.
_CONTRACTION = 0.75  # Of Newton's step, by which the next is shorter if the method converges.
_ROUNDING = EPS  # Of the terms in a residual.
_NOISE = EPS**0.5  # A stalled search has converged if Newton's step is relatively smaller than this.


class Point(NamedTuple):
    """Two steps from `x`, and their images under the Jacobian. So no matrix is kept from one trial to the next."""

    x: Any
    residual: Any
    newton: Any
    newton_image: Any
    descent: Any
    descent_image: Any
    distances: Any  # Of the unknowns to the root, as far as Newton's method can tell.
    sizes: Any  # Of the unknowns, beside which their distances are judged.
    weights: Any  # Of the unknowns, in the length of a step. As in MINPACK, the longest that their columns have been.
    is_rounding: Any  # Whether that is all that is left of the residual.


class State(NamedTuple):
    best: Point
    radius: Any
    nearest: Any  # The least relative distance so far.
    trials: Any
    outcome: Any


def dense_newton(function: Function, x: Any) -> tuple[Any, Any, Any]:
    """The residual, the Jacobian and Newton's step, or at a singular Jacobian, the shortest step that does most."""
    jacobian, residual = func.jacfwd(function, return_value=True)(x)

    def damped() -> Any:
        normal = jacobian.T @ jacobian
        return np.linalg.solve(normal + (1e3 * EPS * np.trace(normal) + TINY) * np.eye(len(x)), residual @ jacobian)

    step = np.linalg.solve(jacobian, residual)
    is_usable = largest(jacobian @ step - residual) <= largest(residual) / 10
    return residual, jacobian, -cond(is_usable, lambda: step, damped)


def sparse_newton(pattern: Any, function: Function, x: Any) -> tuple[Any, Any, Any]:
    jacobian, residual = jacobian_in(pattern, function, x)
    step = spsolve(jacobian, residual)
    return residual, jacobian, -np.where(np.isfinite(step).all(), step, 0.0)


def _point(x: Any, weights: Any, residual: Any, jacobian: Any, newton: Any) -> Point:
    weights = np.maximum(weights, abs(jacobian).T @ np.ones(len(x)))
    weights = np.where(weights > 0, weights, 1.0)
    downhill = -(jacobian.T @ (residual / np.maximum(largest(residual), TINY))) / weights
    downhill = downhill / np.maximum(largest(downhill), TINY) / weights
    image, newton_image = jacobian @ downhill, jacobian @ newton
    reach = -(residual @ image) / np.maximum(image @ image, TINY)
    rounding = _ROUNDING * (abs(jacobian) @ abs(x))
    is_newtons = (abs(residual + newton_image) <= largest(residual) / 2 + rounding).all()
    is_descent = ~is_newtons & (length(residual + newton_image) > length(residual + reach * image))
    judged = np.where(is_newtons, abs(newton), np.inf), natural_sizes(jacobian, x), weights
    newton, newton_image = chosen(is_descent, (reach * downhill, reach * image), (newton, newton_image))
    is_rounding = (abs(residual) <= rounding).all() & np.isfinite(rounding).all()
    return Point(x, residual, newton, newton_image, reach * downhill, reach * image, *judged, is_rounding)


def _shares(point: Point, radius: Any) -> tuple[Any, Any]:
    """Of the two steps, where the path along the descent and on to Newton's point leaves the radius."""
    descent, newton = point.descent * point.weights, point.newton * point.weights
    near, leg = length(descent), newton - descent
    along, room = descent @ leg, radius**2 - near**2
    share = room / (along + np.sqrt(along**2 + (leg @ leg) * room))
    bent = chosen(near >= radius, (0.0, radius / near), (share, 1 - share))
    return chosen(length(newton) <= radius, (1.0, 0.0), bent)  # type: ignore[no-any-return]


def dogleg(linearized: Function, start: Any, xtol: Any, most_trials: Any) -> State:
    """`linearized(x)` is as `dense_newton`. The first trial is of the start, so the graph has one copy of it."""
    floor = EPS * np.minimum(abs(start), 1.0) + EPS**2 * largest(start) + TINY  # For a root at zero.

    def advanced(state: State) -> State:
        best, is_first = state.best, state.trials == 0
        a, b = _shares(best, state.radius)
        step = a * best.newton + b * best.descent
        trial = _point(best.x + step, best.weights, *linearized(best.x + step))
        before, after = length(best.residual), length(trial.residual)
        expected = length(best.residual + a * best.newton_image + b * best.descent_image)
        is_finite = np.isfinite(after) & (np.isfinite(trial.descent).all() | (after == 0))
        ratio = np.where(
            is_finite & (expected < before), (1 - (after / before) ** 2) / (1 - (expected / before) ** 2), 0
        )
        # The residual mixes units, so it may grow though Newton's method converges. That shows in its steps.
        sizes = np.maximum(best.sizes, trial.sizes) + floor
        far, near = (largest(point.distances / sizes) for point in (best, trial))
        contracts = is_finite & (a == 1) & np.isfinite(far) & (near < _CONTRACTION * np.minimum(far, state.nearest))
        ratio, reach = np.where(contracts & ~(ratio >= 0.1), 1.0, ratio), length(step * best.weights)
        radius = np.where(ratio > 0.5, np.maximum(state.radius, 2 * reach), state.radius)
        radius = np.where(ratio >= 0.1, radius, reach / 2)
        radius = np.where(is_first, _FIRST_RADIUS * np.maximum(length(start * trial.weights), after), radius)
        # The step that is within the tolerance is still taken, which doubles the number of right digits.
        is_last = ~is_first & ((best.distances <= xtol * best.sizes + floor).all() | best.is_rounding)
        best = Point(*chosen(is_first | (ratio >= _LEAST_RATIO), trial, best))
        scales = np.maximum(best.sizes, _NOISE**0.5)
        is_stalled = ~is_first & ~(ratio >= 0.1) & ~(abs(step) > EPS * scales).any()
        outcome = first_of(
            (is_first & ~is_finite, Outcome.NOT_FINITE),
            (is_last | (largest(best.residual) == 0), Outcome.SMALL_STEP),
            (is_stalled & (best.distances <= _NOISE * scales).all(), Outcome.SMALL_STEP),
            (is_stalled, Outcome.STALLED),
            (state.trials + 1 >= most_trials, Outcome.TOO_MANY_STEPS),
        )
        return State(best, radius, np.where(contracts, near, state.nearest), state.trials + 1, outcome)

    zeros, endless = np.zeros(len(start)), np.float64(np.inf)
    first = Point(start, zeros, zeros, zeros, zeros, zeros, zeros + np.inf, zeros, zeros, np.False_)
    return searched(advanced, State(first, endless, endless, np.int64(0), first_of()))
