"""Krylov methods. Each improves `x` until the residual's norm is at most `goal`, and says whether it got there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import control
from staticad.numpy._mirror import as_traced
from staticad.scipy import linalg
from staticad.scipy.sparse.linalg._operators import Product


class System(NamedTuple):
    product: Product
    precondition: Product
    b: Any
    goal: Any
    most_steps: int


def norm(x: Any) -> Any:
    """Without scaling, as the right-hand side is scaled already."""
    return np.sqrt(np.vdot(x, x).real)


def _loop(goes_on: Callable[..., Any], step: Callable[..., Any], start: Sequence[Any]) -> list[Any]:
    """A `while_loop` whose carries have NumPy's meanings in a Program too."""
    last = control.while_loop(
        lambda *state: goes_on(*map(as_traced, state)), lambda *state: step(*map(as_traced, state)), start
    )
    return list(map(as_traced, last))


def _ratio(a: Any, b: Any) -> Any:
    """Zero where a method has broken down, or has nothing left to do."""
    return np.where(b == 0, 0, a / b)


def _iterate(system: System, step: Callable[..., Any], x: Any, r: Any, *others: Any) -> tuple[Any, Any]:
    """`step(x, r, *others)` gives the same again, and before them whether there is hope. A NaN ends the loop too."""

    def goes_on(count: Any, has_hope: Any, x: Any, r: Any, *others: Any) -> Any:
        return has_hope & (count < system.most_steps) & (norm(r) > system.goal)

    start = [0, np.True_, x, r, *others]
    x, r = _loop(goes_on, lambda count, _, *state: [count + 1, *step(*state)], start)[2:4]
    return x, norm(r) <= system.goal


def conjugate_gradients(system: System, x: Any) -> tuple[Any, Any]:
    def step(x: Any, r: Any, p: Any, previous: Any) -> list[Any]:
        z = system.precondition(r)
        rho = np.vdot(r, z)
        p = z + rho / previous * p
        q = system.product(p)
        alpha = _ratio(rho, np.vdot(p, q))
        return [alpha != 0, x + alpha * p, r - alpha * q, p, rho]

    return _iterate(system, step, x, system.b - system.product(x), np.zeros_like(x), x.dtype.type(1))


def stabilized_biconjugate_gradients(system: System, x: Any) -> tuple[Any, Any]:
    shadow = system.b - system.product(x)

    def step(x: Any, r: Any, p: Any, scale: Any) -> list[Any]:
        rho = np.vdot(shadow, r)
        p = r + rho * scale * p
        direction = system.precondition(p)
        v = system.product(direction)
        alpha = _ratio(rho, np.vdot(shadow, v))
        s = r - alpha * v
        correction = system.precondition(s)
        t = system.product(correction)
        omega = _ratio(np.vdot(t, s), np.vdot(t, t))
        x = x + alpha * direction + omega * correction
        return [(alpha != 0) & (omega != 0), x, s - omega * t, p - omega * v, _ratio(alpha, rho * omega)]

    return _iterate(system, step, x, shadow, np.zeros_like(x), x.dtype.type(0))


def _cycle(system: System, r: Any, length: int) -> Any:
    """The best correction in a Krylov space. It is preconditioned on the right, so the residual is the true one.

    `turn` is the product of the Givens rotations that make Arnoldi's Hessenberg matrix the triangle `upper`.
    """
    size, numbers = norm(r), np.arange(length + 1)

    def goes_on(k: Any, basis: Any, turn: Any, upper: Any) -> Any:
        return (k < length) & (size * abs(turn[k, 0]) > system.goal)

    def step(k: Any, basis: Any, turn: Any, upper: Any) -> list[Any]:
        w, column = system.product(system.precondition(basis[k])), 0
        for _ in range(2):  # The second pass of Gram and Schmidt's method removes what rounding left.
            parts = (basis @ w.conj()).conj()
            w, column = w - parts @ basis, column + parts
        column, below = turn @ column, norm(w)
        pivot = np.hypot(abs(column[k]), below)
        cosine, sine = column[k] / pivot, below / pivot
        rows = turn[k], turn[k + 1]
        turn = turn.at[k].set(cosine.conj() * rows[0] + sine * rows[1]).at[k + 1].set(cosine * rows[1] - sine * rows[0])
        upper = upper.at[:, k].set(np.where(numbers == k, pivot, column)[:-1])
        return [k + 1, basis.at[k + 1].set(_ratio(w, below)), turn, upper]

    basis = as_traced(np.zeros((length + 1, len(r)), r.dtype)).at[0].set(r / size)
    turn, upper = (np.eye(n, dtype=r.dtype) for n in (length + 1, length))
    k, basis, turn, upper = _loop(goes_on, step, [0, basis, turn, upper])
    weights = linalg.solve_triangular(upper, np.where(numbers < k, size * turn[:, 0], 0)[:-1])
    return system.precondition(weights @ basis[:-1])


def restarted_gmres(system: System, x: Any, length: int) -> tuple[Any, Any]:
    def step(x: Any, r: Any) -> list[Any]:
        moved = x + _cycle(system, r, length)
        residual = system.b - system.product(moved)
        is_better = norm(residual) < norm(r)  # If not, the next cycle would be this one again.
        return [is_better, np.where(is_better, moved, x), np.where(is_better, residual, r)]

    return _iterate(system, step, x, system.b - system.product(x))
