"""The benchmark's problems. Each function is written once, in names that every library's namespace `xp` has."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Problem:
    """`kind` names the derivative wanted, and the function of each contender that prepares it.

    jacobian       of `function(xp, x)`
    row_jacobians  of `function(xp, row)` for each row of the one input
    gradient       of `function(xp, data, *parameters)` by the parameters
    hessian        of `function(xp, data, parameter)` by the parameter
    pde_gradient   of the mean square of `function(xp, u, du, ddu)` by the weights of the network `u`, where
                   `du[i]` and `ddu[i]` are its first and second derivatives along coordinate i
    ode_gradient   of `rk4_loss` with the velocity `function(xp, y, rates)`, by the first state and the rates
    value          `function(xp, x)` itself
    """

    kind: str
    function: Callable
    inputs: Callable[[np.random.Generator], list[np.ndarray]]


def network(xp, x, weights):
    *hidden, (last_weight, last_bias) = zip(weights[::2], weights[1::2], strict=True)
    for weight, bias in hidden:
        x = xp.tanh(x @ weight + bias)
    return (x @ last_weight + last_bias)[..., 0]


def network_inputs(points, widths):
    def inputs(rng):
        shapes = [shape for m, n in itertools.pairwise(widths) for shape in [(m, n), (n,)]]
        weights = [rng.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes]
        return [array.astype("float32") for array in [rng.uniform(-1, 1, (points, widths[0])), *weights]]

    return inputs


def arm(xp, joints):
    """Where the tip of a planar arm is, given the angles of its four joints and then the lengths of its links."""
    heading = x = y = 0.0
    for link in range(4):
        heading = heading + joints[..., link]
        x, y = x + joints[..., 4 + link] * xp.cos(heading), y + joints[..., 4 + link] * xp.sin(heading)
    return xp.stack([x, y], -1)


def rbf_fit(xp, points, centres, log_widths, heights):
    """The squared error of radial basis functions fitted to the first coordinate of `points`."""
    offsets = points[:, None, :] - centres
    bumps = xp.exp(-xp.sum(offsets * offsets, 2) * xp.exp(log_widths))
    return xp.sum((bumps @ heights - points[:, 0]) ** 2)


def count_regression(xp, features, coefficients):
    """The negative log-likelihood of a Poisson regression in which every count is one."""
    scores = features @ coefficients
    return xp.sum(xp.exp(scores) - scores)


def oscillators(xp, y, rates):
    """The velocity of Duffing oscillators, whose positions are `y[0]` and whose speeds are `y[1]`."""
    return xp.stack([y[1], -xp.exp(rates[0]) * y[0] - rates[1] ** 2 * y[0] ** 3])


def rk4_loss(xp, scan, velocity, y, rates, steps=1000, wrap=lambda step: step):
    """The squared length of the state after ten units of time. `wrap` is applied to the step."""
    h = 10 / steps

    def step(y, _):
        k1 = velocity(xp, y, rates)
        k2 = velocity(xp, y + h / 2 * k1, rates)
        k3 = velocity(xp, y + h / 2 * k2, rates)
        k4 = velocity(xp, y + h * k3, rates)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

    return xp.sum(scan(wrap(step), y, None, length=steps)[0] ** 2)


def normal(*shapes, scale=0.3):
    return lambda rng: [rng.normal(size=shape) * scale for shape in shapes]


PROBLEMS = {
    "call": Problem("value", lambda xp, x: xp.sin(x) * x, normal(4)),
    "arm": Problem("jacobian", arm, normal(8)),
    "arms": Problem("row_jacobians", arm, normal((50_000, 8))),
    "helmholtz": Problem(
        "pde_gradient", lambda xp, u, du, ddu: ddu[0] + ddu[1] + 4 * u - 1, network_inputs(5000, [2, 48, 48, 48, 48, 1])
    ),
    "allen_cahn": Problem(
        "pde_gradient",
        lambda xp, u, du, ddu: du[0] - 1e-2 * ddu[1] + 5 * (u**3 - u),
        network_inputs(10_000, [2, *[24] * 6, 1]),
    ),
    "rbf": Problem("gradient", rbf_fit, normal((20_000, 6), (40, 6), 40, 40)),
    "counts": Problem("hessian", count_regression, normal((4000, 120), 120, scale=0.2)),
    "duffing": Problem("ode_gradient", oscillators, normal((2, 4), (2, 4))),
}
