"""Running IPOPT, through ipyopt."""

from __future__ import annotations

import contextlib
import difflib
import functools
import numbers
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from staticad.interop._nlp.functions import Instance
from staticad.ir import Array

SUCCESSES = (0, 1, 6)
_MESSAGES = {
    0: "Optimal solution found.",
    1: "Solved to the acceptable level, but not to tol.",
    2: "The problem seems infeasible: no point nearby violates the constraints less.",
    3: "The search direction became too small.",
    4: "The iterates diverge: the problem may be unbounded.",
    6: "A feasible point was found, for as many equations as unknowns.",
    -1: "The maximum number of iterations was reached; raise max_iter.",
    -2: "Restoring feasibility failed: the problem may be infeasible, degenerate or not smooth.",
    -3: "No step could be computed.",
    -4: "The maximum CPU time was reached; raise max_cpu_time.",
    -10: "There are more equations than free unknowns.",
    -11: "The problem's definition is invalid.",
    -13: "The objective, the constraints or one of their derivatives is NaN or infinite.",
}
_INVALID_OPTION = -12
_RESUMABLE = (*SUCCESSES, -1, -4)  # After any other end, the multipliers mean nothing.

_DEFAULTS = {
    "print_level": 0,
    "sb": "yes",
    "check_derivatives_for_naninf": "yes",
    # IPOPT doubles this when it has to. Its own 1000 has each factorization ask the system for new pages.
    "mumps_mem_percent": 20,
}
# By default IPOPT would move a warm start well away from its bounds, and so lose most of it.
_PUSHES = ("bound_push", "bound_frac", "slack_bound_push", "slack_bound_frac", "mult_bound_push")
_WARM = {"warm_start_init_point": "yes", **{f"warm_start_{name}": 1e-9 for name in _PUSHES}}
_SIGNALS: list[int] = sorted(signal.valid_signals())


class Iterate(NamedTuple):
    """`lower` and `upper` are the multipliers of the bounds. Without a `barrier`, only `x` counts as a start."""

    x: Array
    multipliers: Array
    lower: Array
    upper: Array
    barrier: float | None


def message(status: int) -> str:
    return _MESSAGES.get(status, f"IPOPT failed with status {status}; print_level=5 shows why.")


def _ipyopt() -> Any:
    try:
        import ipyopt
    except ImportError as error:
        raise ImportError(
            'solve needs IPOPT: pip install "staticad[ipopt]". That is for x86-64 Linux; elsewhere install cyipopt,'
            " and give it this object as its problem_obj"
        ) from error
    return ipyopt


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, each in the type in which IPOPT takes it."""
    return {name: _accepted(name, value) for name, value in options.items()}


def _accepted(name: str, value: Any) -> Any:
    for spelling in _spellings(value):
        with contextlib.suppress(ValueError):
            _silent_problem().set(**{name: spelling})
            return spelling
    known = {option["name"]: option["description_short"] for option in _ipyopt().get_ipopt_options()}
    if name in known:
        raise ValueError(f"IPOPT does not take {value!r} for {name}, which it describes as: {known[name]}")
    close = difflib.get_close_matches(name, known, 1)
    raise TypeError(f"IPOPT has no option {name!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def _spellings(value: Any) -> list[Any]:
    if isinstance(value, bool | np.bool_):
        return ["yes" if value else "no"]
    if isinstance(value, numbers.Real) and not np.isnan(number := float(value)):
        return [number, int(number)] if number.is_integer() and abs(number) < 2**31 else [number]
    return [value] if isinstance(value, str) else []


@functools.cache
def _silent_problem() -> Any:
    """To try options on. IPOPT prints its complaints about them, until a solve has made `print_level` count."""
    fixed, none = np.zeros(1), np.zeros(0)
    callbacks = [lambda *_: 0.0] * 5
    problem = _ipyopt().Problem(1, fixed, fixed, 0, none, none, ([], []), ([], []), *callbacks, ipopt_options=_DEFAULTS)
    problem.solve(fixed)
    return problem


class _Callbacks:
    """No exception may pass through IPOPT. The first is kept in `error`, and stops the solve."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.error: BaseException | None = None
        self.iterations, self.barrier = 0, 0.0

    def objective(self, x: Array) -> float:
        found = self._guarded(self._instance.at, x)
        return np.nan if found is None else float(found.objective)

    def vector(self, field: str, x: Array, out: Array) -> None:
        found = self._guarded(self._instance.at, x)
        out[:] = np.nan if found is None else getattr(found, field)

    def hessian(self, x: Array, multipliers: Array, factor: float, out: Array) -> None:
        found = self._guarded(self._instance.hessian, x, multipliers, factor)
        out[:] = 0 if found is None else found

    def iterated(self, mode: int, count: int, cost: float, primal: float, dual: float, barrier: float, *_: Any) -> bool:
        self.iterations, self.barrier = count, barrier
        return self.error is None

    def _guarded(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self.error is None:
            try:
                return function(*arguments)
            except BaseException as error:
                self.error = error
        return None

    @contextlib.contextmanager
    def guarding_signals(self) -> Iterator[None]:
        """A handler, as for Ctrl-C, would raise on the way into a callback, before any `try` in it."""
        is_main = threading.current_thread() is threading.main_thread()
        handlers = {number: own for number in _SIGNALS if is_main and callable(own := signal.getsignal(number))}

        def guarded(number: int, frame: Any) -> None:
            try:
                handlers[number](number, frame)
            except BaseException as error:
                self.error = self.error or error

        try:
            for number in handlers:
                signal.signal(number, guarded)
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is guarded:
                    signal.signal(number, handler)


def solve(
    instance: Instance,
    start: Iterate,
    bounds: tuple[Array, Array],
    constraint_bounds: tuple[Array, Array],
    options: Mapping[str, Any],
) -> tuple[Iterate, int, int]:
    """The last iterate, in the arrays of `start`; IPOPT's status; and the number of iterations."""
    ipyopt, functions, callbacks = _ipyopt(), instance.functions, _Callbacks(instance)
    is_exact = options.get("hessian_approximation") != "limited-memory"
    warm = {} if start.barrier is None else {**_WARM, "mu_init": start.barrier}
    problem = ipyopt.Problem(
        len(start.x),
        *bounds,
        len(start.multipliers),
        *constraint_bounds,
        tuple(side.tolist() for side in functions.first_order.structure),
        tuple(side.tolist() for side in functions.second_order.structure) if is_exact else ([], []),
        callbacks.objective,
        *(functools.partial(callbacks.vector, field) for field in ("gradient", "constraints", "jacobian")),
        callbacks.hessian if is_exact else None,
        callbacks.iterated,
        ipopt_options={**_DEFAULTS, **warm, **options},
    )
    with callbacks.guarding_signals():
        *_, status = problem.solve(start.x, mult_g=start.multipliers, mult_x_L=start.lower, mult_x_U=start.upper)
    if callbacks.error is not None:
        raise callbacks.error
    if status == _INVALID_OPTION:
        raise ValueError(f"this build of IPOPT cannot run with {dict(options)}; its only linear solver is MUMPS")
    barrier = callbacks.barrier if status in _RESUMABLE and callbacks.barrier > 0 else None
    return start._replace(barrier=barrier), status, callbacks.iterations
