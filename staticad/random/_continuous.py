"""Samplers of real numbers.

Each is a smooth function of its parameters and of numbers that depend on the key alone. So its derivatives are the
reparameterized ones at every order, and they agree with differences at a fixed key. An invalid parameter gives NaN.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.ufuncs import as_numpy
from staticad.ir import FLOAT64
from staticad.numpy._mirror import Traced
from staticad.ops import arithmetic, special
from staticad.random._keys import folded, fractions, inner_fractions, normals
from staticad.random._samplers import as_floats, constant, sampler, shape_for, widened


def _special(function: str, *operands: Any) -> Any:
    return as_numpy(special.special, function, operands)


def _only_where(is_valid: Any, drawn: Any) -> Any:
    """A factor, so that the derivatives are NaN too."""
    return drawn * np.where(is_valid, 1.0, np.nan)


@sampler
def uniform(key: Traced, shape: Any = (), dtype: Any = None, minval: Traced = 0.0, maxval: Traced = 1.0) -> Any:
    """Uniform from `minval` up to, but without, `maxval`."""
    low, high = widened(shape, minval, maxval)
    drawn = 2 * (fractions(key, low.shape) * (high / 2 - low / 2) + low / 2)  # The whole width may overflow.
    drawn, low, high = (as_floats(x, dtype, minval, maxval) for x in (drawn, low, high))
    return np.where((drawn == high) & (low != high), low, drawn)  # Rounding can reach the end.


@sampler
def normal(key: Traced, shape: Any = (), dtype: Any = None) -> Any:
    """Normal, with mean 0 and variance 1."""
    return as_floats(normals(key, shape_for(shape)), dtype)


@sampler
def lognormal(key: Traced, sigma: Traced = 1.0, shape: Any = None, dtype: Any = None) -> Any:
    """The exponential of a normal number with mean 0 and standard deviation `sigma`."""
    [spread] = widened(shape, sigma)
    return as_floats(np.exp(spread * normals(key, spread.shape)), dtype, sigma)


@sampler
def truncated_normal(key: Traced, lower: Traced, upper: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """Standard normal, on condition that it lies between `lower` and `upper`. Either may be infinite."""
    # No derivative goes through an infinite bound, which is often a quotient such as `(inf - mean) / scale`.
    a, b = (np.where(np.isinf(x), constant(x), x) for x in widened(shape, lower, upper))
    u = inner_fractions(key, a.shape)
    # The logarithm of the distribution function is accurate on the left, so an interval on the right is mirrored.
    is_mirrored = a > -b
    sign = np.where(is_mirrored, -1.0, 1.0)
    level = np.logaddexp(np.log1p(-u) + _special("log_ndtr", sign * a), np.log(u) + _special("log_ndtr", sign * b))
    drawn = sign * _special("ndtri_exp", np.minimum(level, 0))
    drawn = drawn + constant(np.clip(drawn, a, b) - drawn)
    return as_floats(_only_where(a <= b, drawn), dtype, lower, upper)


@sampler
def multivariate_normal(
    key: Traced, mean: Traced, cov: Traced, shape: Any = None, dtype: Any = None, method: str = "cholesky"
) -> Any:
    """Normal vectors along a last axis, after the axes of `shape`. For a singular `cov`, take `"svd"` or `"eigh"`."""
    if mean.ndim < 1 or cov.shape[-2:] != (mean.shape[-1], mean.shape[-1]):
        raise ValueError(
            f"expected a mean of shape [..., n] and a cov of [..., n, n], got {mean.shape} and {cov.shape}"
        )
    batch = shape_for(shape, mean.shape[:-1], cov.shape[:-2])
    noise = normals(key, (*batch, mean.shape[-1]))
    factor = _factor(cov.astype(FLOAT64), method)
    spread = noise @ factor.mT if factor.ndim == 2 else (factor @ noise[..., None])[..., 0]
    return as_floats(mean + spread, dtype, mean, cov)


def _factor(cov: Any, method: str) -> Any:
    if method == "cholesky":
        return np.linalg.cholesky(cov)
    if method not in ("eigh", "svd"):
        raise ValueError(f"method must be 'cholesky', 'eigh' or 'svd', got {method!r}")
    variances, axes = np.linalg.eigh(cov)
    is_rounding = abs(variances) <= 16 * cov.shape[-1] * np.finfo(FLOAT64).eps * variances[..., -1:]
    return axes * np.sqrt(np.where(is_rounding, 0, variances))[..., None, :]


@sampler
def exponential(key: Traced, shape: Any = (), dtype: Any = None) -> Any:
    """Exponential, with mean 1."""
    return as_floats(-np.log1p(-fractions(key, shape_for(shape))), dtype)


@sampler
def laplace(key: Traced, shape: Any = (), dtype: Any = None) -> Any:
    """With the density `exp(-abs(x)) / 2`."""
    u = inner_fractions(key, shape_for(shape))
    return as_floats(np.sign(0.5 - u) * np.log(2 * np.minimum(u, 1 - u)), dtype)


@sampler
def logistic(key: Traced, shape: Any = (), dtype: Any = None) -> Any:
    """With the sigmoid as its distribution function."""
    u = inner_fractions(key, shape_for(shape))
    return as_floats(np.log(u / (1 - u)), dtype)


@sampler
def gumbel(key: Traced, shape: Any = (), dtype: Any = None) -> Any:
    """With the distribution function `exp(-exp(-x))`."""
    return as_floats(-np.log(-np.log(inner_fractions(key, shape_for(shape)))), dtype)


@sampler
def cauchy(key: Traced, shape: Any = (), dtype: Any = None) -> Any:
    """With the density `1 / (pi * (1 + x**2))`."""
    return as_floats(np.tan(np.pi * (fractions(key, shape_for(shape)) - 0.5)), dtype)


def _gammas(key: Any, a: Any) -> Any:
    return _only_where(a > 0, _special("gammaincinv", a, inner_fractions(key, a.shape)))


def _log_gammas(key: Any, a: Any) -> Any:
    """A draw for `a + 1`, times `u ** (1 / a)`, is one for `a`. Unlike that, it never underflows."""
    return _only_where(a > 0, np.log(_gammas(key, a + 1)) + np.log(inner_fractions(folded(key, 0), a.shape)) / a)


@sampler
def gamma(key: Traced, a: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """Gamma, with the shape parameter `a` and scale 1."""
    return as_floats(_gammas(key, *widened(shape, a)), dtype, a)


@sampler
def loggamma(key: Traced, a: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """The logarithm of a gamma number. It is finite for an `a` so small that the number itself would be zero."""
    return as_floats(_log_gammas(key, *widened(shape, a)), dtype, a)


@sampler
def chisquare(key: Traced, df: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """Chi-squared, with `df` degrees of freedom."""
    [degrees] = widened(shape, df)
    return as_floats(2 * _gammas(key, degrees / 2), dtype, df)


@sampler
def t(key: Traced, df: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """Student's t, with `df` degrees of freedom."""
    [degrees] = widened(shape, df)
    log_variance = _log_gammas(folded(key, 0), degrees / 2) - np.log(degrees / 2)
    return as_floats(normals(key, degrees.shape) * np.exp(-0.5 * log_variance), dtype, df)


@sampler
def beta(key: Traced, a: Traced, b: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """Beta, with the mean `a / (a + b)`."""
    first, second = (_log_gammas(folded(key, i), x) for i, x in enumerate(widened(shape, a, b)))
    return as_floats(as_numpy(arithmetic.sigmoid, first - second), dtype, a, b)


@sampler
def dirichlet(key: Traced, alpha: Traced, shape: Any = None, dtype: Any = None) -> Any:
    """Vectors that sum to one along a last axis, after the axes of `shape`, with the concentrations `alpha`."""
    if not alpha.ndim:
        raise ValueError("alpha must have a last axis, with a concentration for each part")
    logs = _log_gammas(key, *widened((*shape_for(shape, alpha.shape[:-1]), alpha.shape[-1]), alpha))
    parts = np.exp(logs - constant(logs.max(-1, keepdims=True)))
    return as_floats(parts / parts.sum(-1, keepdims=True), dtype, alpha)
