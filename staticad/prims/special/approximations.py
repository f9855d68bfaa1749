"""Interpolants of SciPy's functions, and quadrature rules. Their numbers are computed when they are first needed."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from staticad.ir import FLOAT64, Array, Node
from staticad.prims.axes import reduce_sum, unreduce
from staticad.prims.elementwise import stop_gradient
from staticad.prims.leaves import constant

_SAMPLES = 512  # Far more than any interpolant has terms, which averages out their rounding errors.


@functools.cache
def _chebyshev_series(function: Callable[[Array], Array], low: float, high: float, terms: int) -> Sequence[float]:
    odd = 2 * np.arange(_SAMPLES) + 1
    # Angles are reduced as integers, and lie on both sides of zero so that the rounding of pi favours no side.
    turns = (np.outer(np.arange(terms), odd) + 2 * _SAMPLES) % (4 * _SAMPLES) - 2 * _SAMPLES
    cosines = np.sin((_SAMPLES - np.abs(turns)) * (np.pi / (2 * _SAMPLES)))
    values = function((low + high) / 2 + (high - low) / 2 * cosines[1])
    return [math.fsum(row * values) * (2 if n else 1) / _SAMPLES for n, row in enumerate(cosines)]


def interpolated(function: Callable[[Array], Array], low: float, high: float, terms: int, x: Node) -> Node:
    """`function(x)` between `low` and `high`, by Clenshaw's recurrence. It is for values, not for derivatives."""
    first, *middle, last = _chebyshev_series(function, low, high, terms)
    t = (x - (low + high) / 2) * (2 / (high - low))
    twice = t + t
    current: Node | float = last
    previous: Node | float = 0
    for coefficient in reversed(middle):
        current, previous = twice * current + (coefficient - previous), current
    return t * current + (first - previous)


class Rule(NamedTuple):
    """A quadrature rule, whose points lie along a new first axis."""

    points: Array
    weights: Array

    def integral(self, integrand: Callable[..., Node], scale: Node, *operands: Node) -> Node:
        """Of `integrand(u, *operands)`, with the points `u` stretched by `scale`."""
        shape = (len(self.points), *scale.shape)
        points, weights = (unreduce(constant(x, FLOAT64), shape, range(1, len(shape))) for x in self)
        stretch, *spread = (unreduce(x, shape, [0]) for x in (scale, *operands))
        return scale * reduce_sum(weights * integrand(points * stretch, *spread), [0])


def over_half_line(integrand: Callable[..., Node], width: Node, *operands: Node) -> Node:
    """The integral from 0 to infinity of what decays at least like `exp(-u / width)`.

    It is the trapezoidal rule in t, for u = exp(t - exp(-t)). The integral does not depend on where the points are,
    so they stay put, and each derivative of the sum is the same rule for that derivative of the integrand.
    """
    step = 1 / 14
    t = step * np.arange(-49, 59)
    points = np.exp(t - np.exp(-t))
    return Rule(points, step * points * (1 + np.exp(-t))).integral(integrand, stop_gradient(width), *operands)


def from_zero_to(end: Node, integrand: Callable[..., Node], *operands: Node) -> Node:
    """By Gauss and Legendre, for an integrand with no singularity within twice the interval's length of zero."""
    points, weights = np.polynomial.legendre.leggauss(12)
    return Rule((1 + points) / 2, weights / 2).integral(integrand, end, *operands)
