"""Powell's dogleg search for a root: Newton's step where it helps, bent toward steepest descent where it does not."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import cond
from staticad.scipy._jacobians import jacobian_in
from staticad.scipy._solving import finite_or_zero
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
_MOST_LEFT = 0.01  # Of the residual, by a step that tells the distance. At a singular Jacobian, more is left.
_MOST_BENT = 10  # A residual after Newton's step, in times the linear terms that the step changed.
_NOISE = EPS**0.5  # A stalled search has converged if Newton's step is relatively smaller than this.
_SMALL = 1e-4  # In that, an unknown counts as at least this large.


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
    pulls: Any  # On each equation, of the unknowns' moves in Newton's step, without their signs.
    rounding: Any  # Of each residual.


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
    rounding = finite_or_zero(EPS * (abs(jacobian) @ abs(x)))
    is_newtons = (abs(residual + newton_image) <= largest(residual) / 2 + rounding).all()
    is_descent = ~is_newtons & (length(residual + newton_image) > length(residual + reach * image))
    is_exact = (abs(residual + newton_image) <= _MOST_LEFT * largest(residual) + rounding).all()
    judged = np.where(is_exact, abs(newton), np.inf), natural_sizes(jacobian, x), weights, abs(jacobian) @ abs(newton)
    newton, newton_image = chosen(is_descent, (reach * downhill, reach * image), (newton, newton_image))
    return Point(x, residual, newton, newton_image, reach * downhill, reach * image, *judged, rounding)


def _shares(point: Point, radius: Any) -> tuple[Any, Any]:
    """Of the two steps, where the path along the descent and on to Newton's point leaves the radius."""
    descent, newton = point.descent * point.weights, point.newton * point.weights
    near, leg = length(descent), newton - descent
    along, room = descent @ leg, radius**2 - near**2
    share = room / (along + np.sqrt(along**2 + (leg @ leg) * room))
    bent = chosen(near >= radius, (0.0, radius / near), (share, 1 - share))
    return chosen(length(newton) <= radius, (1.0, 0.0), bent)  # type: ignore[no-any-return]


def _first_radius(start: Point) -> Any:
    """It can make up the residual, unless that would take a move far beyond both the start and one."""
    own, with_ones = (length(x * start.weights) for x in (start.x, np.maximum(abs(start.x), 1.0)))
    return _FIRST_RADIUS * np.clip(length(start.residual), own, with_ones)


def _ratio(best: Point, trial: Point, image: Any) -> Any:
    """Of the trial's gain to the one that the `image` of its step predicted."""
    before, after, expected = length(best.residual), length(trial.residual), length(best.residual + image)
    return np.where(expected < before, (1 - (after / before) ** 2) / (1 - (expected / before) ** 2), 0)


def _remoteness(best: Point, trial: Point, nearest: Any, floor: Any) -> Any:
    """The relative distance after Newton's step if that converges, and else infinity.

    The residual mixes units, so it may grow all the same.
    """
    sizes = np.maximum(best.sizes, trial.sizes) + floor
    far, near = (largest(point.distances / sizes) for point in (best, trial))
    is_tame = (abs(trial.residual) <= _MOST_BENT * best.pulls + trial.rounding).all()
    return np.where(is_tame & np.isfinite(far) & (near < _CONTRACTION * np.minimum(far, nearest)), near, np.inf)


def _is_within(point: Point, tolerance: Any, roundings: float, floor: Any) -> Any:
    """An unknown near zero may be off by some `roundings` of the other terms in its equations."""
    return (point.distances <= tolerance * abs(point.x) + roundings * EPS * point.sizes + floor).all()


def dogleg(linearized: Function, start: Any, xtol: Any, most_trials: Any) -> State:
    """`linearized(x)` is as `dense_newton`. The first trial is of the start, so the graph has one copy of it."""
    floor = EPS * np.minimum(abs(start), 1.0) + EPS**2 * largest(start) + TINY  # For a root at zero.

    def advanced(state: State) -> State:
        best, is_first = state.best, state.trials == 0
        a, b = _shares(best, state.radius)
        step = a * best.newton + b * best.descent
        trial = _point(best.x + step, best.weights, *linearized(best.x + step))
        residue = length(trial.residual)
        is_finite = np.isfinite(residue) & (np.isfinite(trial.descent).all() | (residue == 0))
        remoteness = np.where(is_finite & (a == 1), _remoteness(best, trial, state.nearest, floor), np.inf)
        gain = np.where(is_finite, _ratio(best, trial, a * best.newton_image + b * best.descent_image), 0)
        ratio = np.where(np.isfinite(remoteness) & ~(gain >= 0.1), 1.0, gain)
        # The step that is within the tolerance is still taken, which doubles the number of right digits.
        is_last = ~is_first & (_is_within(best, xtol, 4, floor) | (abs(best.residual) <= best.rounding).all())
        best = Point(*chosen(is_first | (ratio >= _LEAST_RATIO), trial, best))
        reach = length(step * best.weights)
        radius = np.select(
            [is_first, ratio > 0.5, ratio >= 0.1],
            [_first_radius(best), np.maximum(state.radius, 2 * reach), state.radius],
            reach / 2,
        )
        is_stalled = ~is_first & ~(ratio >= 0.1) & ~(abs(step) > EPS * np.maximum(best.sizes, _SMALL)).any()
        outcome = first_of(
            (is_first & ~is_finite, Outcome.NOT_FINITE),
            (is_last | (largest(best.residual) == 0), Outcome.SMALL_STEP),
            (is_stalled & _is_within(best, _NOISE, 1e4, _NOISE * _SMALL), Outcome.SMALL_STEP),
            (is_stalled, Outcome.STALLED),
            (state.trials + 1 >= most_trials, Outcome.TOO_MANY_STEPS),
        )
        return State(best, radius, np.minimum(remoteness, state.nearest), state.trials + 1, outcome)

    zeros, endless = np.zeros(len(start)), np.float64(np.inf)
    first = Point(start, zeros, zeros, zeros, zeros, zeros, zeros + np.inf, zeros, zeros, zeros, zeros)
    return searched(advanced, State(first, endless, endless, np.int64(0), first_of()))
