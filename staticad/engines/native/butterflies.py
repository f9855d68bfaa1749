"""Fourier transforms of a few points, as straight-line code on vectors of complex numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from staticad.compiler.fourier import roots_of_unity
from staticad.engines.native.assembly import Value


@dataclass(frozen=True)
class Complex:
    re: Value
    im: Value

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.re + other.re, self.im + other.im)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.re - other.re, self.im - other.im)

    def __mul__(self, other: Complex) -> Complex:
        return Complex(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)

    def scaled(self, factor: float) -> Complex:
        return self if factor == 1 else Complex(self.re * factor, self.im * factor)

    def conj(self) -> Complex:
        return Complex(self.re, -self.im)

    def turned(self) -> Complex:
        """Times -1j. LLVM folds the sign into the sum that follows."""
        return Complex(self.im, -self.re)


def butterfly(points: Sequence[Complex]) -> list[Complex]:
    """Of an odd number of points, or of a power of two."""
    n = len(points)
    if n % 2:
        return _odd_butterfly(points)
    evens, odds = butterfly(points[::2]), butterfly(points[1::2])
    odds = [_twisted(z, k, n) for k, z in enumerate(odds)]
    return [*map(operator.add, evens, odds), *map(operator.sub, evens, odds)]


def _twisted(z: Complex, k: int, n: int) -> Complex:
    if 4 * k >= n and k:
        return _twisted(z, k - n // 4, n).turned()
    if k == 0:
        return z
    root = complex(roots_of_unity(np.array(k), n))
    if 8 * k == n:
        return (z + z.turned()).scaled(root.real)
    return z * Complex(z.re.like(root.real), z.re.like(root.imag))


def _odd_butterfly(points: Sequence[Complex]) -> list[Complex]:
    """Opposite frequencies share their cosine terms, and their sine terms but for the sign."""
    n, first = len(points), points[0]
    roots, places = roots_of_unity(np.arange(n), n).tolist(), range(1, n // 2 + 1)
    sums, differences = (
        {j: combine(points[j], points[-j]) for j in places} for combine in (operator.add, operator.sub)
    )
    results = [sum(sums.values(), first)] * n
    for k in places:
        even = sum((sums[j].scaled(roots[j * k % n].real) for j in places), first)
        odd = functools.reduce(operator.add, (differences[j].scaled(-roots[j * k % n].imag) for j in places)).turned()
        results[k], results[-k] = even + odd, even - odd
    return results
