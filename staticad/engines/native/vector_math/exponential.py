"""The exponential, and the functions that are made of it."""

from __future__ import annotations

import math

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.floats import (
    LN2,
    at_least,
    at_most,
    limits_of,
    ln2_parts,
    multiply_add,
    nearest_integer,
    power_of_two,
    with_sign_of,
)
from staticad.engines.native.vector_math.polynomials import series


def higher_terms(r: Value, slack: float = 1) -> Value:
    """(exp(r) - 1 - r) / r**2 for |r| up to a little over ln(2) / 2, good for `slack` rounding errors of exp(r) - 1."""
    radius = 0.347
    return series(r, lambda n: 1 / math.factorial(n + 2), (-radius, radius), slack / radius)


def exp_parts(x: Value, slack: float = 1) -> tuple[Value, Value]:
    """k and p such that exp(x) = 2**k * (1 + p)."""
    multiple, k = nearest_integer(x, float(1 / LN2))
    high, low = ln2_parts(x)
    r = multiply_add(multiple, -low, multiply_add(multiple, -high, x))
    return k, multiply_add(r * r, higher_terms(r, slack), r)


def within_range(x: Value, like: Value) -> Value:
    """`x`, cut off where its exponential is well past underflow or overflow in the precision of `like`."""
    limits = limits_of(like)
    return at_most(at_least(x, (limits.minexp - limits.nmant - 2) * math.log(2)), (limits.maxexp + 2) * math.log(2))


def halves(k: Value, like: Value) -> tuple[Value, Value]:
    """2**k as two factors, so that a result may overflow or be subnormal although neither is."""
    return power_of_two(k >> 1, like), power_of_two(k - (k >> 1), like)


def _from_parts(k: Value, p: Value) -> Value:
    first, second = halves(k, p)
    return multiply_add(first, p, first) * second


def exp(x: Value) -> Value:
    return _from_parts(*exp_parts(within_range(x, x)))


def expm1(x: Value) -> Value:
    k, p = exp_parts(within_range(x, x))
    first, second = halves(k, x)
    scale = first * second
    return x.equals(0).select(x, (x > 40).select(exp(x), multiply_add(scale, p, scale - 1)))


def _half_exp(x: Value) -> Value:
    """exp(|x|) / 2, which is finite a little further than exp(|x|)."""
    k, p = exp_parts(within_range(abs(x), x))
    return _from_parts(k - 1, p)


def sinh(x: Value) -> Value:
    a, z, half = abs(x), x * x, _half_exp(x)
    near_zero = multiply_add(a * z, series(z, lambda n: 1 / math.factorial(2 * n + 3), (0, 1)), a)
    return with_sign_of(x, (a < 1).select(near_zero, half - 0.25 / half))


def cosh(x: Value) -> Value:
    half = _half_exp(x)
    return half + 0.25 / half


def _decay_parts(x: Value) -> tuple[Value, Value, Value]:
    """s and p such that 4 exp(-2|x|) = s * (1 + p), and whether that underflows. `tanh` and `sech2` share them."""
    lowest = (limits_of(x).minexp - 2.4) * math.log(2)
    exponent = abs(x) * -2
    k, p = exp_parts(at_least(exponent, lowest))
    return power_of_two(k + 2, x), p, exponent < lowest


def tanh(x: Value) -> Value:
    s, p, _ = _decay_parts(x)
    drop = multiply_add(s, p, s - 4)
    return with_sign_of(x, drop / (drop + 8))


def sech2(x: Value) -> Value:
    s, p, underflows = _decay_parts(x)
    decay = multiply_add(s, p, s)
    return underflows.select(0, decay / multiply_add(decay, multiply_add(decay, 1 / 16, 0.5), 1))


def sigmoid(x: Value) -> Value:
    decay = exp(-abs(x))
    return (x < 0).select(decay, 1) / (1 + decay)
