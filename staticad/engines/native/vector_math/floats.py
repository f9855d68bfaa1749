"""The parts of floating-point numbers, and constants to more than their precision."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from staticad.engines.native.assembly import Value

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


def limits_of(x: Value) -> np.finfo[Any]:
    return np.finfo(f"float{x.type.bits}")


def to_bits(x: Value) -> Value:
    return x.convert("bitcast", x.type.of_elements(f"i{x.type.bits}"))


def from_bits(bits: Value, like: Value) -> Value:
    return bits.convert("bitcast", like.type)


def at_least(x: Value, low: float) -> Value:
    """A NaN stays, here and in `at_most`."""
    return (x < low).select(low, x)


def at_most(x: Value, high: float) -> Value:
    return (x > high).select(high, x)


def with_sign_of(source: Value, magnitude: Value) -> Value:
    return magnitude.intrinsic("copysign", source)


def multiply_add(a: Value, b: Value | float, c: Value | float) -> Value:
    """`a * b + c`, fused where the processor can."""
    return a.intrinsic("fmuladd", b, c)


def nearest_integer(x: Value, factor: float = 1) -> tuple[Value, Value]:
    """`x * factor` rounded, as a float and as an integer. It must be under a quarter of 2**precision."""
    magic = x.like(1.5 * 2.0 ** limits_of(x).nmant)  # Adding it leaves the rounded integer in the low bits.
    shifted = x + magic if factor == 1 else multiply_add(x, factor, magic)
    return shifted - magic, to_bits(shifted) - to_bits(magic)


def power_of_two(k: Value, like: Value) -> Value:
    limits = limits_of(like)
    return from_bits((k + (limits.maxexp - 1)) << limits.nmant, like)


def leading(x: Value, bits: int) -> Value:
    """The first `bits` significant bits of `x`. A product of such heads is exact if their bits together fit."""
    return from_bits(to_bits(x) & -(1 << (limits_of(x).nmant + 1 - bits)), x)


def head_and_tail(constant: Fraction, bits: int) -> tuple[float, float]:
    """`constant` rounded to `bits` significant bits, and the rest."""
    fraction, exponent = math.frexp(constant)
    head = math.ldexp(round(fraction * 2**bits), exponent - bits)
    return head, float(constant - Fraction(head))


def ln2_parts(like: Value) -> tuple[float, float]:
    """The head of ln 2 is short enough that its product with any binary exponent is exact."""
    limits = limits_of(like)
    return head_and_tail(LN2, limits.nmant + 1 - limits.nexp)


def in_parts(constant: Fraction, count: int, like: Value) -> list[float]:
    """Floats, each much smaller than the last, whose exact sum is `constant` to `count` times the precision."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(limits_of(like).dtype.type(float(constant - sum(map(Fraction, parts))))))
    return parts
