"""Continuous families on an interval."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from staticad.scipy.stats._families import LOG_2, LOG_2PI, Family, log1mexp
from staticad.scipy.stats._real_line import Normal
from staticad.scipy.stats._univariate import family


@family("uniform")
class Uniform(Family):
    low, high = 0.0, 1.0

    def log_density(self, x: Any) -> Any:
        return np.where(np.isnan(x), x, 0.0)

    def cdf(self, x: Any) -> Any:
        return x

    def sf(self, x: Any) -> Any:
        return 1 - x

    ppf, isf = cdf, sf

    def mean(self) -> Any:
        return 0.5

    def var(self) -> Any:
        return 1 / 12

    def entropy(self) -> Any:
        return 0.0


@family("beta")
class Beta(Family):
    a: Any
    b: Any
    low, high = 0.0, 1.0

    def log_density(self, x: Any) -> Any:
        return special.xlogy(self.a - 1, x) + special.xlog1py(self.b - 1, -x) - special.betaln(self.a, self.b)

    def cdf(self, x: Any) -> Any:
        return special.betainc(self.a, self.b, x)

    def sf(self, x: Any) -> Any:
        return special.betaincc(self.a, self.b, x)

    def ppf(self, q: Any) -> Any:
        return special.betaincinv(self.a, self.b, q)

    def isf(self, q: Any) -> Any:
        return special.betainccinv(self.a, self.b, q)

    def mean(self) -> Any:
        return self.a / (self.a + self.b)

    def var(self) -> Any:
        total = self.a + self.b
        return self.a / total * self.b / total / (total + 1)

    def entropy(self) -> Any:
        both = special.digamma(self.a + self.b)
        return special.betaln(self.a, self.b) - sum((c - 1) * (special.digamma(c) - both) for c in (self.a, self.b))


def _log_mass(low: Any, high: Any) -> Any:
    """Of the standard normal distribution. An infinite end is kept out of the derivatives."""
    is_right = low > -high
    far, near = np.where(is_right, -high, low), np.where(is_right, -low, high)
    below_near = np.where(np.isinf(near), 0.0, special.log_ndtr(near))
    in_tail = below_near + np.where(np.isinf(far), 0.0, log1mexp(special.log_ndtr(far) - below_near))
    central = np.log(special.erf(high / math.sqrt(2)) - special.erf(low / math.sqrt(2))) - LOG_2
    return np.where(far > -1, central, in_tail)


@family("truncnorm")
class TruncatedNormal(Family):
    a: Any
    b: Any
    low, high = property(lambda self: self.a), property(lambda self: self.b)

    def conditions(self) -> list[Any]:
        return [self.a < self.b]

    def log_density(self, x: Any) -> Any:
        return Normal().log_density(x) - _log_mass(self.a, self.b)

    def _log_share(self, low: Any, high: Any) -> Any:
        return _log_mass(low, high) - _log_mass(self.a, self.b)

    def cdf(self, x: Any) -> Any:
        return np.exp(self._log_share(self.a, x))

    def sf(self, x: Any) -> Any:
        return np.exp(self._log_share(x, self.b))

    def logcdf(self, x: Any) -> Any:
        below = self._log_share(self.a, x)
        return np.where(below < -LOG_2, below, np.log1p(-self.sf(x)))

    def logsf(self, x: Any) -> Any:
        return TruncatedNormal(a=-self.b, b=-self.a).logcdf(-x)

    def _quantile(self, below: Any, above: Any) -> Any:
        """Both tails of the whole normal distribution mix those at the ends. The smaller one is inverted."""

        def log_tail(at_a: Any, at_b: Any) -> Any:
            start, end = (np.where(np.isinf(x), np.minimum(x, 0), special.log_ndtr(x)) for x in (at_a, at_b))
            peak = np.maximum(start, end)
            return peak + np.log(above * np.exp(start - peak) + below * np.exp(end - peak))

        left, right = log_tail(self.a, self.b), log_tail(-self.a, -self.b)
        return np.where(left < right, 1.0, -1.0) * special.ndtri_exp(np.where(left < right, left, right))

    def ppf(self, q: Any) -> Any:
        return self._quantile(q, 1 - q)

    def isf(self, q: Any) -> Any:
        return self._quantile(1 - q, q)

    def mean(self) -> Any:
        at_a, at_b = (np.where(np.isinf(x), 0.0, np.exp(self.log_density(x))) for x in (self.a, self.b))
        return at_a - at_b


@family("wrapcauchy")
class WrappedCauchy(Family):
    c: Any
    low, high = 0.0, 2 * math.pi

    def conditions(self) -> list[Any]:
        return [self.c > 0, self.c < 1]

    def log_density(self, x: Any) -> Any:
        return self.entropy() - 2 * LOG_2PI - np.log((1 - self.c) ** 2 + 4 * self.c * np.sin(x / 2) ** 2)

    def entropy(self) -> Any:
        return LOG_2PI + np.log1p(-self.c) + np.log1p(self.c)
