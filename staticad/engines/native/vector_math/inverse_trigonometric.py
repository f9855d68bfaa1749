"""The inverse trigonometric functions. Each is a multiple of pi/4 plus a small angle."""

from __future__ import annotations

import math

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.floats import HALF_PI, in_parts, multiply_add, to_bits, with_sign_of
from staticad.engines.native.vector_math.polynomials import series

_EDGE = math.tan(math.pi / 8)


def _turned(eighths: Value, angle: Value) -> Value:
    high, low = in_parts(HALF_PI / 2, 2, angle)
    return multiply_add(eighths, high, multiply_add(eighths, low, angle))


def _small_atan(r: Value) -> Value:
    z = r * r
    return multiply_add(r * z, series(z, lambda n: (-1) ** (n + 1) / (2 * n + 3), (0, _EDGE**2), _EDGE**-2), r)


def atan(x: Value) -> Value:
    a = abs(x)
    far, middle = a > 1 / _EDGE, a > _EDGE
    r = far.select(-1, middle.select(a - 1, a)) / far.select(a, middle.select(a + 1, 1))
    return with_sign_of(x, _turned(far.select(2, middle.select(x.like(1), 0)), _small_atan(r)))


def atan2(y: Value, x: Value) -> Value:
    steep, behind = abs(y) > abs(x), to_bits(x) < 0
    large, small = steep.select(abs(y), abs(x)), steep.select(abs(x), abs(y))
    scale = (large > 2.0**60).select(x.like(0.5), 2.0**60)  # So the sum is finite, and the comparison not subnormal.
    large, small = large * scale, small * scale
    middle = (small > large * _EDGE) | small.equals(math.inf)
    r = small.equals(large).select(0, middle.select(small - large, small) / middle.select(small + large, large))
    eighths = middle.select(1, steep.select(x.like(2), 0))
    angle = _small_atan((steep ^ behind).select(-r, r))
    return with_sign_of(y, _turned(behind.select(4 - eighths, eighths), angle))


def _arcsine_parts(x: Value) -> tuple[Value, Value]:
    """Whether |x| is over 1/2; and asin |x| if not, else acos |x|, which is 2 asin sqrt((1 - |x|) / 2)."""
    a = abs(x)
    outer = a > 0.5
    z = outer.select(0.5 - 0.5 * a, a * a)
    s = outer.select(2 * z.intrinsic("sqrt"), a)
    higher_terms = series(z, lambda n: math.comb(2 * n + 2, n + 1) / (4 ** (n + 1) * (2 * n + 3)), (0, 0.25), 4)
    return outer, multiply_add(s * z, higher_terms, s)


def asin(x: Value) -> Value:
    outer, angle = _arcsine_parts(x)
    return with_sign_of(x, outer.select(_turned(x.like(2), -angle), angle))


def acos(x: Value) -> Value:
    outer, angle = _arcsine_parts(x)
    eighths = outer.select((x < 0).select(x.like(4), 0), 2)
    return _turned(eighths, with_sign_of(outer.select(x, -x), angle))
