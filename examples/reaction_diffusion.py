"""Solve a stiff reaction-diffusion equation with SciPy, which gets a sparse Jacobian that no one wrote down.

u_t = u_xx + u_yy + u (1 - u), Fisher's equation, on a strip. It has a travelling front in closed form.
"""

import argparse

import numpy as np
import scipy.integrate

import staticad as sd
from staticad import func

LENGTH, END = 40.0, 5.0


def front(t, x):
    return 1 / (1 + sd.exp((x - 10) / np.sqrt(6) - 5 * t / 6)) ** 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=800, help="along the strip, which is a twentieth as wide")
    points = parser.parse_args().points
    edges, spacing = np.linspace(0, LENGTH, points + 2, retstep=True)
    shape = [points, points // 20]

    def rate(t, state):
        u, ends = state.reshape(shape), front(t, edges[[0, -1], None]) * np.ones(shape[1])
        padded = sd.concat([ends[:1], u, ends[1:]])
        neighbours = padded[:-2] + padded[2:] + sd.roll(u, 1, 1) + sd.roll(u, -1, 1)
        return ((neighbours - 4 * u) / spacing**2 + u * (1 - u)).flatten()

    def exact(t):
        return front(t, edges[1:-1]).repeat(shape[1])

    jacobian = func.jit(func.jacobian(rate, 1, sparse=True))
    solution = scipy.integrate.solve_ivp(
        func.jit(rate), (0, END), exact(0.0), "BDF", [END], jac=jacobian, rtol=1e-7, atol=1e-9
    )
    print(f"{len(solution.y):,} unknowns, {jacobian(0.0, exact(0.0)).nnz:,} non-zeros, {solution.njev} Jacobians")
    print(f"largest error: {np.abs(solution.y[:, 0] - exact(END)).max():.1e}")


if __name__ == "__main__":
    main()
