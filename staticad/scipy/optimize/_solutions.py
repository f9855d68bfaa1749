"""Giving the point that a search found the derivatives of the solution, or NaN where that has none."""

from __future__ import annotations

import importlib
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.func._implicit import implicit
from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import fixed, nan_unless, trusted_if
from staticad.scipy.optimize._searching import EPS, TINY, Box, Function, largest

_WORST_ROUNDING = 1e-3  # The relative error that rounding may cause in a linear solve.
_MOST_DRIFT = 0.25  # Of the Jacobian, within a Newton step. It is at least a half near a multiple root.
_NUDGE = 2 * EPS**0.5  # Rounding hides a double root within this relative distance.
_NEGLIGIBLE_STEP = 1e-6
_KRYLOV_RTOL, _RESTART = 1e-11, 50


class Inverse(NamedTuple):
    """Of the residual's Jacobian at the solution. It `is_sound` unless that is singular to rounding."""

    solve: Function
    solve_adjoint: Function
    is_sound: Any = True
    is_diagonal: bool = False


def _any_vector(like: Any) -> Any:
    return 1 + np.sin(as_traced(np.arange(like.size)).reshape(like.shape) ** 2 * 2.4) / 2


def dense_inverse(residual: Function, x: Any) -> Inverse:
    """The sum is the condition number of the determinant, which the units of equations and unknowns do not change."""
    jacobian = fixed(func.jacfwd(residual)(x))
    inverse = np.linalg.inv(jacobian)
    is_sound = EPS * np.sum(abs(inverse * jacobian.T)) < _WORST_ROUNDING
    return Inverse(lambda r: inverse @ r, lambda r: r @ inverse, is_sound)


def diagonal_inverse(residual: Function, x: Any) -> Inverse:
    """For equations that each have one unknown."""
    slope = fixed(func.jvp(residual, [x], [np.ones(x.shape)])[1])
    return Inverse(lambda r: r / slope, lambda r: r / slope, np.isfinite(slope) & (slope != 0), is_diagonal=True)


def _tried(product: Function, solve: Function, solve_adjoint: Function, x: Any) -> Inverse:
    """A singular system has no solution for an arbitrary right-hand side."""
    side = _any_vector(x)
    return Inverse(solve, solve_adjoint, largest(product(solve(side)) - side) < _WORST_ROUNDING / len(x) ** 0.5)


def sparse_inverse(residual: Function, x: Any) -> Inverse:
    jacobian = func.jacobian(residual, sparse=True)(x)
    spsolve = importlib.import_module("staticad.scipy.sparse.linalg").spsolve
    return _tried(lambda v: jacobian @ v, lambda r: spsolve(jacobian, r), lambda r: spsolve(jacobian.T, r), x)


def _krylov(method: str, product: Function, size: int, **options: Any) -> Function:
    linalg = importlib.import_module("staticad.scipy.sparse.linalg")

    def solve(side: Any) -> Any:
        operator = linalg.LinearOperator((size, size), matvec=product, dtype=np.float64)
        solution, info = getattr(linalg, method)(operator, side, rtol=_KRYLOV_RTOL, **options)
        return solution * nan_unless(info == 0)

    return solve


def inverse_by_cg(residual: Function, x: Any) -> Inverse:
    """For a gradient, whose Jacobian is symmetric."""
    product = func.linearize(residual, x)[1]
    solve = _krylov("cg", product, len(x))
    return _tried(product, solve, solve, x)


def inverse_by_gmres(residual: Function, x: Any) -> Inverse:
    product, pull = func.linearize(residual, x)[1], func.vjp(residual, x)[1]
    solvers = [_krylov("gmres", f, len(x), restart=_RESTART, maxiter=200) for f in (product, lambda v: pull(v)[0])]
    return _tried(product, solvers[0], solvers[1], x)


def _is_simple_root(residual: Function, x: Any, inverse: Inverse) -> Any:
    """Whether the function is nearly linear as far as the true root may be from `x`, as Kantorovich's theorem asks.

    A search ends near a multiple root and not on it, so the Jacobian there is regular, but its inverse means nothing.
    A search may also end at a jump or a kink, where a Newton step does not bring the residual down.
    """
    most: Function = (lambda v: v) if inverse.is_diagonal else np.max
    newton, weakest = -inverse.solve(residual(x)), inverse.solve(_any_vector(x))
    nudge = weakest * _NUDGE / most(abs(weakest) / np.maximum(abs(x), TINY**0.5))
    move = newton + np.where(most(abs(newton + nudge)) >= most(abs(newton - nudge)), nudge, -nudge)
    direction = move / np.maximum(most(abs(move)), TINY)
    there, slope = func.jvp(residual, [x + move], [direction])
    drift, distance = most(abs(inverse.solve(slope) - direction)), most(abs(newton))
    contracts = most(abs(inverse.solve(there) + newton - move)) <= distance / 2
    return (drift <= _MOST_DRIFT) & (contracts | (distance <= _NEGLIGIBLE_STEP * (most(abs(x)) + _NEGLIGIBLE_STEP)))


def _root_and_verdict(what: str, residual: Function, found: Any, inverted: Function) -> tuple[Any, Any]:
    inverse = inverted(residual, found)
    root = implicit(what, found, residual, inverse.solve, inverse.solve_adjoint)
    return as_traced(root), inverse.is_sound & _is_simple_root(residual, found, inverse)


def _trusted(x: Any, start: Any, is_trusted: Any) -> Any:
    """A solution does not depend on the start. Where a search ends otherwise does, so that derivative is NaN too."""
    return as_traced(trusted_if(x + 0.0 * np.nan_to_num(start), is_trusted))


def as_root(what: str, residual: Function, start: Any, found: Any, success: Any, inverted: Function) -> Any:
    """`inverted(residual, found)` gives an `Inverse`, which is computed only if a derivative is."""
    root, is_regular = _root_and_verdict(what, residual, found, inverted)
    return _trusted(root, start, success & is_regular)


def as_minimum(
    what: str, gradient: Function, start: Any, found: Any, success: Any, inverted: Function, box: Box | None, held: Any
) -> Any:
    """The variables that are `held` follow their bounds, and the gradient by the others stays zero."""
    if box is None:
        return as_root(what, gradient, start, found, success, inverted)
    bound = np.where(held < 0, box.lower, box.upper)

    def residual(x: Any) -> Any:
        return np.where(held != 0, x - found, gradient(np.where(held != 0, bound, x)))

    root, is_regular = _root_and_verdict(what, residual, found, inverted)
    return _trusted(np.where(held != 0, bound, root), start, success & is_regular)


def held_at_bounds(box: Box | None, x: Any, gradient: Any) -> Any:
    """For each variable, -1 if the gradient presses it against its lower bound, 1 if against its upper, or else 0."""
    if box is None:
        return as_traced(np.zeros(len(x), np.int64))
    return np.where((x <= box.lower) & (gradient >= 0), -1, np.where((x >= box.upper) & (gradient <= 0), 1, 0))
