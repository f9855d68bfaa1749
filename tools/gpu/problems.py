"""The problems of the GPU race, at the sizes that suit a CPU. The race multiplies their points.

pde_gradient   of the mean square of `function(d)` by the weights of a network, where `d(0, 1)` is the network's
               derivative along coordinates 0 and 1, and `d()` the network itself
row_jacobians  of `function(xp, row)` for each row of the one input
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tools.bench.problems import network_inputs


@dataclass(frozen=True)
class Problem:
    kind: str
    function: Callable
    points: int
    inputs: Callable[[int], list[np.ndarray]]


def pde(residual, points, hidden):
    return Problem(
        "pde_gradient", residual, points, lambda n: network_inputs(n, [2, *hidden, 1])(np.random.default_rng(0))
    )


def pixel(xp, row):
    """Where a camera sees a point. A row is the camera's rotation vector, shift and lens, and then the point."""
    turn, shift, (focus, quadratic, quartic), point = ([row[..., i] for i in range(j, j + 3)] for j in range(0, 12, 3))
    angle = xp.sqrt(sum(part * part for part in turn))
    axis, cos, sin = [part / angle for part in turn], xp.cos(angle), xp.sin(angle)
    height = sum(a * p for a, p in zip(axis, point, strict=True)) * (1 - cos)
    x, y, z = (
        cos * point[i] + sin * (axis[j] * point[k] - axis[k] * point[j]) + height * axis[i] + shift[i]
        for i, j, k in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    )
    across, up = -x / z, -y / z
    spread = across * across + up * up
    zoom = focus * (1 + spread * (quadratic + spread * quartic))
    return xp.stack([zoom * across, zoom * up], -1)


def cameras(count):
    """Each is well away from its point, so that no pixel is near a pole."""
    return [np.random.default_rng(0).normal(size=(count, 12)) + 10 * (np.arange(12) == 5)]


PROBLEMS = {
    "poisson": pde(lambda d: d(0, 0) + d(1, 1) + d() - 1, 4096, [64] * 4),
    "burgers": pde(lambda d: d(0) + d() * d(1) - 0.01 / np.pi * d(1, 1), 10_000, [20] * 8),
    "biharmonic": pde(lambda d: d(0, 0, 0, 0) + 2 * d(0, 0, 1, 1) + d(1, 1, 1, 1) + d() - 1, 2048, [32] * 3),
    "camera": Problem("row_jacobians", pixel, 32_768, cameras),
}


def by_gradients(u, gradient):
    """`d` for a library that differentiates values. `gradient(y)` has a column for each coordinate."""
    gradients = {}

    def d(*axes):
        if not axes:
            return u
        if axes[:-1] not in gradients:
            gradients[axes[:-1]] = gradient(d(*axes[:-1]))
        return gradients[axes[:-1]][:, axes[-1]]

    return d
