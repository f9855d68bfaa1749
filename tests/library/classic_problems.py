"""Residuals and starts from Moré, Garbow and Hillstrom, "Testing unconstrained optimization software" (1981)."""

import numpy as np

N = 10
GRID = np.arange(1, N + 1) / (N + 1)
COUNT = np.arange(1.0, N + 1)


def rosenbrock(x):
    return np.stack([10 * (x[1] - x[0] ** 2), 1 - x[0]])


def powell_singular(x):
    return np.stack([x[0] + 10 * x[1], 5**0.5 * (x[2] - x[3]), (x[1] - 2 * x[2]) ** 2, 10**0.5 * (x[0] - x[3]) ** 2])


def powell_badly_scaled(x):
    return np.stack([1e4 * x[0] * x[1] - 1, np.exp(-x[0]) + np.exp(-x[1]) - 1.0001])


def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + np.where(x[0] < 0, 0.5, 0.0)
    return np.stack([10 * (x[2] - 10 * turn), 10 * (np.hypot(x[0], x[1]) - 1), x[2]])


def chebyquad(x):
    polynomials = [np.ones(len(x)), 2 * x - 1]
    for _ in range(len(x) - 1):
        polynomials.append((4 * x - 2) * polynomials[-1] - polynomials[-2])
    return np.stack([np.mean(t) + (0 if i % 2 else 1 / (i * i - 1)) for i, t in enumerate(polynomials[1:], 1)])


def brown_almost_linear(x):
    return np.append(x[:-1] + np.sum(x) - (N + 1), np.prod(x) - 1)


def boundary_value(x):
    return -np.diff(np.pad(x, 1), 2) + (x + GRID + 1) ** 3 / (2 * (N + 1) ** 2)


def trigonometric(x):
    return N - np.sum(np.cos(x)) + COUNT * (1 - np.cos(x)) - np.sin(x)


def broyden_tridiagonal(x):
    padded = np.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def freudenstein_roth(x):
    return np.stack([x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1], x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1]])


def wood(x):
    valleys = [10 * (x[1] - x[0] ** 2), 1 - x[0], 90**0.5 * (x[3] - x[2] ** 2), 1 - x[2]]
    return np.stack([*valleys, 10**0.5 * (x[1] + x[3] - 2), (x[1] - x[3]) / 10**0.5])


def brown_badly_scaled(x):
    return np.stack([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2])


def beale(x):
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - np.stack([x[1], x[1] ** 2, x[1] ** 3]))


def jennrich_sampson(x):
    return 2 + 2 * COUNT - np.exp(COUNT * x[0]) - np.exp(COUNT * x[1])


def box(x):
    t = COUNT / 10
    return np.exp(-t * x[0]) - np.exp(-t * x[1]) - x[2] * (np.exp(-t) - np.exp(-10 * t))


def brown_dennis(x):
    t = np.arange(1, 21) / 5
    return (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2


def variably_dimensioned(x):
    total = COUNT @ (x - 1)
    return np.concatenate([x - 1, np.stack([total, total**2])])


def linear_rank_one(x):
    return np.arange(1, 16) * (COUNT @ x) - 1


SYSTEMS = {
    rosenbrock: [-1.2, 1],
    powell_singular: [3, -1, 0, 1],
    powell_badly_scaled: [0, 1],
    helical_valley: [-1, 0, 0],
    chebyquad: np.arange(1, 6) / 6,
    brown_almost_linear: np.full(N, 0.5),
    boundary_value: GRID * (GRID - 1),
    trigonometric: np.full(N, 1 / N),
    broyden_tridiagonal: -np.ones(N),
}
FITS = SYSTEMS | {
    freudenstein_roth: [0.5, -2],
    wood: [-3, -1, -3, -1],
    brown_badly_scaled: [1, 1],
    beale: [1, 1],
    jennrich_sampson: [0.3, 0.4],
    box: [0, 10, 20],
    brown_dennis: [25, 5, -5, -1],
    variably_dimensioned: 1 - COUNT / N,
    linear_rank_one: np.ones(N),
}
