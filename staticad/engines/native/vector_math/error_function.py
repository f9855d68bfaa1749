"""The error function and its complement."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.exponential import exp
from staticad.engines.native.vector_math.floats import at_most, multiply_add, with_sign_of
from staticad.engines.native.vector_math.polynomials import series
from staticad.lazy import once

_ERFC_PIVOT, _ERFC_LIMIT = 3.0, 28.0


@once
def _erfc_coefficients(bits: int) -> Sequence[float]:
    """No Taylor series serves erfc, so interpolate the slowly varying (1 + 2a) exp(a^2) erfc(a) instead."""
    import scipy.fft
    import scipy.special

    count = 256  # Far more points than terms, which averages out their rounding errors.
    t = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    a = _ERFC_PIVOT * (1 + t) / (1 - t)
    terms = scipy.fft.dct(((1 + 2 * a) * scipy.special.erfcx(a)).astype(np.longdouble)) / count
    return [float(terms[0]) / 2, *map(float, terms[1 : 12 if bits == 32 else 26])]


def _erfc_of_magnitude(x: Value) -> Value:
    a = at_most(abs(x), _ERFC_LIMIT)
    t = (a - _ERFC_PIVOT) / (a + _ERFC_PIVOT)
    constant, *others = _erfc_coefficients(x.type.bits)
    current, previous = x.like(0), x.like(0)
    for coefficient in reversed(others):  # Clenshaw's recurrence for a Chebyshev series.
        current, previous = multiply_add(t + t, current, coefficient - previous), current
    scaled = (multiply_add(t, current, -previous) + constant) / (1 + 2 * a)
    square = a * a
    return exp(-square) * (scaled - scaled * a.intrinsic("fma", a, -square))


def erf(x: Value) -> Value:
    near_zero = series(x * x, lambda n: 2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)), (0, 1))
    return (abs(x) < 1).select(x * near_zero, with_sign_of(x, 1 - _erfc_of_magnitude(x)))


def erfc(x: Value) -> Value:
    tail = _erfc_of_magnitude(x)
    return x.equals(0).select(1, (x < 0).select(2 - tail, tail))
