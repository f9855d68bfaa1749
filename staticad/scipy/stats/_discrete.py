"""Families on the integers. Their formulas get whole numbers, so the derivative by a count is zero."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from staticad.scipy.stats._families import ByHazard, Family
from staticad.scipy.stats._univariate import family


def _log_choose(n: Any, k: Any) -> Any:
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


def _log_trials(successes: Any, failures: Any, p: Any) -> Any:
    """An outcome that never occurs adds nothing, also to the derivative where it is impossible."""
    return np.where(successes == 0, 0.0, successes * np.log(p)) + np.where(failures == 0, 0.0, failures * np.log1p(-p))


class _Counts(Family):
    is_discrete = True
    low = 0.0


class _OfTrials(_Counts):
    n: Any

    @property
    def high(self) -> Any:
        return np.floor(self.n)

    def conditions(self) -> list[Any]:
        return [self.n >= 0, self.n == self.high]


@family("bernoulli")
class Bernoulli(_Counts):
    p: Any
    high = 1.0

    def conditions(self) -> list[Any]:
        return [self.p >= 0, self.p <= 1]

    def log_density(self, k: Any) -> Any:
        return _log_trials(k, 1 - k, self.p)

    def cdf(self, k: Any) -> Any:
        return 1 - self.sf(k)

    def sf(self, k: Any) -> Any:
        return self.p  # Between the ends of the support, k is 0.

    def mean(self) -> Any:
        return self.p

    def var(self) -> Any:
        return self.p * (1 - self.p)

    def entropy(self) -> Any:
        return -_log_trials(self.p, 1 - self.p, self.p)


@family("binom")
class Binomial(_OfTrials):
    n: Any
    p: Any

    def conditions(self) -> list[Any]:
        return [*super().conditions(), self.p >= 0, self.p <= 1]

    def log_density(self, k: Any) -> Any:
        return _log_choose(self.high, k) + _log_trials(k, self.high - k, self.p)

    def cdf(self, k: Any) -> Any:
        return special.betaincc(k + 1, self.high - k, self.p)

    def sf(self, k: Any) -> Any:
        return special.betainc(k + 1, self.high - k, self.p)

    def mean(self) -> Any:
        return self.high * self.p

    def var(self) -> Any:
        return self.mean() * (1 - self.p)


@family("betabinom")
class BetaBinomial(_OfTrials):
    n: Any
    a: Any
    b: Any

    def conditions(self) -> list[Any]:
        return [*super().conditions(), self.a > 0, self.b > 0]

    def log_density(self, k: Any) -> Any:
        n, a, b = self.high, self.a, self.b
        return _log_choose(n, k) + special.betaln(k + a, n - k + b) - special.betaln(a, b)

    def mean(self) -> Any:
        return self.high * self.a / (self.a + self.b)

    def var(self) -> Any:
        total = self.a + self.b
        return self.mean() * self.b / total * (total + self.high) / (total + 1)


@family("poisson")
class Poisson(_Counts):
    mu: Any

    def conditions(self) -> list[Any]:
        return [self.mu >= 0]

    def log_density(self, k: Any) -> Any:
        return np.where(k == 0, 0.0, k * np.log(self.mu)) - self.mu - special.gammaln(k + 1)

    def cdf(self, k: Any) -> Any:
        return special.gammaincc(k + 1, self.mu)

    def sf(self, k: Any) -> Any:
        return special.gammainc(k + 1, self.mu)

    def mean(self) -> Any:
        return self.mu

    var = mean


@family("nbinom")
class NegativeBinomial(_Counts):
    n: Any
    p: Any

    def conditions(self) -> list[Any]:
        return [*super().conditions(), self.p <= 1]

    def log_density(self, k: Any) -> Any:
        return _log_trials(self.n, k, self.p) - np.log(self.n + k) - special.betaln(self.n, k + 1)

    def cdf(self, k: Any) -> Any:
        return special.betainc(self.n, k + 1, self.p)

    def sf(self, k: Any) -> Any:
        return special.betaincc(self.n, k + 1, self.p)

    def mean(self) -> Any:
        return self.n * (1 - self.p) / self.p

    def var(self) -> Any:
        return self.mean() / self.p


@family("geom")
class Geometric(_Counts, ByHazard):
    p: Any
    low = 1.0

    def conditions(self) -> list[Any]:
        return [self.p > 0, self.p <= 1]

    def log_density(self, k: Any) -> Any:
        return _log_trials(1.0, k - 1, self.p)

    def hazard(self, k: Any) -> Any:
        return -k * np.log1p(-self.p)

    def mean(self) -> Any:
        return 1 / self.p

    def var(self) -> Any:
        return (1 - self.p) / self.p / self.p

    def entropy(self) -> Any:
        return Bernoulli(p=self.p).entropy() / self.p
