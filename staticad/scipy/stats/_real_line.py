"""Continuous families on the whole line."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from staticad.scipy.stats._families import LOG_2, LOG_2PI, ByHazard, Family, Symmetric, log1mexp, log1p_square, series
from staticad.scipy.stats._univariate import family


@family("norm")
class Normal(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -0.5 * x * x - LOG_2PI / 2

    def cdf(self, x: Any) -> Any:
        return special.ndtr(x)

    def logcdf(self, x: Any) -> Any:
        return special.log_ndtr(x)

    def ppf(self, q: Any) -> Any:
        return special.ndtri(q)

    def var(self) -> Any:
        return 1.0

    def entropy(self) -> Any:
        return (1 + LOG_2PI) / 2


@family("t")
class Student(Symmetric):
    df: Any

    def _unless_normal(self, value: Any, limit: Any) -> Any:
        return np.where(np.isinf(self.df), limit, value)

    def _log_peak(self) -> Any:
        return -special.betaln(self.df / 2, 0.5) - np.log(self.df) / 2

    def log_density(self, x: Any) -> Any:
        value = self._log_peak() - (self.df + 1) / 2 * log1p_square(x / np.sqrt(self.df))
        return self._unless_normal(value, Normal().log_density(x))

    def cdf(self, x: Any) -> Any:
        return special.stdtr(self.df, x)

    def ppf(self, q: Any) -> Any:
        return np.where(q == 0, -math.inf, np.where(q == 1, math.inf, special.stdtrit(self.df, q)))

    def mean(self) -> Any:
        return np.where(self.df > 1, 0.0, math.inf)

    def var(self) -> Any:
        return np.where(self.df > 2, 1 + 2 / (self.df - 2), np.where(self.df > 1, math.inf, math.nan))

    def entropy(self) -> Any:
        half = self.df / 2
        value = (half + 0.5) * (special.digamma(half + 0.5) - special.digamma(half)) - self._log_peak()
        return self._unless_normal(value, Normal().entropy())


@family("cauchy")
class Cauchy(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -math.log(math.pi) - log1p_square(x)

    def cdf(self, x: Any) -> Any:
        return np.arctan2(1.0, -x) / math.pi

    def ppf(self, q: Any) -> Any:
        """The tangent is taken far from its poles, where its argument would lose digits."""
        tails = np.where(q < 0.5, -1.0, 1.0) / np.tan(math.pi * np.minimum(q, 1 - q))
        return np.where(abs(q - 0.5) < 0.25, np.tan(math.pi * (q - 0.5)), tails)

    def mean(self) -> Any:
        return math.nan

    var = mean

    def entropy(self) -> Any:
        return math.log(4 * math.pi)


@family("laplace")
class Laplace(Symmetric):
    def log_density(self, x: Any) -> Any:
        return -abs(x) - LOG_2

    def cdf(self, x: Any) -> Any:
        return np.where(x < 0, np.exp(x) / 2, 1 - np.exp(-x) / 2)

    def logcdf(self, x: Any) -> Any:
        return np.where(x < 0, x - LOG_2, np.log1p(-np.exp(-x) / 2))

    def ppf(self, q: Any) -> Any:
        return np.where(q < 0.5, np.log(2 * q), -np.log(2 * (1 - q)))

    def var(self) -> Any:
        return 2.0

    def entropy(self) -> Any:
        return 1 + LOG_2


@family("logistic")
class Logistic(Symmetric):
    def log_density(self, x: Any) -> Any:
        return special.log_expit(x) + special.log_expit(-x)

    def cdf(self, x: Any) -> Any:
        return special.expit(x)

    def logcdf(self, x: Any) -> Any:
        return special.log_expit(x)

    def ppf(self, q: Any) -> Any:
        return special.logit(q)

    def var(self) -> Any:
        return math.pi**2 / 3

    def entropy(self) -> Any:
        return 2.0


@family("gumbel_l")
class LeftGumbel(ByHazard):
    def log_density(self, x: Any) -> Any:
        return x - np.exp(x)

    def hazard(self, x: Any) -> Any:
        return np.exp(x)

    def at_hazard(self, hazard: Any) -> Any:
        return np.log(hazard)

    def logcdf(self, x: Any) -> Any:
        """Far to the left, a series goes on where the hazard underflows."""
        hazard = np.exp(x)
        return np.where(x < -10, x - hazard / 2 + hazard * hazard / 24, log1mexp(-hazard))

    def mean(self) -> Any:
        return -np.euler_gamma

    def var(self) -> Any:
        return math.pi**2 / 6

    def entropy(self) -> Any:
        return 1 + np.euler_gamma


@family("gumbel_r")
class RightGumbel(Family):
    _mirrored = LeftGumbel()
    var, entropy = _mirrored.var, _mirrored.entropy

    def log_density(self, x: Any) -> Any:
        return self._mirrored.log_density(-x)

    def cdf(self, x: Any) -> Any:
        return self._mirrored.sf(-x)

    def sf(self, x: Any) -> Any:
        return self._mirrored.cdf(-x)

    def logcdf(self, x: Any) -> Any:
        return self._mirrored.logsf(-x)

    def logsf(self, x: Any) -> Any:
        return self._mirrored.logcdf(-x)

    def ppf(self, q: Any) -> Any:
        return -self._mirrored.isf(q)

    def isf(self, q: Any) -> Any:
        return -self._mirrored.ppf(q)

    def mean(self) -> Any:
        return np.euler_gamma


@family("gennorm")
class GeneralizedNormal(Symmetric):
    beta: Any

    def _power(self, x: Any) -> Any:
        """Not through `abs`, whose slope of zero at zero would hide the curvature for beta = 2."""
        return np.where((x == 0) & (self.beta <= 1), 0.0, np.where(x < 0, -x, x) ** self.beta)

    def _log_peak(self) -> Any:
        return -LOG_2 - special.gammaln(1 + 1 / self.beta)

    def log_density(self, x: Any) -> Any:
        return self._log_peak() - self._power(x)

    def cdf(self, x: Any) -> Any:
        """Near zero it is a series, since the incomplete gamma function has no slope there."""
        power, a = self._power(x), 1 / self.beta
        central = 0.5 + x * np.exp(self.log_density(x)) * series([1 / (a + k) for k in range(1, 9)], power)
        tail = special.gammaincc(a, power) / 2
        return np.where(power < 0.01, central, np.where(x < 0, tail, 1 - tail))

    def var(self) -> Any:
        return np.exp(special.gammaln(3 / self.beta) - special.gammaln(1 / self.beta))

    def entropy(self) -> Any:
        return 1 / self.beta - self._log_peak()


@family("skewnorm")
class SkewNormal(Family):
    a: Any

    def conditions(self) -> list[Any]:
        return [np.isfinite(self.a)]

    def log_density(self, x: Any) -> Any:
        return LOG_2 + Normal().log_density(x) + special.log_ndtr(self.a * x)

    def _is_in_short_tail(self, x: Any) -> Any:
        return (x < 0) & (self.a * x < -3)

    def _log_short_tail(self, x: Any) -> Any:
        """Owen's formula cancels there. The cdf is the integral of exp(-x² (1 + t²) / 2) / (1 + t²) / pi over t > a.

        With u = x² (t² - a²) / 2 as the variable, that suits the Gauss-Laguerre rule.
        """
        u, weights = special.roots_laguerre(24)
        squares = self.a[..., None] ** 2 + 2 * u / x[..., None] ** 2
        integral = (weights / np.sqrt(squares) / (1 + squares)).sum(-1)
        return np.log(integral / (math.pi * x * x)) - x * x * (1 + self.a**2) / 2

    def cdf(self, x: Any) -> Any:
        owen = special.ndtr(x) - 2 * special.owens_t(x, self.a)
        return np.where(self._is_in_short_tail(x), np.exp(self._log_short_tail(x)), owen)

    def logcdf(self, x: Any) -> Any:
        return np.where(self._is_in_short_tail(x), self._log_short_tail(x), super().logcdf(x))

    def sf(self, x: Any) -> Any:
        return SkewNormal(a=-self.a).cdf(-x)

    def logsf(self, x: Any) -> Any:
        return SkewNormal(a=-self.a).logcdf(-x)

    def mean(self) -> Any:
        return math.sqrt(2 / math.pi) * self.a / np.hypot(1.0, self.a)

    def var(self) -> Any:
        return 1 - self.mean() ** 2


@family("vonmises")
class VonMises(Family):
    """As in SciPy, its density repeats along the line."""

    kappa: Any

    def conditions(self) -> list[Any]:
        return [self.kappa >= 0]

    def _log_peak(self) -> Any:
        return -LOG_2PI - np.log(special.i0e(self.kappa))

    def log_density(self, x: Any) -> Any:
        return self._log_peak() - 2 * self.kappa * np.sin(x / 2) ** 2

    def mean(self) -> Any:
        return 0.0

    def entropy(self) -> Any:
        return self.kappa * (1 - special.i1e(self.kappa) / special.i0e(self.kappa)) - self._log_peak()
