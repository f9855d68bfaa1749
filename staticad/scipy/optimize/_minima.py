"""`minimize` and `minimize_scalar`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.optimize

from staticad import func
from staticad.frontend.lines import at_user_line
from staticad.numpy._mirror import Either, Traced, Unbuilt, mirrors
from staticad.scipy._operands import as_real
from staticad.scipy._results import Result
from staticad.scipy.optimize._lbfgs import lbfgs
from staticad.scipy.optimize._quadratics import Hessian, Model
from staticad.scipy.optimize._searching import (
    EPS,
    LARGEST_DENSE,
    MESSAGES,
    Box,
    Function,
    Outcome,
    UserFunction,
    as_args,
    free_gradient,
    largest,
    method_among,
    options_among,
    start_of,
    status_of,
)
from staticad.scipy.optimize._solutions import as_minimum, dense_inverse, inverse_by_cg
from staticad.scipy.optimize._trust_region import Limits, TrustRegion

_METHODS = (
    *("BFGS", "L-BFGS-B", "CG", "Newton-CG", "TNC", "SLSQP", "Nelder-Mead", "Powell", "COBYLA", "COBYQA"),
    *("dogleg", "trust-ncg", "trust-krylov", "trust-exact", "trust-constr"),
)
_OPTIONS = ("gtol", "ftol", "xtol", "maxiter", "maxcor")
_STATUSES = {Outcome.TOO_MANY_STEPS: 1, Outcome.STALLED: 2, Outcome.NOT_FINITE: 3}
_GOOD_ENOUGH = 1e-5  # SciPy's tolerance for the gradient, by which a search that can go no further is judged.
_GOLDEN = (3 - 5**0.5) / 2


def _box(bounds: Any, size: int) -> Box | None:
    if bounds is None:
        return None
    if isinstance(bounds, scipy.optimize.Bounds):
        return Box.of(bounds, size)
    if hasattr(bounds, "shape") and bounds.shape == (size, 2) and bounds.dtype != object:
        return Box.of((bounds[:, 0], bounds[:, 1]), size)
    if len(bounds) not in (1, size) or any(len(pair) != 2 for pair in bounds):
        raise ValueError(f"bounds must have a pair (low, high) for each of {size} variables")
    lower = [-np.inf if low is None else low for low, _ in bounds]
    return Box.of((lower, [np.inf if high is None else high for _, high in bounds]), size)


def _scalar(y: Any) -> Any:
    if y.size != 1:
        raise ValueError(f"the function must give one number, got shape {y.shape}")
    return y.reshape(())


def _search(cost: Function, start: Any, box: Box | None, options: Mapping[str, Any]) -> tuple[Any, Any]:
    """The last state, and the number of steps. Unless told otherwise, it goes on for as long as rounding lets it."""

    def limits(**defaults: Any) -> Limits:
        return Limits(*(options.get(name, defaults[name]) for name in ("ftol", "xtol", "gtol", "maxiter")))

    def modelled(x: Any) -> Model:
        def gradient_twice(x: Any) -> Any:
            value, gradient = func.value_and_grad(cost)(x)
            return gradient, (value, gradient)

        hessian, (value, gradient) = func.jacfwd(gradient_twice, has_aux=True)(x)
        return Model(x, value, gradient, hessian)

    if len(start) > LARGEST_DENSE:
        state = lbfgs(cost, start, box, limits(ftol=0, xtol=0, gtol=1e-9, maxiter=15_000), options.get("maxcor", 10))
        return state, state.steps
    ftol, xtol, gtol, steps = limits(ftol=4 * EPS, xtol=1e-10, gtol=0, maxiter=200 * max(len(start), 5))
    last = TrustRegion(modelled, Hessian(len(start)), box, Limits(ftol, xtol, gtol, steps + 1)).search(start)
    return last, last.trials - 1


def _minimum(cost: UserFunction, start: Any, box: Box | None, options: Mapping[str, Any]) -> Result:
    last, steps = _search(cost, start, box, options)
    best, is_dense = last.best, len(start) <= LARGEST_DENSE
    slope = largest(free_gradient(box, best.x, best.gradient))
    is_flat = slope <= _GOOD_ENOUGH * np.where(last.outcome == Outcome.STALLED, np.maximum(abs(best.cost), 1.0), 1.0)
    outcome = np.where(is_flat & np.isfinite(best.cost) & (last.outcome < 0), int(Outcome.SMALL_GRADIENT), last.outcome)
    inverted = dense_inverse if is_dense else inverse_by_cg
    x = as_minimum(cost, func.grad(cost), start, best, outcome > 0, inverted, box)
    value, gradient = func.value_and_grad(cost)(x)
    hessian = func.hessian(cost)(x) if is_dense else None
    return Result(
        MESSAGES,
        x=x,
        fun=value,
        jac=gradient,
        hess=hessian,
        hess_inv=None if hessian is None else np.linalg.inv(hessian),
        nit=steps,
        nfev=last.trials,
        njev=last.trials,
        status=status_of(outcome, _STATUSES, 0),
        success=outcome > 0,
        outcome=outcome,
    )


@mirrors(scipy.optimize.minimize, calls_back=True)
def minimize(
    fun: Function,
    x0: Traced,
    args: Either = (),
    method: Any = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Either = None,
    constraints: Either = (),
    tol: Either = None,
    callback: Unbuilt = None,
    options: Either = None,
) -> Result:
    """The number of variables chooses the method, and the derivatives that it uses are the exact ones."""
    with at_user_line("minimize"):
        method_among(method or "BFGS", _METHODS)
        if constraints:
            raise TypeError("the option constraints is not built for traced values; use bounds, or interop.nlp")
        if x0.ndim > 1:
            raise ValueError(f"x0 must be a vector, got shape {x0.shape}")
        start = start_of(x0).ravel()
        box, given = _box(bounds, len(start)), options_among({"gtol": tol, **(options or {})}, _OPTIONS)

    def value(x: Any) -> Any:
        return fun(x, *as_args(args))[0] if jac is True else fun(x, *as_args(args))

    return _minimum(UserFunction("minimize", value, start, _scalar), start, box, given)


@mirrors(scipy.optimize.minimize_scalar, calls_back=True)
def minimize_scalar(
    fun: Function,
    bracket: Either = None,
    bounds: Either = None,
    args: Either = (),
    method: Any = None,
    tol: Either = None,
    options: Either = None,
) -> Result:
    """`minimize`, from the first point that SciPy tries. A bracket of three points bounds the search."""
    with at_user_line("minimize_scalar"):
        name = method_among(method or ("brent" if bounds is None else "bounded"), ("brent", "golden", "bounded"))
        if (name == "bounded") != (bounds is not None):
            raise ValueError("the method 'bounded' needs bounds, and no other takes them")
        given = options_among({"xtol": tol, **(options or {})}, ("xtol", "maxiter"))
        points, box = as_real((0, 1) if bracket is None else bracket), None
        if points.shape not in ((2,), (3,)):
            raise ValueError(f"a bracket has two or three points, got shape {points.shape}")
        start = points[1:2] if len(points) == 3 else points[:1]
        if bounds is not None:
            if (box := Box.of(bounds, 1)) is None:
                raise ValueError("the bounds must be finite")
            start = box.lower + _GOLDEN * (box.upper - box.lower)
        elif len(points) == 3:
            box = Box.of((points.min(), points.max()), 1)
    cost = UserFunction("minimize_scalar", lambda x: fun(x[0], *as_args(args)), start, _scalar)
    found = _minimum(cost, start, box, given)
    kept = ("fun", "nit", "nfev", "status", "success", "outcome")
    return Result(MESSAGES, x=found.x[0], **{name: found[name] for name in kept})
