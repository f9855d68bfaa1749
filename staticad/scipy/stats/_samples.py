"""Statistics of samples, and the density that is estimated from one."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from staticad.frontend.ufuncs import as_inexact
from staticad.numpy._mirror import Either, Traced, Unbuilt, mirrors
from staticad.scipy import linalg
from staticad.scipy import special as traced_special
from staticad.scipy._classes import constructs
from staticad.scipy._operands import as_real, nan_unless
from staticad.scipy.stats._families import LOG_2PI


@mirrors(stats.zscore)
def zscore(a: Traced, axis: int | None = 0, ddof: int = 0, nan_policy: Unbuilt = "propagate") -> Any:
    a = as_inexact(a)
    mean, spread = a.mean(axis, keepdims=True), a.std(axis, ddof=ddof, keepdims=True)
    # Equal values have no score, although rounding may leave them a spread.
    return nan_unless(spread > np.finfo(a.dtype).eps * abs(mean), (a - mean) / spread)


@mirrors(stats.sem)
def sem(
    a: Traced, axis: int | None = 0, ddof: int = 1, nan_policy: Unbuilt = "propagate", *, keepdims: bool = False
) -> Any:
    return a.std(axis, ddof=ddof, keepdims=keepdims) / (a.size if axis is None else a.shape[axis]) ** 0.5


@mirrors(stats.entropy)
def entropy(
    pk: Traced,
    qk: Traced = None,
    base: float | None = None,
    axis: int | None = 0,
    *,
    nan_policy: Unbuilt = "propagate",
    keepdims: bool = False,
) -> Any:
    if base is not None and base <= 0:
        raise ValueError("base must be positive")
    weights = [pk] if qk is None else np.broadcast_arrays(pk, qk)
    shares = [x / x.sum(axis, keepdims=True) for x in weights]
    total = (special.entr if qk is None else special.rel_entr)(*shares).sum(axis, keepdims=keepdims)
    return total if base is None else total / math.log(base)


class Kernels(NamedTuple):
    """Normal distributions of one covariance, around the columns of `dataset`."""

    dataset: Any
    weights: Any
    covariance: Any
    factor: Any

    @classmethod
    def of(cls, plain: Any) -> Kernels:
        return cls(plain.dataset, plain.weights, plain.covariance, plain.factor)

    def evaluate(self: Either, points: Traced) -> Any:
        exponents, log_peak = self._exponents(points)
        return (np.exp(exponents + log_peak) * self.weights).sum(-1)

    def pdf(self: Either, x: Traced) -> Any:
        return self.evaluate(x)

    def __call__(self: Either, points: Traced) -> Any:
        return self.evaluate(points)

    def logpdf(self: Either, x: Traced) -> Any:
        exponents, log_peak = self._exponents(x)
        return traced_special.logsumexp(exponents, axis=-1, b=self.weights) + log_peak

    def _exponents(self, points: Any) -> tuple[Any, Any]:
        """For each point and each kernel; and the logarithm of a kernel's largest value."""
        points, size = np.atleast_2d(as_real(points)), len(self.dataset)
        if tuple(points.shape) == (1, size):
            points = points.T
        if points.ndim != 2 or len(points) != size:
            raise ValueError(f"points of shape {points.shape} do not go with data in {size} dimensions")
        factor = np.linalg.cholesky(as_real(self.covariance))
        x, centres = (
            linalg.solve_triangular(factor, a, lower=True, check_finite=False) for a in (points, self.dataset)
        )
        squares = ((x[:, :, None] - centres[:, None]) ** 2).sum(0)
        return -squares / 2, -size * LOG_2PI / 2 - np.log(factor.diagonal()).sum()


@constructs(stats.gaussian_kde, Kernels)
def kernels(dataset: Traced, bw_method: Either = None, weights: Traced = None) -> Kernels:
    dataset = np.atleast_2d(as_real(dataset))
    size, count = dataset.shape
    weights = as_real(np.ones(count) if weights is None else weights)
    if weights.shape != (count,) or count <= max(size - 1, 1):
        raise ValueError(f"data of shape {dataset.shape} need more points than dimensions, and a weight for each")
    weights = weights / weights.sum()
    effective_count = 1 / (weights**2).sum()
    if callable(bw_method):
        raise TypeError("a function as bw_method is not built for traced values; pass the factor itself")
    if bw_method is None or isinstance(bw_method, str):
        scales = {None: 1.0, "scott": 1.0, "silverman": (size + 2) / 4}
        if bw_method not in scales:
            raise ValueError(f"bw_method must be 'scott', 'silverman' or a number, got {bw_method!r}")
        bw_method = (effective_count * scales[bw_method]) ** (-1 / (size + 4))
    gaps = dataset - (dataset * weights).sum(1, keepdims=True)
    covariance = (gaps * weights) @ gaps.T / (1 - 1 / effective_count)
    return Kernels(dataset, weights, covariance * bw_method**2, bw_method)
