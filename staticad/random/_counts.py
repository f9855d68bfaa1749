"""Samplers of whole numbers. They have no derivatives, and an invalid parameter fails the run."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.control.loops import while_loop
from staticad.frontend.ufuncs import as_numpy, kind_of
from staticad.ir import INT64
from staticad.numpy._mirror import Traced
from staticad.ops import arithmetic, special
from staticad.random._keys import bits, folded, fractions, inner_fractions
from staticad.random._samplers import as_counts, checked, constant, sampler, shape_for, widened

_LARGEST_COUNT = 2.0**53  # Beyond it, floats skip whole numbers.
_LARGEST_RATE = 1e12  # The logarithm of a probability is then still good to two digits.
_LEAST_FOR_REJECTION = 10.0


@sampler
def randint(key: Traced, shape: Any, minval: Traced, maxval: Traced, dtype: Any = "int64") -> Any:
    """Integers from `minval` up to, but without, `maxval`."""
    if kind_of(minval) != "i" or kind_of(maxval) != "i":
        raise TypeError(f"minval and maxval must be integers, got {minval.dtype} and {maxval.dtype}")
    low, high = minval.astype(INT64), maxval.astype(INT64)
    width = checked(high - low, (low < high) & (high - low > 0))  # It wraps if it does not fit.
    return as_counts(low + bits(key, shape_for(shape, low.shape, high.shape)) % np.maximum(width, 1), dtype)


@sampler
def bernoulli(key: Traced, p: Traced = 0.5, shape: Any = None) -> Any:
    """True with probability `p`."""
    [chance] = widened(shape, checked(constant(p * 1.0), (p >= 0) & (p <= 1)))
    return fractions(key, chance.shape) < chance


@sampler
def rademacher(key: Traced, shape: Any = (), dtype: Any = "int64") -> Any:
    """-1 or 1, each with probability one half."""
    return np.where(fractions(key, shape_for(shape)) < 0.5, -1, 1).astype(dtype)


@sampler
def binomial(key: Traced, n: Traced, p: Traced, shape: Any = None, dtype: Any = "int64") -> Any:
    """The number of successes in `n` trials, each with probability `p`."""
    trials, chance = map(constant, widened(shape, n, p))
    is_valid = (trials >= 0) & (trials < _LARGEST_COUNT) & (trials == np.floor(trials)) & (chance >= 0) & (chance <= 1)
    trials, u = np.where(is_valid, trials, 0), inner_fractions(key, trials.shape)

    def halved(low: Any, high: Any) -> tuple[Any, Any]:
        middle = low + np.floor((high - low) / 2)
        exceeds = u < as_numpy(special.special, "betainc", [middle + 1, trials - middle, chance])
        return np.where(exceeds & (low < high), middle + 1, low), np.where(exceeds, high, middle)

    count, _ = while_loop(lambda low, high: (low < high).any(), halved, [np.zeros_like(trials), trials])
    return as_counts(checked(count, is_valid), dtype)


@sampler
def poisson(key: Traced, lam: Traced, shape: Any = None, dtype: Any = "int64") -> Any:
    """Poisson, with the mean `lam`, which is at most 1e12."""
    [rate] = map(constant, widened(shape, lam))
    is_valid = (rate >= 0) & (rate <= _LARGEST_RATE)
    is_large = is_valid & (rate >= _LEAST_FOR_REJECTION)
    small = _by_inversion(key, np.where(is_valid & ~is_large, rate, 0))
    large = _by_rejection(key, np.where(is_large, rate, _LEAST_FOR_REJECTION), is_large)
    return as_counts(checked(np.where(is_large, large, small), is_valid), dtype)


def _by_inversion(key: Any, rate: Any) -> Any:
    """The probabilities of 0, 1, 2 and so on are taken from a uniform number, until it is used up."""

    def goes_on(rest: Any, term: Any) -> Any:
        return (rest >= 0) & (term > 2.0**-60)  # Their sum may round to below 1.

    def step(k: Any, count: Any, rest: Any, term: Any) -> tuple[Any, ...]:
        following = term * rate / (k + 1)
        return k + 1, np.where(goes_on(rest, term), k + 1, count), rest - following, following

    first = np.exp(-rate)
    start = [np.float64(0), np.zeros_like(rate), fractions(key, rate.shape) - first, first]
    return while_loop(lambda k, count, rest, term: goes_on(rest, term).any(), step, start)[1]


def _by_rejection(key: Any, rate: Any, is_wanted: Any) -> Any:
    """Hörmann's transformed rejection (PTRS, 1993), which accepts at least three quarters of its proposals."""
    b = 0.931 + 2.53 * np.sqrt(rate)
    a, scale = -0.059 + 0.02483 * b, 1.1239 + 1.1328 / (b - 3.4)

    def attempt(number: Any, count: Any, is_open: Any) -> tuple[Any, ...]:
        u, v = (inner_fractions(folded(key, 2 * number + i), rate.shape) for i in range(2))
        margin = np.minimum(u, 1 - u)
        k = np.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
        log_probability = k * np.log(rate) - rate - as_numpy(arithmetic.lgamma, np.maximum(k, 0) + 1)
        is_accepted = (k >= 0) & (np.log(v * scale / (a / margin**2 + b)) <= log_probability)
        return number + 1, np.where(is_open, k, count), is_open & ~is_accepted

    return while_loop(lambda _, count, is_open: is_open.any(), attempt, [0, np.zeros_like(rate), is_wanted])[1]
