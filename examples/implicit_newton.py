"""Differentiate a Newton solve by the implicit function theorem, which needs no tape of its iterations.

The system is the Bratu problem, u'' + load exp(u) = 0 with u(0) = u(1) = 0, on a grid. The first two derivatives
of its midpoint value by the load are compared with those of the continuous problem's closed form.
"""

import numpy as np
import scipy.optimize

from staticad import func
from staticad.scipy.optimize import root

POINTS = 99


def residual(u, load):
    padded = np.pad(u, 1)
    return padded[:-2] - 2 * u + padded[2:] + load * np.exp(u) / (POINTS + 1) ** 2


def solution(load):
    """The residual stays zero, so dr/du du = -dr/dload dload. That one equation serves every mode and order."""
    return root(residual, np.zeros(POINTS), args=(load,)).x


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
    ours = np.array([f(load) for f in (func.jit(midpoint), func.grad(midpoint), func.grad(func.grad(midpoint)))])
    exact = closed_form(load)
    print(f"u(1/2) and its derivatives by the load: {ours.round(6)}; without a grid: {exact.round(6)}")
    print(f"largest relative error: {np.abs(ours / exact - 1).max():.2e}")


if __name__ == "__main__":
    main()
