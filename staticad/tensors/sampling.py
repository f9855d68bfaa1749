"""Random functions. Like the random ops, each draws anew in every run."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from staticad import random
from staticad.frontend.calls import apply
from staticad.numpy._mirror import Either, Traced, as_traced
from staticad.ops import auxiliary
from staticad.tensors.calls import Floats, op, tensor_function
from staticad.tensors.in_place import filled
from staticad.tensors.ordering import searchsorted


@tensor_function
def rand_like(input: Traced, *, dtype: Any = None) -> Any:
    """`rand` with the shape and the dtype of `input`."""
    return op.rand(input.shape, dtype or input.dtype)


@tensor_function
def randn_like(x: Traced, dtype: Any = None) -> Any:
    """`randn` with the shape and the dtype of `x`."""
    return op.randn(x.shape, dtype or x.dtype)


@tensor_function
def randint_like(x: Traced, low: int = 0, high: int | None = None, dtype: Any = None) -> Any:
    """`randint` with the shape and the dtype of `x`."""
    return op.randint(low, high, x.shape, dtype or x.dtype)


@tensor_function
def randperm(n: Any, dtype: Any = "int64") -> Any:
    """The numbers below `n`, in a random order."""
    return op.cast(op.argsort(op.rand([n], "float64")), dtype)


@tensor_function
def log_normal(mean: Either = 1.0, std: Either = 2.0, shape: Any = None) -> Any:
    """`exp(normal(mean, std, shape))`."""
    return op.exp(op.normal(mean, std, shape))


def _new_key() -> Any:
    return as_traced(op.randint(0, 2**53, []))


@tensor_function
def poisson(x: Floats) -> Any:
    """Counts from Poisson's distribution with the means `x`, in the dtype of `x`."""
    return random.poisson(_new_key(), x).astype(x.dtype)


@tensor_function
def binomial(count: Traced, prob: Floats) -> Any:
    """The number of successes in `count` trials, each with the probability `prob`."""
    return random.binomial(_new_key(), count, prob)


@tensor_function
def standard_gamma(x: Floats) -> Any:
    """Numbers from the gamma distribution with the shape parameters `x` and scale 1. It has a derivative by `x`."""
    return random.gamma(_new_key(), x, dtype=x.dtype)


def _fractions(shape: Any) -> Any:
    """Uniform on (0, 1], so that their logarithms are finite."""
    return 1 - as_traced(op.rand(shape, "float64"))


@tensor_function
def multinomial(x: Floats, num_samples: int = 1, replacement: bool = False) -> Any:
    """For each row of the weights `x`, positions that are drawn in proportion to them."""
    if x.ndim not in (1, 2) or num_samples < 1:
        raise ValueError(f"expected a vector or a matrix and num_samples >= 1, got shape {x.shape} and {num_samples}")
    weights = x.detach().astype(np.float64)
    are_enough = np.sum(weights > 0, -1) >= (1 if replacement else num_samples)
    checked = apply(auxiliary.passed, np.all(are_enough) & np.all((weights >= 0) & (weights < np.inf)), "check_weights")
    if replacement:
        totals = np.cumsum(weights, -1)
        return searchsorted(totals, _fractions([*x.shape[:-1], num_samples]) * totals[..., -1:]) * checked
    # Each position waits for a time that is exponential at the rate of its weight. The first to come are drawn.
    waits = np.where(weights > 0, np.log(-np.log(_fractions(x.shape))) - np.log(weights), np.inf)
    return op.topk(waits, num_samples, largest=False)[1] * checked


@tensor_function
def _fractions_like(x: Traced) -> Any:
    return _fractions(x.shape)


def uniform_(x: Any, min: float = 0, max: float = 1.0, seed: int = 0, name: str | None = None) -> Any:
    """Fill `x` with what `uniform` draws, and return it."""
    return filled("uniform_", x, _uniform_like(x, min, max, seed))


@tensor_function
def _uniform_like(x: Traced, low: float, high: float, seed: int) -> Any:
    return op.uniform(x.shape, x.dtype, low, high, seed)


def normal_(x: Any, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> Any:
    """Fill `x` with normal random numbers, and return it."""
    return filled("normal_", x, randn_like(x) * std + mean)


def log_normal_(x: Any, mean: float = 1.0, std: float = 2.0, name: str | None = None) -> Any:
    """Fill `x` with the exponentials of normal random numbers, and return it."""
    return filled("log_normal_", x, op.exp(randn_like(x) * std + mean))


def bernoulli_(x: Any, p: Any = 0.5, name: str | None = None) -> Any:
    """Fill `x` with ones at the probability `p` and else with zeros, and return it."""
    return filled("bernoulli_", x, op.less_equal(_fractions_like(x), p))


def exponential_(x: Any, lam: float = 1.0, name: str | None = None) -> Any:
    """Fill `x` with exponential random numbers of the rate `lam`, and return it."""
    return filled("exponential_", x, -op.log(_fractions_like(x)) / lam)


def geometric_(x: Any, probs: Any, name: str | None = None) -> Any:
    """Fill `x` with `log(u) / log(1 - probs)` for uniform `u`, and return it. As in Paddle, that is not rounded."""
    return filled("geometric_", x, op.log(_fractions_like(x)) / op.log1p(op.neg(probs)))


def cauchy_(x: Any, loc: Any = 0, scale: Any = 1, name: str | None = None) -> Any:
    """Fill `x` with numbers from Cauchy's distribution, and return it."""
    return filled("cauchy_", x, op.tan(math.pi * (_fractions_like(x) - 0.5)) * scale + loc)
