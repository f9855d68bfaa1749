"""The sine, the cosine and the tangent."""

from __future__ import annotations

import math
from collections.abc import Callable

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.floats import (
    HALF_PI,
    from_bits,
    in_parts,
    limits_of,
    multiply_add,
    nearest_integer,
    to_bits,
)
from staticad.engines.native.vector_math.libm import except_where
from staticad.engines.native.vector_math.polynomials import series


def _trigonometric(name: str, x: Value, from_quadrant: Callable[[Value, Value, Value], Value]) -> Value:
    multiple, k = nearest_integer(x, float(1 / HALF_PI))
    r = x
    for part in in_parts(HALF_PI, 3, x):
        r = multiple.intrinsic("fma", -part, r)
    z, squares = r * r, (0, 0.79**2)  # A little over pi/4, as the multiple comes from a rounded product.
    odd_terms = series(z, lambda n: (-1) ** (n + 1) / math.factorial(2 * n + 3), squares, 2)
    sine = x.equals(0).select(x, multiply_add(r * z, odd_terms, r))
    cosine = multiply_add(z, series(z, lambda n: (-1) ** (n + 1) / math.factorial(2 * n + 2), squares), 1)
    huge = abs(x) > 2.0 ** (limits_of(x).nmant * 2 // 3)  # There three parts of pi/2 run out.
    return except_where(huge, from_quadrant(k, sine, cosine), name, x)


def _sine_in_quadrant(k: Value, sine: Value, cosine: Value) -> Value:
    value = (k & 1).equals(0).select(sine, cosine)
    return from_bits(to_bits(value) ^ ((k & 2) << (k.type.bits - 2)), value)


def sin(x: Value) -> Value:
    return _trigonometric("sin", x, _sine_in_quadrant)


def cos(x: Value) -> Value:
    return _trigonometric("cos", x, lambda k, sine, cosine: _sine_in_quadrant(k + 1, sine, cosine))


def tan(x: Value) -> Value:
    def ratio(k: Value, sine: Value, cosine: Value) -> Value:
        even = (k & 1).equals(0)
        return even.select(sine, -cosine) / even.select(cosine, sine)

    return _trigonometric("tan", x, ratio)
