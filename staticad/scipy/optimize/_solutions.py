"""Giving the point that a search found the derivatives of the solution, or NaN where that has none."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import cond, while_loop
from staticad.func._implicit import implicit
from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import fixed, nan_unless, trusted_if
from staticad.scipy.optimize._multiplicity import Probe, Trial, any_vector, is_simple_root
from staticad.scipy.optimize._searching import EPS, Box, Function, UserFunction, chosen, largest
from staticad.scipy.sparse.linalg import LinearOperator, cg, gmres, spsolve

_WORST_ROUNDING = 1e-3  # The relative error that rounding may cause in a linear solve.
_RTOL = 1e-11  # Of an iterative solve, whatever the tolerance of the search.


class Inverse(NamedTuple):
    """Of the residual's Jacobian at the solution. It `is_sound` if the derivatives that it gives are the true ones."""

    solve: Function
    solve_adjoint: Function
    is_sound: Any


def dense_inverse(residual: Function, x: Any) -> Inverse:
    """One loop takes the Jacobian at `x` and then after each of the probe's moves, so the graph has one copy of it."""

    def advanced(is_first: Any, at_root: Any, trial: Trial) -> list[Any]:
        jacobian, value = func.jacfwd(residual, return_value=True)(x + trial.move)
        at_root = cond(is_first, lambda: (value, jacobian, np.linalg.inv(jacobian)), lambda: at_root)
        probe = Probe(x, at_root[0], at_root[2].__matmul__, at_root[1])
        later = probe.judged(trial, value, jacobian @ probe.direction(trial))
        return [np.False_, at_root, Trial(*chosen(is_first, probe.first(), later))]

    unknown = np.zeros(len(x)), *[np.zeros((len(x), len(x)))] * 2
    first = [np.True_, unknown, Trial.of(unknown[0], np.float64(0))]
    _, (_, jacobian, inverse), last = fixed(while_loop(lambda _, __, trial: trial.is_open, advanced, first))
    # The condition number of the determinant, which the units of the equations and the unknowns do not change.
    is_regular = EPS * np.sum(abs(inverse * jacobian.T)) < _WORST_ROUNDING
    return Inverse(lambda r: inverse @ r, lambda r: r @ inverse, is_regular & last.is_simple)


def diagonal_inverse(residual: Function, x: Any) -> Inverse:
    """For equations that each have one unknown. One that has others responds to uneven moves unevenly."""
    slope = fixed(func.jvp(residual, [x], [np.ones(x.shape)])[1])
    is_sound = np.isfinite(slope) & is_simple_root(residual, x, lambda r: r / slope, most=lambda each: each)
    if x.size > 1:
        moves = 2.0 ** (as_traced(np.arange(x.size)).reshape(x.shape) % 61 - 30)  # These add no rounding.
        is_sound = is_sound & (abs(fixed(func.jvp(residual, [x], [moves])[1]) / moves - slope) <= _RTOL * abs(slope))
    return Inverse(lambda r: r / slope, lambda r: r / slope, is_sound)


def _tried(residual: Function, x: Any, product: Function, solve: Function, solve_adjoint: Function) -> Inverse:
    """A singular system has no solution for an arbitrary right-hand side."""
    side = any_vector(x)
    is_regular = largest(product(solve(side)) - side) < _WORST_ROUNDING / len(x) ** 0.5
    return Inverse(solve, solve_adjoint, is_regular & is_simple_root(residual, x, solve))


def sparse_inverse(residual: Function, x: Any) -> Inverse:
    jacobian = func.jacobian(residual, sparse=True)(x)
    solve, solve_adjoint = (functools.partial(spsolve, matrix) for matrix in (jacobian, jacobian.T))
    is_regular = np.isfinite(func.jvp(solve, [x], [any_vector(x)])[1]).all()  # A derivative of it checks that.
    return Inverse(solve, solve_adjoint, is_regular & is_simple_root(residual, x, solve, jacobian))


def _krylov(method: Function, product: Function, size: int, **options: Any) -> Function:
    def solve(side: Any) -> Any:
        solution, info = method(LinearOperator((size, size), product, dtype=np.float64), side, rtol=_RTOL, **options)
        return solution * nan_unless(info == 0)

    return solve


def inverse_by_cg(residual: Function, x: Any, **options: Any) -> Inverse:
    """For a gradient, whose Jacobian is symmetric. The `options` are those of `cg`."""
    product = func.linearize(residual, x)[1]
    solve = _krylov(cg, product, len(x), **options)
    return _tried(residual, x, product, solve, solve)


def inverse_by_gmres(residual: Function, x: Any) -> Inverse:
    product, pull = func.linearize(residual, x)[1], func.vjp(residual, x)[1]
    solvers = [_krylov(gmres, f, len(x), restart=50, maxiter=200) for f in (product, lambda v: pull(v)[0])]
    return _tried(residual, x, product, *solvers)


def _root_and_verdict(what: str, residual: Function, found: Any, inverted: Function) -> tuple[Any, Any]:
    solve, solve_adjoint, is_sound = inverted(residual, found)
    return as_traced(implicit(what, found, residual, solve, solve_adjoint)), is_sound


def as_root(
    f: UserFunction, start: Any, found: Any, success: Any, inverted: Function, residual: Function | None = None
) -> Any:
    """Of `f`, or of a `residual` that is made of it. `inverted(residual, found)` gives an `Inverse`."""
    root, is_sound = _root_and_verdict(f.what, residual or f, found, inverted)
    return as_traced(trusted_if(root, success & is_sound, [start, *f.parameters()]))


def as_minimum(
    f: UserFunction, gradient: Function, start: Any, best: Any, success: Any, inverted: Function, box: Box | None
) -> Any:
    """The variables that the `best` point presses against bounds follow those. The gradient by the rest stays zero."""
    if box is None:
        return as_root(f, start, best.x, success, inverted, gradient)
    held = held_at_bounds(box, best.x, best.gradient)
    bound = np.where(held < 0, box.lower, box.upper)

    def residual(x: Any) -> Any:
        return np.where(held != 0, x - best.x, gradient(np.where(held != 0, bound, x)))

    root, is_sound = _root_and_verdict(f.what, residual, best.x, inverted)
    return as_traced(trusted_if(np.where(held != 0, bound, root), success & is_sound, [start, *box, *f.parameters()]))


def held_at_bounds(box: Box | None, x: Any, gradient: Any) -> Any:
    """For each variable, -1 if the gradient presses it against its lower bound, 1 if against its upper, or else 0."""
    if box is None:
        return as_traced(np.zeros(len(x), np.int64))
    return np.where((x <= box.lower) & (gradient >= 0), -1, np.where((x >= box.upper) & (gradient <= 0), 1, 0))
