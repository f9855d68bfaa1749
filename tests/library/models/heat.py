"""The misfit of a rod's temperatures after Crank-Nicolson steps, as a function of its conductivity at a few points."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import solve_banded

START = np.array([1.0, 1.4, 0.8, 1.1, 0.9])


def model(knots):
    n, dt = 31, 2e-3
    x = np.linspace(0, 1, n)
    h = x[1] - x[0]
    k = CubicSpline(np.linspace(0, 1, len(knots)), knots, bc_type="natural")(0.5 * (x[1:] + x[:-1]))
    r = 0.5 * dt * k / h**2
    bands = np.zeros((3, n))
    bands[1] = 1.0
    bands[1, 1:-1] += r[1:] + r[:-1]
    bands[0, 2:] = -r[1:]
    bands[2, :-2] = -r[:-1]
    u = np.sin(np.pi * x) + x
    for _ in range(12):
        rhs = u.copy()
        rhs[1:-1] += np.diff(r * np.diff(u))
        u = solve_banded((1, 1), bands, rhs)
    seen = np.interp([0.21, 0.48, 0.83], x, u)
    return np.sum((seen - [0.6, 1.2, 1.1]) ** 2)
