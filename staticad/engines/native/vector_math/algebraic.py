"""`hypot` and `fmod`, which need no series."""

from __future__ import annotations

import math

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.floats import limits_of, multiply_add, nearest_integer, with_sign_of
from staticad.engines.native.vector_math.libm import except_where


def hypot(x: Value, y: Value) -> Value:
    a, b = abs(x), abs(y)
    large, small = (a > b).select(a, b), (a > b).select(b, a)
    edge = 2.0 ** (limits_of(x).maxexp * 3 // 8)  # Beyond it, either way, scaling keeps the squares in range.
    huge, tiny = large > edge, large < 1 / edge
    scale = huge.select(edge**-2, tiny.select(x.like(edge**2), 1))
    back = huge.select(edge**2, tiny.select(x.like(edge**-2), 1))
    large, small = large * scale, small * scale
    length = multiply_add(large, large, small * small).intrinsic("sqrt") * back
    return (a.equals(math.inf) | b.equals(math.inf)).select(math.inf, length)


def fmod(x: Value, y: Value) -> Value:
    """Exact, as C's is. A quotient too large to be known to the unit goes to libm."""
    a, b, quotient = abs(x), abs(y), abs(x / y)
    rest = nearest_integer(quotient)[0].intrinsic("fma", -b, a)
    rest = (a < b).select(a, (rest < 0).select(rest + b, rest))
    hard = (quotient > 2.0 ** (limits_of(x).nmant - 2)) & (b > 0)
    return except_where(hard, with_sign_of(x, rest), "fmod", x, y)
