"""`least_squares`, and `curve_fit` over it."""

from __future__ import annotations

import functools
import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse

from staticad import func
from staticad.frontend.lines import at_user_line
from staticad.frontend.protocols import is_sparse
from staticad.numpy._known import unwrapped
from staticad.numpy._mirror import Either, Traced, Unbuilt, as_traced, is_traced, mirrors
from staticad.scipy._jacobians import sparse_pattern
from staticad.scipy._operands import as_real
from staticad.scipy._results import Result
from staticad.scipy._solving import fixed, nan_unless
from staticad.scipy.linalg._systems import solve_triangular
from staticad.scipy.optimize._quadratics import Factor, Model
from staticad.scipy.optimize._searching import (
    EPS,
    LARGEST_DENSE,
    MESSAGES,
    TINY,
    Box,
    Function,
    Outcome,
    UserFunction,
    free_gradient,
    largest,
    method_among,
    start_of,
    status_of,
)
from staticad.scipy.optimize._solutions import as_minimum, dense_inverse, held_at_bounds, inverse_by_cg
from staticad.scipy.optimize._sparse_steps import SparseFactor
from staticad.scipy.optimize._trust_region import Limits, TrustRegion
from staticad.scipy.sparse.linalg import LinearOperator

_LOSSES: dict[str, Function | None] = {
    "linear": None,
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
_STATUSES = {Outcome.TOO_MANY_STEPS: 0, Outcome.NOT_FINITE: -1}
_MOST_FORWARD = 4  # Unknowns. Forward mode then gives the gradient as quickly, and through loops with much less code.
_MOST_ITERATIONS = 5000  # Of a derivative's solve. Where a direction is free, it never converges.


@dataclass
class _Fit:
    """The `loss` is of each squared residual, in units of the `scale`."""

    residuals: Function
    form: Factor
    loss: Function | None
    scale: Any

    def _costs(self, residuals: Any) -> Any:
        if self.loss is None:
            return residuals**2 / 2
        return self.scale**2 / 2 * self.loss((residuals / self.scale) ** 2)

    def linearized(self, x: Any) -> tuple[Any, Model]:
        """The residuals, and a model whose matrix is their Jacobian, weighted by the curvature of the loss."""
        jacobian, residuals = self.form.linearized(self.residuals, x)
        cost = np.sum(self._costs(residuals))
        if self.loss is None:
            return residuals, Model(x, cost, residuals @ self.form.operand(jacobian), jacobian)
        slopes, curvatures = func.jvp(func.vector_grad(self._costs), [residuals], [np.ones(len(residuals))])
        weighted = self.form.weighted(jacobian, np.sqrt(np.maximum(curvatures, EPS)))
        return residuals, Model(x, cost, slopes @ self.form.operand(jacobian), weighted)

    def gradient(self, x: Any) -> Any:
        if len(x) <= _MOST_FORWARD:
            return self.linearized(x)[1].gradient
        return func.grad(lambda x: np.sum(self._costs(self.residuals(x))))(x)

    def inverter(self, best: Model, held: Any) -> Function:
        """For the Hessian of the cost. That of a sparse fit is never formed, and the model's preconditions it."""
        if not isinstance(self.form, SparseFactor):
            return dense_inverse
        near = LinearOperator((len(held),) * 2, self.form.preconditioner(best.matrix, held == 0), dtype=np.float64)
        return functools.partial(inverse_by_cg, M=near, maxiter=min(10 * len(held), _MOST_ITERATIONS))


def _given_pattern(sparsity: Any, shape: tuple[int, int]) -> Any:
    if is_traced(sparsity):
        raise TypeError("jac_sparsity must be known when the function is traced; close over it, or leave it out")
    marks = sparsity if is_sparse(sparsity) else np.atleast_2d(unwrapped(sparsity))
    if marks.shape != shape:
        raise ValueError(f"jac_sparsity must have the Jacobian's shape, {shape}; got {marks.shape}")
    pattern = scipy.sparse.csr_array(marks != 0)
    pattern.sum_duplicates()
    return pattern


def _form(residuals: Function, start: Any, tr_solver: str | None, sparsity: Any) -> Factor:
    shape, pattern = (len(residuals(start)), len(start)), None
    with at_user_line("least_squares"):
        if tr_solver not in (None, "exact", "lsmr"):
            raise ValueError(f"tr_solver must be None, 'exact' or 'lsmr', got {tr_solver!r}")
        if sparsity is not None and tr_solver == "exact":
            raise ValueError("tr_solver='exact' is for a dense Jacobian; leave out either that or jac_sparsity")
        if sparsity is not None:
            return SparseFactor(_given_pattern(sparsity, shape), is_proven=False)
    if tr_solver == "lsmr":
        pattern = sparse_pattern(residuals, start, most_share=1)
    elif tr_solver is None and len(start) > LARGEST_DENSE:
        pattern = sparse_pattern(residuals, start)
    return Factor(shape) if pattern is None else SparseFactor(pattern, is_proven=True)


def _vector(y: Any) -> Any:
    if y.ndim > 1 or not isinstance(y.size, int) or y.size == 0:
        raise ValueError(f"the function must give a vector of residuals of a fixed length, got shape {y.shape}")
    return y.ravel()


def _weights(x_scale: Any, size: int) -> Any:
    if isinstance(x_scale, str) and x_scale == "jac":
        return None
    is_wrong = isinstance(x_scale, str) or np.shape(x_scale) not in ((), (size,))
    if is_wrong or (not is_traced(x_scale) and not np.all(np.asarray(x_scale) > 0)):
        raise ValueError(f"x_scale must be 'jac', or one positive number or {size}; got {x_scale!r}")
    return 1 / as_real(x_scale)


@mirrors(scipy.optimize.least_squares, calls_back=True)
def least_squares(
    fun: Function,
    x0: Either,
    jac: Any = "2-point",
    bounds: Either = (-np.inf, np.inf),
    method: str = "trf",
    ftol: Either = 1e-8,
    xtol: Either = 1e-8,
    gtol: Either = 1e-8,
    x_scale: Either = None,
    loss: Any = "linear",
    f_scale: Either = 1.0,
    diff_step: Any = None,
    tr_solver: Any = None,
    tr_options: Unbuilt = None,
    jac_sparsity: Any = None,
    max_nfev: Either = None,
    verbose: Unbuilt = 0,
    args: Either = (),
    kwargs: Either = None,
    callback: Unbuilt = None,
    workers: Unbuilt = None,
) -> Result:
    """The exact Jacobian is used, and so `jac` and `diff_step` are not. A large one is sparse where it can be."""
    with at_user_line("least_squares"):
        name = method_among(method, ("trf", "dogbox", "lm"))
        if (start := start_of(x0)).ndim > 1:
            raise ValueError(f"x0 must be a vector, got shape {start.shape}")
        if not callable(loss) and loss not in _LOSSES:
            raise ValueError(f"loss must be a function or one of {', '.join(_LOSSES)}, got {loss!r}")
        start, box = start.ravel(), Box.of(bounds, start.size)
        weights = _weights(("jac" if name == "lm" else 1.0) if x_scale is None else x_scale, len(start))
    residuals = UserFunction("least_squares", lambda x: fun(x, *args, **(kwargs or {})), start, _vector)
    form = _form(residuals, start, tr_solver, jac_sparsity)
    fit = _Fit(residuals, form, (lambda z: loss(z)[0]) if callable(loss) else _LOSSES[loss], as_real(f_scale))
    ftol, xtol, gtol = [0.0 if x is None else x for x in (ftol, xtol, gtol)]
    limits = Limits(ftol, xtol, gtol, 200 * (len(start) + 1) if max_nfev is None else max_nfev)
    region = TrustRegion(lambda x: fit.linearized(x)[1], form, box, limits, weights)
    last = region.search(start if box is None else box.inside(start))
    # As in SciPy, a fit that no step beyond the tolerance can improve has converged.
    outcome = np.where(last.outcome == Outcome.STALLED, int(Outcome.SMALL_STEP), last.outcome)
    is_flat = (outcome == Outcome.TOO_MANY_STEPS) & (region.slope(last.best) < gtol)
    outcome = np.where(is_flat, int(Outcome.SMALL_GRADIENT), outcome)
    held = held_at_bounds(box, last.best.x, last.best.gradient)
    x = as_minimum(residuals, fit.gradient, start, last.best, outcome > 0, fit.inverter(last.best, held), box)
    misfits, model = fit.linearized(x)
    return Result(
        MESSAGES,
        x=x,
        cost=model.cost,
        fun=misfits,
        jac=form.operand(model.matrix),
        grad=model.gradient,
        optimality=largest(free_gradient(box, x, model.gradient)),
        active_mask=held,
        nfev=last.trials,
        njev=last.trials,
        status=status_of(outcome, _STATUSES, outcome),
        success=outcome > 0,
        outcome=outcome,
    )


def _first_guess(f: Function, bounds: Any) -> Any:
    """Ones, or where there are bounds, a point within them."""
    parameters = inspect.signature(f).parameters.values()
    count = sum(p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in parameters) - 1
    if count < 1:
        raise ValueError("the signature of the function does not tell how many parameters it has; give p0")
    if (box := Box.of(bounds, count)) is None:
        return np.ones(count)
    has_lower, has_upper = np.isfinite(box.lower), np.isfinite(box.upper)
    inside = [(box.lower + box.upper) / 2, box.lower + 1, box.upper - 1]
    return np.select([has_lower & has_upper, has_lower, has_upper], inside, 1.0)


def _whitening(sigma: Any, count: int) -> Function:
    if sigma is None:
        return lambda misfits: misfits
    if sigma.size == 1 or sigma.shape == (count,):
        return lambda misfits: misfits / sigma.ravel()
    if sigma.shape != (count, count):
        raise ValueError(f"sigma must be one number, {count} of them, or a covariance matrix; got shape {sigma.shape}")
    factor = np.linalg.cholesky(sigma)
    return lambda misfits: solve_triangular(factor, misfits, lower=True)


@mirrors(scipy.optimize.curve_fit, calls_back=True)
def curve_fit(
    f: Function,
    xdata: Either,
    ydata: Traced,
    p0: Either = None,
    sigma: Traced = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Either = (-np.inf, np.inf),
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: Unbuilt = False,
    nan_policy: Unbuilt = None,
    **kwargs: Any,
) -> tuple[Any, Any]:
    """Where SciPy raises since the fit failed, both results are NaN."""
    with at_user_line("curve_fit"):
        start, whitened = _first_guess(f, bounds) if p0 is None else p0, _whitening(sigma, ydata.size)
        inputs = as_real(xdata) if isinstance(xdata, list | tuple | np.ndarray) else xdata
        usual = "lm" if Box.of(bounds, np.size(start)) is None else "trf"
        if "args" in kwargs:
            raise ValueError("args is not an option; let the function close over them")
    options = {"max_nfev": kwargs.pop("maxfev", None), **kwargs}
    fit = least_squares(
        lambda p: whitened(f(inputs, *p) - ydata), start, bounds=bounds, method=method or usual, **options
    )
    jacobian, trust = as_traced(fit.jac.toarray() if is_sparse(fit.jac) else fit.jac), nan_unless(fit.success)
    units = fixed(np.maximum(abs(jacobian).max(axis=0), TINY**0.5))  # Else a short column would count as zero.
    spare = jacobian.shape[0] - jacobian.shape[1]
    spread = np.linalg.pinv(jacobian / units, EPS * max(jacobian.shape)) / units[:, None]
    covariance = spread @ spread.T
    if not absolute_sigma:
        covariance = covariance * (2 * fit.cost / spare) if spare > 0 else covariance + np.inf
    return fit.x * trust, covariance * trust
