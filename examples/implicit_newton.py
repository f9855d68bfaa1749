"""Differentiate a Newton solve by the implicit function theorem, which needs no tape of its iterations.

The system is the Bratu problem, u'' + load exp(u) = 0 with u(0) = u(1) = 0, on a grid. The first two derivatives
of its midpoint value by the load are compared with those of the continuous problem's closed form.
"""

import numpy as np
import scipy.optimize

import staticad as sd
from staticad import func
from staticad.scipy.sparse.linalg import spsolve
from staticad.static.nn import while_loop

POINTS = 99


def residual(u, load):
    padded = sd.nn.functional.pad(u, [1, 1])
    return padded[:-2] - 2 * u + padded[2:] + load * sd.exp(u) / (POINTS + 1) ** 2


def solve_linearized(u, load, right_side):
    return spsolve(func.jacobian(residual, sparse=True)(u, load), right_side)


@func.custom_jvp
def solution(load):
    def unfinished(u, steps):
        return (sd.max(sd.abs(residual(u, load))) > 1e-14) & (steps < 50)

    def newton(u, steps):
        return u - solve_linearized(u, load, residual(u, load)), steps + 1

    return while_loop(unfinished, newton, [np.zeros(POINTS), 0])[0]


@solution.defjvp
def solution_jvp(primals, tangents):
    """The residual stays zero, so dr/du du = -dr/dload dload. This one rule serves every mode and order."""
    u = solution(*primals)
    _, change = func.jvp(lambda load: residual(u, load), primals, tangents)
    return u, -solve_linearized(u, *primals, change)


def closed_form(load):
    """u(1/2) and two derivatives. The load that gives the midpoint value m is 8 acosh(exp(m / 2))^2 exp(-m)."""

    def midpoint(load):
        return scipy.optimize.brentq(lambda m: 8 * np.arccosh(np.exp(m / 2)) ** 2 * np.exp(-m) - load, 0, 1.18)

    h = 1e-3
    below, here, above = (midpoint(load + shift) for shift in (-h, 0, h))
    return np.array([here, (above - below) / (2 * h), (above - 2 * here + below) / h**2])


def main():
    def midpoint(load):
        return solution(load)[POINTS // 2]

    load = 2.0
    ours = np.array([f(load) for f in (midpoint, func.grad(midpoint), func.grad(func.grad(midpoint)))])
    exact = closed_form(load)
    print(f"u(1/2) and its derivatives by the load: {ours.round(6)}; without a grid: {exact.round(6)}")
    print(f"largest relative error: {np.abs(ours / exact - 1).max():.2e}")


if __name__ == "__main__":
    main()
