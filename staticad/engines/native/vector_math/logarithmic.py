"""The logarithm, and the functions that are made of it."""

from __future__ import annotations

import math

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.exponential import exp
from staticad.engines.native.vector_math.floats import (
    at_least,
    from_bits,
    limits_of,
    ln2_parts,
    multiply_add,
    to_bits,
    with_sign_of,
)
from staticad.engines.native.vector_math.polynomials import series

# log(1 + f) = 2 atanh(s) with s = f / (2 + f). This is the range of s**2 for the f of `log_parts`.
SQUARES = (0, (3 - 2 * math.sqrt(2)) ** 2)


def log_parts(x: Value) -> tuple[Value, Value]:
    """k and f such that x = 2**k * (1 + f), with 1 + f between the roots of 1/2 and 2, for a positive finite `x`."""
    limits = limits_of(x)
    subnormal = x < float(limits.tiny)
    bits = to_bits(subnormal.select(x * 2.0**limits.nmant, x))
    exponent = (bits - to_bits(x.like(math.sqrt(0.5)))) >> limits.nmant
    narrow = exponent if x.type.bits == 32 else exponent.convert("trunc", x.type.of_elements("i32"))
    k = narrow.convert("sitofp", x.type) - subnormal.select(x.like(limits.nmant), 0)
    return k, from_bits(bits - (exponent << limits.nmant), x) - 1


def log(x: Value) -> Value:
    k, f = log_parts(x)
    s = f / (2 + f)
    z = s * s
    high, low = ln2_parts(x)
    # Arranged so that the exact f is the leading term.
    shortfall = s * (f - z * series(z, lambda n: 2 / (2 * n + 3), SQUARES, 1 / SQUARES[1]))
    y = multiply_add(k, high, f - (shortfall - k * low))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(y, special)


def log1p(x: Value) -> Value:
    u = 1 + x
    rounding = ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)
    return x.equals(0).select(x, log(u) + rounding)


def softplus(x: Value) -> Value:
    return at_least(x, 0) + log1p(exp(-abs(x)))


def _log1p_or_of_twice(t: Value, x: Value) -> Value:
    """log1p(t) for a `t` that tends to 2x, and may have overflowed on the way."""
    huge = x > 2.0 ** limits_of(x).nmant
    return log1p(huge.select(x, t)) + huge.select(x.like(math.log(2)), 0)


def asinh(x: Value) -> Value:
    a, square = abs(x), x * x
    return with_sign_of(x, _log1p_or_of_twice(a + square / (1 + (1 + square).intrinsic("sqrt")), a))


def acosh(x: Value) -> Value:
    t = (x < 1).select(math.nan, x - 1)
    return _log1p_or_of_twice(t + multiply_add(t, t, t + t).intrinsic("sqrt"), x)


def atanh(x: Value) -> Value:
    a = abs(x)
    return with_sign_of(x, 0.5 * log1p((a + a) / (1 - a)))
