"""The logarithm of the gamma function."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.floats import multiply_add, nearest_integer
from staticad.engines.native.vector_math.libm import except_where
from staticad.engines.native.vector_math.logarithmic import log
from staticad.engines.native.vector_math.polynomials import polynomial, series
from staticad.lazy import once
from staticad.prims.gamma import BERNOULLI

_CENTRE = 1.75
# By the bits of the type: how many steps of the recurrence lead to where Stirling's series serves, and its terms there.
_STEPS, _STIRLING_TERMS = {32: 3, 64: 6}, {32: 3, 64: 7}


def _hurwitz_zeta(order: int, start: float) -> float:
    """By Euler and Maclaurin. Importing SciPy's would double the first call of a small program."""
    far = start + 12
    terms = [(start + k) ** -order for k in range(12)] + [far ** (1 - order) / (order - 1), far**-order / 2]
    for n, b in enumerate(BERNOULLI, 1):
        terms.append(b / math.factorial(2 * n) * math.perm(order + 2 * n - 2, 2 * n - 1) * far ** (1 - order - 2 * n))
    return math.fsum(terms)


@once
def _quotient_coefficients() -> Sequence[float]:
    """The Taylor series of lgamma(x) / ((x - 1)(x - 2)) about the centre."""
    terms = [(-1) ** order * _hurwitz_zeta(order, _CENTRE) / order for order in range(2, 70)]
    # Dividing from the highest term down is stable, and does not need the two lowest.
    for root in (1 - _CENTRE, 2 - _CENTRE):
        for n in reversed(range(len(terms) - 1)):
            terms[n] += root * terms[n + 1]
    # The constant has gathered rounding errors, and the value at 2 gives a better one.
    at_two = [term * (2 - _CENTRE) ** n for n, term in enumerate(terms)]
    return [1 - np.euler_gamma - math.fsum(at_two[1:]), *terms[1:]]


def lgamma(x: Value) -> Value:
    """The recurrence moves a small `x` to 2 + t, within 1/2 of the centre.

    The zeros at 1 and 2 are factored out, so they cost no accuracy. Negative arguments go to libm, since the
    reflection would cancel at the zeros between their poles.
    """
    steps = _STEPS[x.type.bits]
    shift, _ = nearest_integer(x + (2 - _CENTRE))
    t, below = x - shift, shift < 2
    central = multiply_add(t, t, t) * series(t + (2 - _CENTRE), _quotient_coefficients().__getitem__, (-0.5, 0.5), 0.5)
    factors = below.select((shift < 1).select(multiply_add(x, x, x), x), 1)
    for step in range(1, steps + 1):
        factors = (shift > step + 1).select(factors * (x - step), factors)
    large = shift > steps + 2
    logarithm = log(large.select(x, factors))
    small = central + below.select(-logarithm, logarithm)
    return except_where(x < 0, large.select(_stirling(x, logarithm), small), "lgamma", x)


def _stirling(x: Value, logarithm: Value) -> Value:
    numbers = BERNOULLI[: _STIRLING_TERMS[x.type.bits]]
    inverse = 1 / x
    correction = polynomial(inverse * inverse, [b / (2 * n * (2 * n - 1)) for n, b in enumerate(numbers, 1)])
    return multiply_add(x - 0.5, logarithm - 1, multiply_add(inverse, correction, (math.log(2 * math.pi) - 1) / 2))
