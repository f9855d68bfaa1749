"""`solve_ivp` and `odeint`: SciPy's arguments and results around the adaptive loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.integrate

from staticad.control import scan
from staticad.frontend.lines import at_user_line
from staticad.frontend.ufuncs import kind_of
from staticad.numpy._mirror import Either, Traced, Unbuilt, as_traced, is_traced, mirrors
from staticad.scipy._operands import as_double, as_real
from staticad.scipy._results import Result
from staticad.scipy._solving import fixed, nan_unless, trusted_if
from staticad.scipy.integrate._dynamics import Dynamics
from staticad.scipy.integrate._orders import trusted_to
from staticad.scipy.integrate._rosenbrock import Rosenbrock
from staticad.scipy.integrate._runge_kutta import EXPLICIT, Method
from staticad.scipy.integrate._state import Event, Outcome, State
from staticad.scipy.integrate._stepping import Stepper

_METHODS: dict[str, Method] = {**EXPLICIT, **dict.fromkeys(["Radau", "BDF", "LSODA"], Rosenbrock())}
_LEAST_RTOL = 100 * float(np.finfo(float).eps)
_ODEINT_TOLERANCE = 1.49012e-8
_MOST_STEPS = 10_000_000
_MESSAGES: dict[int, str] = {
    Outcome.FINISHED: "The solver successfully reached the end of the integration interval.",
    Outcome.STOPPED: "A termination event occurred.",
    Outcome.MET_JUMP: (
        "The solution is right, but its derivatives are NaN: it comes to rest on a threshold, or the function is too"
        " steep, or jumps where the solver cannot locate it. Write a jump with where, outside any while_loop or custom"
        " rule. If a kink makes it, raise max_kinks."
    ),
    Outcome.MET_KINK: (
        "The solution and its first derivatives are right, but some higher ones are NaN: a derivative of the function"
        " is too steep, or jumps where the solver did not locate it. Raise max_kinks, or write a kink with where,"
        " outside any while_loop or custom rule."
    ),
    Outcome.TOO_SMALL: "The step size fell below the spacing between numbers: the solution blows up, or is not finite.",
    Outcome.TOO_MANY_STEPS: "The solver took max_steps steps. If the system is stiff, use method='Radau'.",
    Outcome.SLIDES: "The solution slides along a switch, which pushes it back from both sides. Smooth it, as by tanh.",
    Outcome.TOO_MANY_EVENTS: "An event occurred more often than max_events.",
    Outcome.BAD_TIMES: "The times in t_eval must be in order, and within t_span.",
}


class _Layout:
    """The solver sees a real vector. A complex state is its real parts, and then its imaginary ones."""

    def __init__(self, y0: Any) -> None:
        self.size, self._is_complex = len(y0), kind_of(y0) == "c"

    def flat(self, y: Any) -> Any:
        return np.concatenate([y.real, y.imag]) if self._is_complex else y

    def doubled(self, tolerance: Any) -> Any:
        return np.tile(tolerance, 2) if self._is_complex and tolerance.ndim else tolerance

    def shown(self, y: Any) -> Any:
        return y[..., : self.size] + 1j * y[..., self.size :] if self._is_complex else y

    def slope(self, given: Any) -> Any:
        with at_user_line("solve_ivp"):
            slope = as_double(given)
            if slope.size != self.size and slope.ndim:
                raise ValueError(f"the function must give {self.size} slopes, got shape {slope.shape}")
            if kind_of(slope) == "c" and not self._is_complex:
                raise TypeError("the function gives complex slopes, so y0 must be complex too")
            return self.flat(np.broadcast_to(slope.ravel(), self.size))


def _event(function: Any, room: int) -> Event:
    terminal = getattr(function, "terminal", None) or 0
    if int(terminal) != terminal or terminal < 0:
        raise ValueError(f"an event's `terminal` must be a boolean or a positive integer, got {terminal!r}")
    return Event(float(getattr(function, "direction", 0)), int(terminal), int(terminal) or room)


def _are_in_order(times: Any, begin: Any, finish: Any) -> Any:
    gaps = np.diff(times, prepend=begin, append=finish)
    return np.all(gaps >= 0) | np.all(gaps <= 0)


def _tolerance(name: str, given: Any, layout: _Layout) -> Any:
    if np.shape(given) not in ((), (layout.size,)) or (not is_traced(given) and not np.all(np.asarray(given) >= 0)):
        raise ValueError(f"{name} must be one number or {layout.size}, and not negative; got {given!r}")
    return layout.doubled(fixed(as_real(given)))


@mirrors(scipy.integrate.solve_ivp, calls_back=True)
def solve_ivp(
    fun: Callable[..., Any],
    t_span: Either,
    y0: Traced,
    method: Any = "RK45",
    t_eval: Either = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Either = None,
    *,
    rtol: Either = 1e-3,
    atol: Either = 1e-6,
    first_step: Either = None,
    max_step: Either = np.inf,
    min_step: Unbuilt = 0,
    jac: Either = None,
    jac_sparsity: Any = None,
    lband: int | None = None,
    uband: int | None = None,
    max_steps: int = _MOST_STEPS,
    max_events: int = 16,
    max_kinks: int = 64,
) -> Result:
    """What describes the Jacobian is not needed, since the exact one is used."""
    functions = [] if events is None else [events] if callable(events) else list(events)
    with at_user_line("solve_ivp"):
        name, given = getattr(method, "__name__", method), () if args is None else args
        if name not in _METHODS:
            raise ValueError(f"method must be one of {', '.join(_METHODS)}, got {method!r}")
        if y0.ndim != 1 or y0.size == 0 or len(t_span) != 2:
            raise ValueError(f"expected a vector y0 and two times, got shape {y0.shape} and {len(t_span)} times")
        if not isinstance(given, Sequence):
            raise TypeError(f"args must be a tuple, as in args=(a,); got {type(args).__name__}")
        if any(x is not None and not is_traced(x) and not x > 0 for x in (first_step, max_step)):
            raise ValueError("first_step and max_step must be positive")
        if t_eval is not None and np.ndim(t_eval) != 1:
            raise ValueError(f"t_eval must be a vector, got shape {np.shape(t_eval)}")
        if t_eval is not None and not is_traced(t_eval, t_span) and not _are_in_order(t_eval, *t_span):
            raise ValueError(_MESSAGES[Outcome.BAD_TIMES])
        layout, (begin, finish) = _Layout(y0), (as_real(t).reshape(()) for t in t_span)
        relative, absolute = _tolerance("rtol", rtol, layout), _tolerance("atol", atol, layout)
        start, watched = layout.flat(as_double(y0)), [_event(function, max_events) for function in functions]

    def evaluated(t: Any, flat: Any) -> list[Any]:
        def called(function: Callable[..., Any], shape: Any = -1) -> Any:
            return function(t[()], layout.shown(flat).reshape(shape).copy(), *given)

        slope = layout.slope(called(fun, (-1, 1) if vectorized else -1))
        return [slope, *(as_real(called(function)).reshape(()) for function in functions)]

    limits = np.maximum(relative, _LEAST_RTOL), absolute, fixed(as_real(max_step)), max_steps
    stepper = Stepper(Dynamics(evaluated, begin, start, max_kinks), _METHODS[name], watched, begin, finish, *limits)
    first = stepper.first_state(start, None if first_step is None else as_real(first_step))
    last, times, states = _at_ends(stepper, first) if t_eval is None else _sampled(stepper, first, as_real(t_eval))
    success, trials, flaws = last.outcome >= 0, last.trials, last.flaws
    is_trusted = success & (flaws.unspoiled > 0)
    met = np.where(flaws.unspoiled == 0, int(Outcome.MET_JUMP), int(Outcome.MET_KINK))
    outcome = np.where(success & np.isfinite(flaws.unspoiled), met, last.outcome)
    sources = [start, begin, finish, *map(stepper.dynamics.handle, stepper.dynamics.parameters)]

    def result(x: Any, times: Any = t_eval) -> Any:
        order = np.minimum(flaws.trusted, stepper.curves.highest_order(times))
        return as_traced(trusted_to(trusted_if(x, is_trusted, sources), order))

    def dense(t: Any) -> Any:
        return layout.shown(result(_at_any_times(stepper, first, as_real(t)), t)).T

    return Result(
        _MESSAGES,
        t=result(times),
        y=layout.shown(result(states)).T,
        sol=dense if dense_output else None,
        t_events=None if events is None else [result(record.times) for record in last.records],
        y_events=None if events is None else [layout.shown(result(record.states)) for record in last.records],
        nfev=trials * stepper.method.evaluations,
        njev=trials * (name not in EXPLICIT),
        nlu=trials * (name not in EXPLICIT),
        status=np.maximum(last.outcome, -1),
        success=success,
        outcome=outcome,
    )


def _at_ends(stepper: Stepper, first: State) -> tuple[State, Any, Any]:
    last = stepper.advanced(first)
    t, y = stepper.curves.at_end(last)
    return last, np.stack([first.start.t, t]), np.stack([first.start.y, y])


def _sampled(stepper: Stepper, first: State, times: Any) -> tuple[State, Any, Any]:
    """The state at a time that the solve does not reach is NaN."""

    def sample(state: State, t: Any) -> tuple[State, Any]:
        state = stepper.advanced(state, t)
        y = stepper.curves.at_time(state, t, may_move=may_move)
        return state, y * np.where(stepper.covers(state, t), 1.0, np.nan)

    may_move = stepper.curves.may_move(times)
    is_valid = _are_in_order(times, stepper.begin, stepper.finish)
    first = first._replace(outcome=np.where(is_valid, first.outcome, int(Outcome.BAD_TIMES)))
    last, states = scan(sample, first, np.append(times, stepper.finish))
    return last, times, states[:-1]


def _at_any_times(stepper: Stepper, first: State, t: Any) -> Any:
    """The number of steps is not known, so they are not kept but taken again. Outside the span the state is NaN."""
    with at_user_line("sol"):
        if t.ndim > 1:
            raise ValueError(f"expected a time or a vector of times, got shape {t.shape}")
    times = t.reshape(-1)
    is_inside = (stepper.direction * (times - stepper.begin) >= 0) & (stepper.direction * (stepper.finish - times) >= 0)
    times = np.where(is_inside, times, stepper.begin)
    order = np.argsort(stepper.direction * times)
    states = _sampled(stepper, first, times[order])[2][np.argsort(order)] * nan_unless(is_inside)[:, None]
    return states if t.ndim else states[0]


@mirrors(scipy.integrate.odeint, calls_back=True)
def odeint(
    func: Callable[..., Any],
    y0: Traced,
    t: Either,
    args: Either = (),
    Dfun: Any = None,
    col_deriv: int = 0,
    full_output: Unbuilt = 0,
    ml: int | None = None,
    mu: int | None = None,
    rtol: Either = None,
    atol: Either = None,
    tcrit: Unbuilt = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: Unbuilt = 0.0,
    ixpr: Unbuilt = 0,
    mxstep: int = 0,
    mxhnil: Unbuilt = 0,
    mxordn: Unbuilt = 12,
    mxords: Unbuilt = 5,
    printmessg: Unbuilt = 0,
    tfirst: bool = False,
) -> Any:
    """After a failure, the rows that it did not reach are NaN."""
    solution = solve_ivp(
        func if tfirst else lambda t, y, *args: func(y, t, *args),
        (t[0], t[-1]),
        np.atleast_1d(y0),
        "LSODA",
        t,
        args=args,
        rtol=_ODEINT_TOLERANCE if rtol is None else rtol,
        atol=_ODEINT_TOLERANCE if atol is None else atol,
        first_step=abs(h0) or None,
        max_step=hmax or np.inf,
        max_steps=mxstep * len(t) or _MOST_STEPS,
    )
    return solution.y.T
