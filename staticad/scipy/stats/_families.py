"""What a family of distributions on the line states about its standard form, and what follows from that."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from staticad.scipy.stats._distributions import NOT_BUILT

LOG_2 = math.log(2)
LOG_2PI = math.log(2 * math.pi)


def log1mexp(x: Any) -> Any:
    """log(1 - exp(x)), which is accurate for all x <= 0."""
    return np.where(x > -LOG_2, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log1p_square(x: Any) -> Any:
    """log(1 + x**2), which does not overflow."""
    is_large = abs(x) > 1e9
    return np.where(is_large, 2.0, 1.0) * np.log1p(np.where(is_large, abs(x) - 1, x * x))


def series(ratios: list[Any], x: Any) -> Any:
    """The power series that starts with 1, and in which each coefficient is the one before it times its ratio."""
    total = 1.0
    for ratio in reversed(ratios):
        total = 1 + ratio * x * total
    return total


def _not_built(self: Any, *args: Any) -> Any:
    raise TypeError(NOT_BUILT)


class Family:
    """The annotated attributes of a subclass are its shape parameters, in SciPy's order. All arrays are float64.

    A formula needs to hold only for valid parameters, and for points from `low` to `high`. Each function of a tail must
    be accurate where it is small.
    """

    is_discrete: ClassVar[bool] = False
    low: Any = -math.inf
    high: Any = math.inf

    def __init__(self, **shapes: Any) -> None:
        vars(self).update(shapes)

    def conditions(self) -> list[Any]:
        """What valid parameters satisfy."""
        return [shape > 0 for shape in vars(self).values()]

    log_density = cdf = sf = ppf = isf = mean = var = entropy = _not_built

    def logcdf(self, x: Any) -> Any:
        below = self.cdf(x)
        return np.where(below < 0.5, np.log(below), np.log1p(-self.sf(x)))

    def logsf(self, x: Any) -> Any:
        above = self.sf(x)
        return np.where(above < 0.5, np.log(above), np.log1p(-self.cdf(x)))


class Symmetric(Family):
    def sf(self, x: Any) -> Any:
        return self.cdf(-x)

    def logsf(self, x: Any) -> Any:
        return self.logcdf(-x)

    def isf(self, q: Any) -> Any:
        return -self.ppf(q)

    def mean(self) -> Any:
        return 0.0


class ByHazard(Family):
    """It states its cumulative hazard, -logsf, and the point at which that has a given value."""

    hazard = at_hazard = _not_built

    def cdf(self, x: Any) -> Any:
        return -np.expm1(-self.hazard(x))

    def sf(self, x: Any) -> Any:
        return np.exp(-self.hazard(x))

    def logcdf(self, x: Any) -> Any:
        return log1mexp(-self.hazard(x))

    def logsf(self, x: Any) -> Any:
        return -self.hazard(x)

    def ppf(self, q: Any) -> Any:
        return self.at_hazard(-np.log1p(-q))

    def isf(self, q: Any) -> Any:
        return self.at_hazard(-np.log(q))
