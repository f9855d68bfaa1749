"""Power series, cut to the fewest terms that keep a precision over an interval."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.floats import limits_of, multiply_add

_LONGEST_CHAIN = 7


def series(z: Value, coefficient: Callable[[int], float], interval: tuple[float, float], size: float = 1) -> Value:
    """The sum of `coefficient(n) * z**n` for `z` in `interval`, to be added to something of the given `size`."""
    tolerance, radius = float(limits_of(z).eps) / 8 * size, max(map(abs, interval))
    count = next(n for n in itertools.count(1) if abs(coefficient(n)) * radius**n < tolerance / 64)
    return polynomial(z, _economized(tuple(map(coefficient, range(count))), *interval, tolerance))


def polynomial(z: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule. The even and odd terms of a long one are two chains, which the processor runs side by side."""
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(z, coefficients)
    odd, even = _horner(z * z, coefficients[1::2]), _horner(z * z, coefficients[2::2])
    return multiply_add(multiply_add(even, z, odd), z, coefficients[0])


def _horner(z: Value, coefficients: Sequence[float]) -> Value:
    total = z.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = multiply_add(total, z, coefficient)
    return total


@functools.cache
def _economized(coefficients: tuple[float, ...], low: float, high: float, tolerance: float) -> list[float]:
    """Lanczos's economization: cancel the highest power with a Chebyshev polynomial, while the errors allow."""
    count, quarter = len(coefficients), (high - low) / 4
    chebyshev = np.eye(count)  # Row n becomes the monic one of degree n, which is at most 2 * quarter**n.
    for n in range(1, count):
        chebyshev[n] = np.roll(chebyshev[n - 1], 1) - (low + high) / 2 * chebyshev[n - 1]
        if n > 1:
            chebyshev[n] -= (2 if n == 2 else 1) * quarter**2 * chebyshev[n - 2]
    changes = np.zeros(count)  # Kept apart, so that each coefficient is rounded once.
    while count > 1:
        highest = coefficients[count - 1] + changes[count - 1]
        tolerance -= abs(highest) * 2 * quarter ** (count - 1)
        if tolerance < 0:
            break
        count -= 1
        changes -= highest * chebyshev[count]
    return [float(coefficients[n] + changes[n]) for n in range(count)]
