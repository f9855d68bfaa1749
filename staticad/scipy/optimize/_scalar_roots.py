"""Equations in one unknown: `brentq`, `bisect`, `newton` and `root_scalar`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from staticad import func
from staticad.control import scan
from staticad.frontend.lines import at_user_line
from staticad.numpy._mirror import Either, Traced, Unbuilt, mirrors
from staticad.scipy._operands import as_real
from staticad.scipy._results import Result
from staticad.scipy._solving import nan_unless
from staticad.scipy.optimize._searching import (
    EPS,
    MESSAGES,
    Function,
    Outcome,
    UserFunction,
    as_args,
    chosen,
    first_of,
    method_among,
    searched,
    shaped_like,
    start_of,
)
from staticad.scipy.optimize._solutions import as_root, diagonal_inverse

_BRACKETING = ("brentq", "brenth", "ridder", "toms748", "bisect")
_XTOL, _RTOL = 2e-12, 4 * EPS
_SECOND_POINT = 1e-4  # From the first, where no slope is known.


class _Sample(NamedTuple):
    x: Any
    y: Any


class _Bracket(NamedTuple):
    """The root is between `best` and `other`."""

    best: _Sample
    other: _Sample
    previous: _Sample
    step: Any
    step_before: Any
    steps: Any
    outcome: Any


class _Iterate(NamedTuple):
    x: Any
    previous: _Sample
    outcomes: Any  # Of each element.
    steps: Any
    outcome: Any


def _interpolated(best: _Sample, other: _Sample, previous: _Sample) -> Any:
    """The step to where the inverse function's line or parabola through the samples meets zero."""
    slope = (previous.x - best.x) / (previous.y - best.y)
    bend = ((other.x - best.x) / (other.y - best.y) - slope) / (other.y - previous.y)
    return best.y * (np.where(previous.x == other.x, 0.0, bend * previous.y) - slope)


def _brent(f: Function, ends: Any, xtol: Any, rtol: Any, maxiter: Any, *, interpolates: bool) -> _Bracket:
    """Brent's method, which halves the bracket whenever interpolation does not shrink the steps quickly."""

    def tolerance(x: Any) -> Any:
        return (xtol + rtol * abs(x)) / 2

    def ordered(new: _Sample, other: _Sample, previous: _Sample, step: Any, step_before: Any, steps: Any) -> _Bracket:
        best, other, previous = chosen(abs(other.y) < abs(new.y), (other, new, new), (new, other, previous))
        outcome = first_of(
            (np.isnan(best.y) | np.isnan(other.y) | ~np.isfinite(other.x - best.x), Outcome.NOT_FINITE),
            (np.sign(best.y) * np.sign(other.y) > 0, Outcome.NO_SIGN_CHANGE),
            ((best.y == 0) | (abs(other.x - best.x) / 2 < tolerance(best.x)), Outcome.SMALL_STEP),
            (steps >= maxiter, Outcome.TOO_MANY_STEPS),
        )
        return _Bracket(best, other, previous, step, step_before, steps, outcome)

    def advanced(state: _Bracket) -> _Bracket:
        best, half, least = state.best, (state.other.x - state.best.x) / 2, tolerance(state.best.x)
        step = step_before = half
        if interpolates:
            guess = _interpolated(best, state.other, state.previous)
            is_quick = 2 * abs(guess) < np.minimum(abs(state.step_before), 3 * abs(half) - least)
            is_good = is_quick & (abs(state.step_before) > least) & (abs(best.y) < abs(state.previous.y))
            step, step_before = chosen(is_good & (guess * half >= 0), (guess, state.step), (half, half))
        x = best.x + np.where(abs(step) > least, step, np.sign(half) * least)
        new = _Sample(x, f(x))
        has_crossed = np.sign(new.y) != np.sign(best.y)
        other, *steps = chosen(has_crossed, (best, x - best.x, x - best.x), (state.other, step, step_before))
        return ordered(new, other, best, steps[0], steps[1], state.steps + 1)

    a, b = map(_Sample, ends, scan(lambda _, x: (None, f(x)), None, ends)[1])
    return searched(advanced, ordered(b, a, a, b.x - a.x, b.x - a.x, np.int64(0)))


def _result(f: UserFunction, start: Any, found: Any, outcome: Any, steps: Any, calls: Any) -> Result:
    root = as_root(f, start, found, outcome > 0, diagonal_inverse) * nan_unless(outcome > 0)
    return Result(MESSAGES, root=root, iterations=steps, function_calls=calls, converged=outcome > 0, outcome=outcome)


def _bracketed(
    what: str, function: Function, args: Any, a: Any, b: Any, xtol: Any = _XTOL, rtol: Any = _RTOL, maxiter: Any = 100
) -> Result:
    with at_user_line(what):
        if as_real(a).size != 1 or as_real(b).size != 1:
            raise ValueError("each end of the bracket must be one number; use func.vmap for many equations")
        ends = np.stack([as_real(end).reshape(()) for end in (a, b)])
    f = UserFunction(what, lambda x: function(x, *as_args(args)), ends[0], shaped_like(ends[0]))
    last = _brent(f, ends, xtol, rtol, maxiter, interpolates=what != "bisect")
    return _result(f, ends[1] - ends[0], last.best.x, last.outcome, last.steps, last.steps + 2)


def _bracketing(theirs: Function) -> Function:
    @mirrors(theirs, calls_back=True)
    def solve(
        f: Function,
        a: Either,
        b: Either,
        args: Either = (),
        xtol: Either = _XTOL,
        rtol: Either = _RTOL,
        maxiter: Either = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Any:
        """Where SciPy raises, the root is NaN."""
        found = _bracketed(theirs.__name__, f, args, a, b, xtol, rtol, maxiter)
        return (found.root, found) if full_output else found.root

    return solve


brentq, bisect = _bracketing(scipy.optimize.brentq), _bracketing(scipy.optimize.bisect)


def _open(
    function: Function,
    args: Any,
    x0: Any,
    x1: Any,
    is_secant: bool,
    xtol: Any = 1.48e-8,
    rtol: Any = 0.0,
    maxiter: Any = 50,
) -> Result:
    """Newton's method or the secant method, on each element by itself."""
    with at_user_line("newton"):
        start = start_of(x0)
    f = UserFunction("newton", lambda x: function(x, *as_args(args)), start, shaped_like(start))

    def advanced(state: _Iterate) -> _Iterate:
        x, is_running = state.x, state.outcomes == Outcome.RUNNING
        if is_secant:
            y = f(x)
            slope = (y - state.previous.y) / (x - state.previous.x)
        else:
            y, slope = func.jvp(f, [x], [np.ones(x.shape)])
        step = np.where(y == 0, 0.0, -y / slope)
        outcomes = first_of(
            ((y != 0) & (slope == 0), Outcome.STALLED),
            (~np.isfinite(step) | ((y != 0) & np.isinf(slope)), Outcome.NOT_FINITE),
            (abs(step) <= xtol + (rtol + EPS) * abs(x), Outcome.SMALL_STEP),
            (state.steps + 1 >= maxiter, Outcome.TOO_MANY_STEPS),
        )
        moved, outcomes = chosen(is_running, (x + step, outcomes), (x, state.outcomes))
        return _Iterate(moved, _Sample(x, y), outcomes, state.steps + 1, np.min(abs(outcomes)))

    first, previous = start, _Sample(start, start)
    if is_secant:
        beside = start + np.where(start < 0, -_SECOND_POINT, _SECOND_POINT) * (1 + abs(start))
        first, previous = beside if x1 is None else np.broadcast_to(as_real(x1), start.shape), _Sample(start, f(start))
    last = searched(advanced, _Iterate(first, previous, np.zeros(start.shape, np.int64), np.int64(0), first_of()))
    return _result(f, start, last.x, last.outcomes, last.steps, last.steps + int(is_secant))


@mirrors(scipy.optimize.newton, calls_back=True)
def newton(
    func: Function,
    x0: Traced,
    fprime: Any = None,
    args: Either = (),
    tol: Either = 1.48e-8,
    maxiter: Either = 50,
    fprime2: Any = None,
    x1: Either = None,
    rtol: Either = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    """Where SciPy raises or warns, the root is NaN."""
    found = _open(func, args, x0, x1, fprime is None, tol, rtol, maxiter)
    if not full_output:
        return found.root
    return (found.root, found) if x0.size == 1 else (found.root, found.converged, found.outcome == Outcome.STALLED)


@mirrors(scipy.optimize.root_scalar, calls_back=True)
def root_scalar(
    f: Function,
    args: Either = (),
    method: str | None = None,
    bracket: Either = None,
    fprime: Any = None,
    fprime2: Any = None,
    x0: Either = None,
    x1: Either = None,
    xtol: Either = None,
    rtol: Either = None,
    maxiter: Either = None,
    options: Unbuilt = None,
) -> Result:
    with at_user_line("root_scalar"):
        usual = "brentq" if bracket is not None else "newton" if fprime or x1 is None else "secant"
        name = method_among(method or usual, (*_BRACKETING, "newton", "secant", "halley"))
        if (bracket if name in _BRACKETING else x0) is None:
            raise ValueError(f"the method {name} needs {'a bracket' if name in _BRACKETING else 'x0'}")
    limits = {key: x for key, x in {"xtol": xtol, "rtol": rtol, "maxiter": maxiter}.items() if x is not None}
    function = (lambda *given: f(*given)[0]) if fprime is True or fprime2 is True else f
    if name in _BRACKETING:
        return _bracketed(name, function, args, bracket[0], bracket[1], **limits)
    return _open(function, args, x0, x1, name == "secant", **limits)
