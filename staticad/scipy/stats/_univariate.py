"""A family with its parameters, shifted and scaled, and with SciPy's values where its formulas do not hold."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from staticad.scipy._operands import as_real, nan_unless
from staticad.scipy.stats._distributions import LAWS
from staticad.scipy.stats._families import Family

F = TypeVar("F", bound=type[Family])


def family(name: str) -> Callable[[F], F]:
    """Declare the standard form of SciPy's distribution of this name."""

    def declare(cls: F) -> F:
        LAWS[name] = functools.partial(Univariate, cls)
        return cls

    return declare


def _signature(cls: type[Family]) -> inspect.Signature:
    defaults: dict[str, Any] = dict.fromkeys(inspect.get_annotations(cls), inspect.Parameter.empty)
    defaults |= {"loc": 0.0} if cls.is_discrete else {"loc": 0.0, "scale": 1.0}
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind, default=value) for name, value in defaults.items()])


def _is_unbounded(end: Any) -> bool:
    return isinstance(end, float) and math.isinf(end)


class Univariate:
    def __init__(self, cls: type[Family], /, *args: Any, **kwargs: Any) -> None:
        given = {"loc": 0.0, "scale": 1.0} | _signature(cls).bind(*args, **kwargs).arguments
        parameters = {name: as_real(value) for name, value in given.items()}
        self._loc, self._scale = parameters.pop("loc"), parameters.pop("scale")
        self._family = cls(**parameters)
        self._is_valid = functools.reduce(operator.and_, self._family.conditions(), self._scale > 0)

    def _standard(self, x: Any) -> Any:
        return (as_real(x) - self._loc) / self._scale

    def _placed(self, standard: Any) -> Any:
        return nan_unless(self._is_valid, standard * self._scale + self._loc)

    def _summary(self, value: Any) -> Any:
        """It has the shape of all parameters, whether it depends on them or not."""
        return nan_unless(self._is_valid & ~np.isnan(self._loc), value)

    def _density(self, x: Any, of_log: Callable[[Any], Any], outside: float) -> Any:
        family, z = self._family, self._standard(x)
        point = np.floor(z) if family.is_discrete else z
        log = family.log_density(point) - np.log(self._scale)
        value = of_log(log)
        if outside == 0 and not family.is_discrete:  # Where it vanishes at an end, its logarithm has no slope.
            value = np.where(log == -math.inf, outside, value)
        if not _is_unbounded(family.low):
            value = np.where(z < family.low, outside, value)
        if not _is_unbounded(family.high):
            value = np.where(z > family.high, outside, value)
        return nan_unless(self._is_valid, np.where(z > point, outside, value) if family.is_discrete else value)

    def _tail(self, formula: Callable[[Any], Any], x: Any, below: float, above: float) -> Any:
        family, z = self._family, self._standard(x)
        value = formula(np.floor(z) if family.is_discrete else z)
        is_below = z < family.low if family.is_discrete else z <= family.low
        value = np.where(is_below, below, np.where(z >= family.high, above, value))
        return nan_unless(self._is_valid & ~np.isnan(z), value)

    def _quantile(self, formula: Callable[[Any], Any], q: Any) -> Any:
        q = as_real(q)
        return self._placed(nan_unless((q >= 0) & (q <= 1), formula(q)))

    def logpdf(self, x: Any) -> Any:
        return self._density(x, lambda log: log, -math.inf)

    def pdf(self, x: Any) -> Any:
        return self._density(x, np.exp, 0.0)

    logpmf, pmf = logpdf, pdf

    def cdf(self, x: Any) -> Any:
        return self._tail(self._family.cdf, x, 0.0, 1.0)

    def sf(self, x: Any) -> Any:
        return self._tail(self._family.sf, x, 1.0, 0.0)

    def logcdf(self, x: Any) -> Any:
        return self._tail(self._family.logcdf, x, -math.inf, 0.0)

    def logsf(self, x: Any) -> Any:
        return self._tail(self._family.logsf, x, 0.0, -math.inf)

    def ppf(self, q: Any) -> Any:
        return self._quantile(self._family.ppf, q)

    def isf(self, q: Any) -> Any:
        return self._quantile(self._family.isf, q)

    def median(self) -> Any:
        return self.ppf(0.5)

    def interval(self, confidence: Any) -> tuple[Any, Any]:
        confidence = as_real(confidence)
        tail = nan_unless((confidence >= 0) & (confidence <= 1), (1 - confidence) / 2)
        return self.ppf(tail), self.isf(tail)

    def support(self) -> tuple[Any, Any]:
        return self._placed(self._family.low), self._placed(self._family.high)

    def mean(self) -> Any:
        return self._placed(self._family.mean())

    def var(self) -> Any:
        return self._summary(self._family.var() * self._scale * self._scale)

    def std(self) -> Any:
        return self._summary(np.sqrt(self._family.var()) * self._scale)

    def entropy(self) -> Any:
        return self._summary(self._family.entropy() + np.log(self._scale))
