"""Continuous families on a half-line."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from staticad.scipy.stats._families import LOG_2, ByHazard, Family
from staticad.scipy.stats._real_line import Cauchy, Normal
from staticad.scipy.stats._univariate import family


@family("expon")
class Exponential(ByHazard):
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return -x

    def hazard(self, x: Any) -> Any:
        return x

    at_hazard = hazard

    def mean(self) -> Any:
        return 1.0

    var = entropy = mean


@family("weibull_min")
class Weibull(ByHazard):
    c: Any
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return np.log(self.c) + special.xlogy(self.c - 1, x) - self.hazard(x)

    def hazard(self, x: Any) -> Any:
        return x**self.c

    def at_hazard(self, hazard: Any) -> Any:
        return hazard ** (1 / self.c)

    def mean(self) -> Any:
        return np.exp(special.gammaln(1 + 1 / self.c))

    def var(self) -> Any:
        return self.mean() ** 2 * np.expm1(special.gammaln(1 + 2 / self.c) - 2 * special.gammaln(1 + 1 / self.c))

    def entropy(self) -> Any:
        return np.euler_gamma * (1 - 1 / self.c) - np.log(self.c) + 1


@family("rayleigh")
class Rayleigh(ByHazard):
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return np.log(x) - self.hazard(x)

    def hazard(self, x: Any) -> Any:
        return x * x / 2

    def at_hazard(self, hazard: Any) -> Any:
        return np.sqrt(2 * hazard)

    def mean(self) -> Any:
        return math.sqrt(math.pi / 2)

    def var(self) -> Any:
        return 2 - math.pi / 2

    def entropy(self) -> Any:
        return 1 + (np.euler_gamma - LOG_2) / 2


@family("pareto")
class Pareto(ByHazard):
    b: Any
    low = 1.0

    def log_density(self, x: Any) -> Any:
        return np.log(self.b) - (self.b + 1) * np.log(x)

    def hazard(self, x: Any) -> Any:
        return self.b * np.log(x)

    def at_hazard(self, hazard: Any) -> Any:
        return np.exp(hazard / self.b)

    def mean(self) -> Any:
        return np.where(self.b > 1, self.b / (self.b - 1), math.inf)

    def var(self) -> Any:
        return np.where(self.b > 2, self.b / (self.b - 2) / (self.b - 1) ** 2, math.inf)

    def entropy(self) -> Any:
        return 1 + 1 / self.b - np.log(self.b)


@family("gamma")
class Gamma(Family):
    a: Any
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return special.xlogy(self.a - 1, x) - x - special.gammaln(self.a)

    def cdf(self, x: Any) -> Any:
        return special.gammainc(self.a, x)

    def sf(self, x: Any) -> Any:
        return special.gammaincc(self.a, x)

    def ppf(self, q: Any) -> Any:
        return special.gammaincinv(self.a, q)

    def isf(self, q: Any) -> Any:
        return special.gammainccinv(self.a, q)

    def mean(self) -> Any:
        return self.a

    var = mean

    def entropy(self) -> Any:
        return self.a + special.gammaln(self.a) + (1 - self.a) * special.digamma(self.a)


class _Transformed(Family):
    """The distribution of an increasing function of another. `inner` undoes that function, and `outer` applies it."""

    low = 0.0
    base: Any
    inner: Any
    outer: Any

    def cdf(self, x: Any) -> Any:
        return self.base().cdf(self.inner(x))

    def sf(self, x: Any) -> Any:
        return self.base().sf(self.inner(x))

    def logcdf(self, x: Any) -> Any:
        return self.base().logcdf(self.inner(x))

    def logsf(self, x: Any) -> Any:
        return self.base().logsf(self.inner(x))

    def ppf(self, q: Any) -> Any:
        return self.outer(self.base().ppf(q))

    def isf(self, q: Any) -> Any:
        return self.outer(self.base().isf(q))


@family("chi2")
class ChiSquared(_Transformed):
    df: Any

    def base(self) -> Family:
        return Gamma(a=self.df / 2)

    def inner(self, x: Any) -> Any:
        return x / 2

    def outer(self, x: Any) -> Any:
        return 2 * x

    def log_density(self, x: Any) -> Any:
        return self.base().log_density(x / 2) - LOG_2

    def mean(self) -> Any:
        return self.df

    def var(self) -> Any:
        return 2 * self.df

    def entropy(self) -> Any:
        return self.base().entropy() + LOG_2


@family("lognorm")
class LogNormal(_Transformed):
    s: Any
    base = Normal

    def inner(self, x: Any) -> Any:
        return np.log(x) / self.s

    def outer(self, x: Any) -> Any:
        return np.exp(self.s * x)

    def log_density(self, x: Any) -> Any:
        return np.where(x == 0, -math.inf, Normal().log_density(self.inner(x)) - np.log(x) - np.log(self.s))

    def mean(self) -> Any:
        return np.exp(self.s**2 / 2)

    def var(self) -> Any:
        return np.exp(self.s**2) * np.expm1(self.s**2)

    def entropy(self) -> Any:
        return Normal().entropy() + np.log(self.s)


@family("invgamma")
class InverseGamma(Family):
    a: Any
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return np.where(x == 0, -math.inf, -(self.a + 1) * np.log(x) - 1 / x - special.gammaln(self.a))

    def cdf(self, x: Any) -> Any:
        return special.gammaincc(self.a, 1 / x)

    def sf(self, x: Any) -> Any:
        return special.gammainc(self.a, 1 / x)

    def ppf(self, q: Any) -> Any:
        return 1 / special.gammainccinv(self.a, q)

    def isf(self, q: Any) -> Any:
        return 1 / special.gammaincinv(self.a, q)

    def mean(self) -> Any:
        return np.where(self.a > 1, 1 / (self.a - 1), math.inf)

    def var(self) -> Any:
        return np.where(self.a > 2, 1 / (self.a - 2) / (self.a - 1) ** 2, math.inf)

    def entropy(self) -> Any:
        return self.a + special.gammaln(self.a) - (1 + self.a) * special.digamma(self.a)


@family("halfnorm")
class HalfNormal(Family):
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return LOG_2 + Normal().log_density(x)

    def cdf(self, x: Any) -> Any:
        return special.erf(x / math.sqrt(2))

    def sf(self, x: Any) -> Any:
        return 2 * special.ndtr(-x)

    def logsf(self, x: Any) -> Any:
        return np.where(x < 0.5, np.log1p(-self.cdf(x)), LOG_2 + special.log_ndtr(-x))

    def ppf(self, q: Any) -> Any:
        return math.sqrt(2) * special.erfinv(q)

    def isf(self, q: Any) -> Any:
        return -special.ndtri(q / 2)

    def mean(self) -> Any:
        return math.sqrt(2 / math.pi)

    def var(self) -> Any:
        return 1 - 2 / math.pi

    def entropy(self) -> Any:
        return Normal().entropy() - LOG_2


@family("halfcauchy")
class HalfCauchy(Family):
    low = 0.0

    def log_density(self, x: Any) -> Any:
        return LOG_2 + Cauchy().log_density(x)

    def cdf(self, x: Any) -> Any:
        return 2 / math.pi * np.arctan(x)

    def sf(self, x: Any) -> Any:
        return 2 * Cauchy().sf(x)

    def ppf(self, q: Any) -> Any:
        return np.where(q < 0.5, np.tan(math.pi / 2 * q), self.isf(1 - q))

    def isf(self, q: Any) -> Any:
        return Cauchy().isf(q / 2)

    def mean(self) -> Any:
        return math.inf

    var = mean

    def entropy(self) -> Any:
        return Cauchy().entropy() - LOG_2
