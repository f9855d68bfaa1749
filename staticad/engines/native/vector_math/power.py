"""`pow`, as exp(y log x). The exponential multiplies the logarithm's error by up to 710, so that needs extra bits."""

from __future__ import annotations

import math
from fractions import Fraction

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.exponential import exp_parts, halves, higher_terms, within_range
from staticad.engines.native.vector_math.floats import (
    LN2,
    at_most,
    from_bits,
    head_and_tail,
    leading,
    limits_of,
    ln2_parts,
    multiply_add,
    nearest_integer,
    power_of_two,
    to_bits,
)
from staticad.engines.native.vector_math.logarithmic import SQUARES, log_parts
from staticad.engines.native.vector_math.polynomials import series

# Of the 53 bits of a float64.
_HALF, _QUARTER = 26, 13


def pow(x: Value, y: Value) -> Value:
    a = abs(x)
    magnitude = _float32_power(a, y) if x.type.bits == 32 else _float64_power(a, y)
    whole, odd_bit = _parity(y)
    signed = from_bits(to_bits(magnitude) | (to_bits(x) & odd_bit), x)
    result = whole.select(signed, ((x < 0) & (a < math.inf)).select(math.nan, magnitude))
    # C makes these 1 even if the other operand is NaN, and so (-1)**inf.
    base = abs(y).equals(math.inf).select(a, x)
    return (y.equals(0) | base.equals(1)).select(1, result)


def _parity(y: Value) -> tuple[Value, Value]:
    """Whether `y` is a whole number or infinite; and if so, its last binary digit in the place of the sign."""
    all_whole = 2.0 ** limits_of(y).nmant
    size = at_most(abs(y), 2 * all_whole)
    offset = (size < all_whole).select(y.like(all_whole), 0)
    shifted = size + offset
    return (shifted - offset).equals(size), to_bits(shifted) << (y.type.bits - 1)


def _with_limits(a: Value, logarithm: Value) -> Value:
    """The `logarithm` of `a`, also where that is zero, infinite or NaN."""
    return (a < math.inf).select(a.equals(0).select(-math.inf, logarithm), a)


def _float32_power(a: Value, y: Value) -> Value:
    """float64 has the extra bits and the range, and needs fewer terms than for its own precision."""
    wide = a.type.of_elements("double")
    k, f = log_parts(a)
    k, f = _with_limits(a, k).convert("fpext", wide), f.convert("fpext", wide)
    s = f / (2 + f)
    logarithm = multiply_add(k, math.log(2), s * series(s * s, lambda n: 2 / (2 * n + 1), SQUARES, 2.0**23))
    exponent, p = exp_parts(within_range(y.convert("fpext", wide) * logarithm, a), slack=2.0**29)
    scale = power_of_two(exponent, p)
    return multiply_add(scale, p, scale).convert("fptrunc", a.type)


def _float64_power(a: Value, y: Value) -> Value:
    log_head, log_tail = _long_logarithm(a)
    y_head = leading(y, _HALF)
    # The product of the heads is exact. The head of a tiny y is zero, which must not meet an infinite logarithm.
    product = y * _with_limits(a, log_head)
    in_range = abs(product) < 750
    head = in_range.select(y_head * log_head, product)
    tail = in_range.select(multiply_add(y, log_tail, (y - y_head) * log_head), 0)
    return _long_exp(within_range(head, a), tail)


def _long_exp(head: Value, tail: Value) -> Value:
    """exp(head + tail). Before the last rounding it is off by under half an ULP, so 10.0**2.0 is exactly 100."""
    multiple, k = nearest_integer(head, float(1 / LN2))
    ln2_head, ln2_tail = ln2_parts(head)
    r_head, r_tail = multiply_add(multiple, -ln2_head, head), multiply_add(multiple, -ln2_tail, tail)
    r, linear = r_head + r_tail, 1 + r_head
    rest = multiply_add(r * r, higher_terms(r), ((1 - linear) + r_head) + r_tail)
    first, second = halves(k, head)
    return (linear + rest) * first * second


def _long_logarithm(a: Value) -> tuple[Value, Value]:
    """log(a) to about 63 bits, as a head of 26 and a tail: k ln 2 + 2s + 2s**3/3 + ..., with s = f / (2 + f)."""
    k, f = log_parts(a)
    inverse = 1 / (2 + f)
    s = f * inverse
    s_head, f_head = leading(s, _QUARTER), leading(f, _HALF)
    s_tail = (((f - 2 * s_head) - s_head * f_head) - s_head * (f - f_head)) * inverse
    s = s_head + s_tail
    z, head_squared = s * s, s_head * s_head
    cube_head, cube_tail = head_squared * s_head, s_tail * multiply_add(s, s + s_head, head_squared)
    ln2_head, ln2_tail = ln2_parts(a)
    thirds_head, thirds_tail = head_and_tail(Fraction(2, 3), _QUARTER)
    rest = multiply_add(k, ln2_tail, 2 * s_tail) + multiply_add(cube_head, thirds_tail, cube_tail * (2 / 3))
    rest = multiply_add(z * z * s, series(z, lambda n: 2 / (2 * n + 5), SQUARES, 2), rest)
    # These three terms are exact, and so is taking the head from them in this order.
    first, second, third = k * ln2_head, 2 * s_head, thirds_head * cube_head
    head = leading(first + second + third + rest, _HALF)
    return head, (((first - head) + second) + third) + rest
