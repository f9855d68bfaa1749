"""Systems of equations: `root`, `fsolve` and `fixed_point`."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from staticad.frontend.lines import at_user_line
from staticad.numpy._mirror import Either, Traced, Unbuilt, mirrors
from staticad.scipy._jacobians import sparse_pattern
from staticad.scipy._results import Result
from staticad.scipy._solving import nan_unless
from staticad.scipy.optimize._dogleg import dense_newton, dogleg, sparse_newton
from staticad.scipy.optimize._fits import least_squares
from staticad.scipy.optimize._searching import (
    LARGEST_DENSE,
    MESSAGES,
    Function,
    Outcome,
    UserFunction,
    as_args,
    first_of,
    method_among,
    options_among,
    searched,
    shaped_like,
    start_of,
    status_of,
)
from staticad.scipy.optimize._solutions import as_root, dense_inverse, inverse_by_gmres, sparse_inverse

_METHODS = (
    *("hybr", "lm", "broyden1", "broyden2", "anderson", "linearmixing", "diagbroyden", "excitingmixing"),
    *("krylov", "df-sane"),
)
_STATUSES = {Outcome.TOO_MANY_STEPS: 2, Outcome.STALLED: 5, Outcome.NOT_FINITE: 4}
_XTOL = 1.49012e-8


def _root(what: str, function: Function, start: Any, xtol: Any, most_trials: Any) -> Result:
    residual = UserFunction(what, function, start, shaped_like(start))
    pattern = sparse_pattern(residual, start) if len(start) > LARGEST_DENSE else None
    newton = dense_newton if pattern is None else functools.partial(sparse_newton, pattern)
    inverted = dense_inverse if pattern is None else sparse_inverse
    last = dogleg(lambda x: newton(residual, x), start, xtol, most_trials)
    x = as_root(residual, start, last.best.x, last.outcome > 0, inverted)
    return Result(
        MESSAGES,
        x=x,
        fun=residual(x),
        nit=last.trials - 1,
        nfev=last.trials,
        njev=last.trials,
        status=status_of(last.outcome, _STATUSES, 1),
        success=last.outcome > 0,
        outcome=last.outcome,
    )


def _most_trials(asked: Any, size: int) -> Any:
    return asked or 200 * (min(size, 9) + 1)


@mirrors(scipy.optimize.root, calls_back=True)
def root(
    fun: Function,
    x0: Traced,
    args: Either = (),
    method: str = "hybr",
    jac: Any = None,
    tol: Either = None,
    callback: Unbuilt = None,
    options: Any = None,
) -> Result:
    """One method serves all the names but "lm", which minimizes the squares of any number of equations."""
    with at_user_line("root"):
        name, start = method_among(method, _METHODS), start_of(x0).ravel()
        given = options_among(options, ("xtol", "maxfev", "maxiter", *(["ftol"] if name == "lm" else [])))
    shape = start.shape if name in ("hybr", "lm") else x0.shape
    xtol = given.get("xtol", _XTOL if tol is None else tol)
    most_trials = _most_trials(given.get("maxfev", given.get("maxiter")), len(start))

    def function(x: Any) -> Any:
        value = fun(x.reshape(shape), *as_args(args))
        return value[0] if jac is True else value

    if name == "lm":
        fit = least_squares(
            function, start, method="lm", xtol=xtol, ftol=given.get("ftol", _XTOL), max_nfev=most_trials
        )
        return Result(MESSAGES, **{k: fit[k] for k in ("x", "fun", "nfev", "njev", "status", "success", "outcome")})
    found = _root("root", function, start, xtol, most_trials)
    found.update(x=found.x.reshape(shape))
    return found


@mirrors(scipy.optimize.fsolve, calls_back=True)
def fsolve(
    func: Function,
    x0: Traced,
    args: Either = (),
    fprime: Any = None,
    full_output: Unbuilt = 0,
    col_deriv: int = 0,
    xtol: Either = _XTOL,
    maxfev: int = 0,
    band: Any = None,
    epsfcn: Any = None,
    factor: Unbuilt = 100,
    diag: Unbuilt = None,
) -> Any:
    """Where SciPy warns that it found no root, the result is NaN."""
    with at_user_line("fsolve"):
        start = start_of(x0).ravel()
    found = _root("fsolve", lambda x: func(x, *as_args(args)), start, xtol, _most_trials(maxfev, len(start)))
    return found.x * nan_unless(found.success)


class _Iterate(NamedTuple):
    x: Any
    steps: Any
    outcome: Any


@mirrors(scipy.optimize.fixed_point, calls_back=True)
def fixed_point(
    func: Function, x0: Traced, args: Either = (), xtol: Either = 1e-8, maxiter: Either = 500, method: str = "del2"
) -> Any:
    """SciPy's two iterations. Where it raises since they do not converge, the result is NaN."""
    with at_user_line("fixed_point"):
        is_plain, start = method_among(method, ("del2", "iteration")) == "iteration", start_of(x0).ravel()
    mapped = UserFunction("fixed_point", lambda x: func(x.reshape(x0.shape)[()], *args), start, shaped_like(start))

    def advanced(state: _Iterate) -> _Iterate:
        x, new = state.x, mapped(state.x)
        if not is_plain:  # Aitken's extrapolation, of each element by itself.
            second = mapped(new)
            bend = second - 2 * new + x
            new = np.where(bend == 0, second, x - (new - x) ** 2 / bend)
        outcome = first_of(
            (~np.isfinite(new).all(), Outcome.NOT_FINITE),
            ((abs(new - x) < xtol * np.where(x == 0, 1.0, abs(x))).all(), Outcome.SMALL_STEP),
            (state.steps + 1 >= maxiter, Outcome.TOO_MANY_STEPS),
        )
        return _Iterate(new, state.steps + 1, outcome)

    last = searched(advanced, _Iterate(start, np.int64(0), first_of()))
    inverted = dense_inverse if len(start) <= LARGEST_DENSE else inverse_by_gmres
    x = as_root(mapped, start, last.x, last.outcome > 0, inverted, lambda x: x - mapped(x))
    return (x * nan_unless(last.outcome > 0)).reshape(x0.shape)
