"""The search for a minimum in many variables: limited-memory BFGS along a path that is clipped to the bounds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import scan
from staticad.scipy.optimize._searching import (
    EPS,
    TINY,
    Box,
    Function,
    Outcome,
    chosen,
    first_of,
    free_gradient,
    largest,
    length,
    searched,
)
from staticad.scipy.optimize._trust_region import Limits

_SUFFICIENT, _FLATTER = 1e-4, 0.9  # Wolfe's two conditions.
_ROUNDING = 1e3 * EPS  # Of a cost that is a long sum.
_MOST_TRIALS = 50  # Along one direction.
_MOST_IDLE = 50  # Steps in a row that lower neither the cost nor the gradient.


class Point(NamedTuple):
    x: Any
    cost: Any
    gradient: Any


class Line(NamedTuple):
    """The sizes of step that are known to be too `short` and too `long`, and the one to try next."""

    best: Point
    short: Any
    long: Any
    size: Any
    trials: Any
    outcome: Any


class State(NamedTuple):
    best: Point
    moves: Any  # The latest steps, as rows, and the changes in the gradient that they made.
    changes: Any
    least_slope: Any
    idle: Any
    steps: Any
    trials: Any
    outcome: Any


def _direction(state: State, box: Box | None) -> Any:
    """The two-loop recursion, among the variables that no bound holds. A pair without curvature there is left out."""
    (x, _, gradient), moves, changes = state.best, state.moves, state.changes
    if box is not None:
        is_held = box.blocks(x, -gradient)
        gradient, moves, changes = (np.where(is_held, 0.0, v) for v in (gradient, moves, changes))
    products, squares = np.sum(moves * changes, axis=1), np.sum(changes * changes, axis=1)
    is_curved = products > EPS * np.sqrt(squares * np.sum(moves * moves, axis=1))
    weights, latest = np.where(is_curved, 1 / products, 0.0), np.argmax(is_curved)

    def back(q: Any, pair: Any) -> tuple[Any, Any]:
        move, change, weight = pair
        share = weight * (move @ q)
        return q - share * change, share

    def forth(q: Any, pair: Any) -> tuple[Any, None]:
        move, change, weight, share = pair
        return q + (share - weight * (change @ q)) * move, None

    q, shares = scan(back, -gradient, (moves, changes, weights))
    scale = np.where(is_curved.any(), products[latest] / squares[latest], 1 / np.maximum(length(gradient), TINY))
    direction = scan(forth, scale * q, (moves, changes, weights, shares), reverse=True)[0]
    return direction if box is None else np.where(box.blocks(x, direction), 0.0, direction)


def _along(evaluated: Function, start: Point, direction: Any, box: Box | None) -> Line:
    def advanced(line: Line) -> Line:
        aim = start.x + line.size * direction
        trial = evaluated(aim if box is None else box.clipped(aim))
        move, rise = trial.x - start.x, trial.cost - start.cost
        before, after = start.gradient @ move, trial.gradient @ move
        # Where rounding hides the change in the cost, the slopes at the two ends still tell it.
        rise = np.where(abs(rise) <= _ROUNDING * abs(start.cost), (before + after) / 2, rise)
        is_lower = (before < 0) & (rise <= _SUFFICIENT * before) & np.isfinite(after + rise)
        is_done = is_lower & ((after >= _FLATTER * before) | (trial.x != aim).any())
        short, long = chosen(is_lower, (line.size, line.long), (line.short, line.size))
        parabola = np.clip(np.nan_to_num(before / (before - rise) / 2), 0.1, 0.5)
        size = np.where(long == np.inf, 4 * short, np.where(short == 0, parabola * long, (short + long) / 2))
        is_spent = line.trials + 1 >= _MOST_TRIALS
        outcome = first_of((is_done | (is_spent & (short > 0)), Outcome.SMALL_STEP), (is_spent, Outcome.STALLED))
        return Line(Point(*chosen(is_lower, trial, line.best)), short, long, size, line.trials + 1, outcome)

    return searched(advanced, Line(start, np.float64(0), np.float64(np.inf), np.float64(1), np.int64(0), first_of()))


def lbfgs(cost: Function, start: Any, box: Box | None, limits: Limits, memory: int) -> State:
    """`limits.trials` counts steps, and its `gtol` is relative to the first gradient if that is below one."""

    def evaluated(x: Any) -> Point:
        return Point(x, *func.value_and_grad(cost)(x))

    def slope(point: Point) -> Any:
        return largest(free_gradient(box, point.x, point.gradient))

    def advanced(state: State) -> State:
        line = _along(evaluated, state.best, _direction(state, box), box)
        old, new = state.best, line.best
        gain, move = old.cost - new.cost, new.x - old.x
        idle = np.where((gain > _ROUNDING * abs(old.cost)) | (slope(new) < state.least_slope), 0, state.idle + 1)
        has_moved = line.outcome > 0
        outcome = first_of(
            (slope(new) <= gtol, Outcome.SMALL_GRADIENT),
            ((~has_moved & ~state.moves[0].any()) | (idle >= _MOST_IDLE), Outcome.STALLED),
            (has_moved & (abs(gain) < limits.ftol * abs(old.cost)), Outcome.SMALL_GAIN),
            (has_moved & (largest(move) < limits.xtol * largest(new.x)), Outcome.SMALL_STEP),
            (state.steps + 1 >= limits.trials, Outcome.TOO_MANY_STEPS),
        )
        # After a line that failed, the memory is cleared, and the next one is straight down.
        moves = np.where(has_moved, np.vstack([move, state.moves[:-1]]), 0.0)
        changes = np.vstack([new.gradient - old.gradient, state.changes[:-1]])
        least_slope = np.minimum(state.least_slope, slope(new))
        return State(new, moves, changes, least_slope, idle, state.steps + 1, state.trials + line.trials, outcome)

    first = evaluated(start if box is None else box.clipped(start))
    gtol, empty, zero = limits.gtol * np.minimum(slope(first), 1.0), np.zeros((memory, len(start))), np.int64(0)
    is_finite = np.isfinite(first.cost) & np.isfinite(first.gradient).all()
    outcome = first_of((~is_finite, Outcome.NOT_FINITE), (slope(first) == 0, Outcome.SMALL_GRADIENT))
    return searched(advanced, State(first, empty, empty, slope(first), zero, zero, np.int64(1), outcome))
