"""Elementary functions on whole vectors, where LLVM would call libm one lane at a time.

Each reduces its argument to a short interval and sums a Taylor series there, cut where the next term
falls below a rounding error. The coefficients are thus formulas, and serve both precisions.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from staticad.engines.native.assembly import Type, Value
from staticad.lazy import once

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")


def _format(x: Value) -> np.finfo[Any]:
    return np.finfo(f"float{x.type.bits}")


def _to_bits(x: Value) -> Value:
    return x.convert("bitcast", x.type.of_elements(f"i{x.type.bits}"))


def _from_bits(bits: Value, like: Value) -> Value:
    return bits.convert("bitcast", like.type)


def _in_parts(constant: Fraction, count: int, like: Value) -> list[float]:
    """Floats, each much smaller than the last, whose exact sum is `constant` to `count` times the precision."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(_format(like).dtype.type(float(constant - sum(map(Fraction, parts))))))
    return parts


def _series(z: Value, coefficient: Callable[[int], float], radius: float, size: float = 1) -> Value:
    """The sum of `coefficient(n) * z**n` for `|z| <= radius`, to be added to something of the given `size`."""
    negligible = float(_format(z).eps) / 4 * size
    count = next(n for n in itertools.count(1) if abs(coefficient(n)) * radius**n < negligible)
    total = z.like(coefficient(count - 1))
    for n in reversed(range(count - 1)):
        total = total.intrinsic("fmuladd", z, coefficient(n))
    return total


def _reduce(x: Value, period: Fraction, parts: int) -> tuple[Value, Value]:
    """The integer k nearest to `x / period`, and `x - k * period`."""
    magic = x.like(1.5 * 2.0 ** _format(x).nmant)  # Adding it leaves the rounded integer in the low bits.
    shifted = x.intrinsic("fmuladd", float(1 / period), magic)
    k, remainder = shifted - magic, x
    for part in _in_parts(period, parts, x):
        remainder = k.intrinsic("fma", -part, remainder)
    return _to_bits(shifted) - _to_bits(magic), remainder


def _power_of_two(k: Value, like: Value) -> Value:
    return _from_bits((k + (_format(like).maxexp - 1)) << _format(like).nmant, like)


def _at_least(x: Value, low: float) -> Value:
    return (x < low).select(low, x)


def _at_most(x: Value, high: float) -> Value:
    return (x > high).select(high, x)


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """k and p such that exp(x) = 2**k * (1 + p)."""
    k, r = _reduce(x, _LN2, 2)
    radius = math.log(2) / 2
    return k, (r * r).intrinsic("fmuladd", _series(r, lambda n: 1 / math.factorial(n + 2), radius, 1 / radius), r)


def _scaled_exp_parts(x: Value) -> tuple[Value, Value, Value]:
    """2**k comes as two factors, so that a result may overflow or be subnormal although neither is."""
    limits = _format(x)
    k, p = _exp_parts(
        _at_most(_at_least(x, (limits.minexp - limits.nmant - 2) * math.log(2)), (limits.maxexp + 1) * math.log(2))
    )
    return _power_of_two(k >> 1, x), _power_of_two(k - (k >> 1), x), p


def exp(x: Value) -> Value:
    first, second, p = _scaled_exp_parts(x)
    return first.intrinsic("fmuladd", p, first) * second


def expm1(x: Value) -> Value:
    first, second, p = _scaled_exp_parts(x)
    scale = first * second
    return x.equals(0).select(x, (x > 40).select(exp(x), scale.intrinsic("fmuladd", p, scale - 1)))


def _decay_parts(x: Value) -> tuple[Value, Value, Value]:
    """s and p such that 4 exp(-2|x|) = s * (1 + p), and whether that underflows. `tanh` and `sech2` share them."""
    lowest = (_format(x).minexp - 2.4) * math.log(2)
    exponent = abs(x) * -2
    k, p = _exp_parts(_at_least(exponent, lowest))
    return _power_of_two(k + 2, x), p, exponent < lowest


def tanh(x: Value) -> Value:
    s, p, _ = _decay_parts(x)
    drop = s.intrinsic("fmuladd", p, s - 4)
    return (drop / (drop + 8)).intrinsic("copysign", x)


def sech2(x: Value) -> Value:
    s, p, underflows = _decay_parts(x)
    decay = s.intrinsic("fmuladd", p, s)
    return underflows.select(0, decay / decay.intrinsic("fmuladd", decay.intrinsic("fmuladd", 1 / 16, 0.5), 1))


def sigmoid(x: Value) -> Value:
    decay = exp(-abs(x))
    return (x < 0).select(decay, 1) / (1 + decay)


def softplus(x: Value) -> Value:
    return _at_least(x, 0) + log1p(exp(-abs(x)))


def log(x: Value) -> Value:
    limits = _format(x)
    subnormal = x < float(limits.tiny)
    bits = _to_bits(subnormal.select(x * 2.0**limits.nmant, x))
    exponent = (bits - _to_bits(x.like(math.sqrt(0.5)))) >> limits.nmant
    f = _from_bits(bits - (exponent << limits.nmant), x) - 1
    narrow = exponent if x.type.bits == 32 else exponent.convert("trunc", x.type.of_elements("i32"))
    k = narrow.convert("sitofp", x.type) - subnormal.select(x.like(limits.nmant), 0)
    # log(1 + f) = 2 atanh(s), arranged so that the exact f is the leading term.
    s = f / (2 + f)
    z, radius = s * s, (3 - 2 * math.sqrt(2)) ** 2
    high, low = _in_parts(_LN2, 2, x)
    y = k.intrinsic(
        "fma", high, f - (s * (f - z * _series(z, lambda n: 2 / (2 * n + 3), radius, 1 / radius)) - k * low)
    )
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(y, special)


def log1p(x: Value) -> Value:
    u = 1 + x
    rounding = ((u > 0) & (u < math.inf)).select((x - (u - 1)) / u, 0)
    return x.equals(0).select(x, log(u) + rounding)


def _trigonometric(name: str, x: Value, from_quadrant: Callable[[Value, Value, Value], Value]) -> Value:
    k, r = _reduce(x, _HALF_PI, 3)
    z, radius = r * r, (math.pi / 4) ** 2
    odd_terms = _series(z, lambda n: (-1) ** (n + 1) / math.factorial(2 * n + 3), radius)
    sine = x.equals(0).select(x, (r * z).intrinsic("fmuladd", odd_terms, r))
    cosine = _series(z, lambda n: (-1) ** n / math.factorial(2 * n), radius)
    y = from_quadrant(k, sine, cosine)
    # Three parts of pi/2 run out for huge arguments. Those are rare, and go to libm.
    huge = abs(x) > 2.0 ** (_format(x).nmant * 2 // 3)
    return x.f.when(huge.any(), lambda: [huge.select(by_lanes(name, x), y)], [y])[0]


def _sine_in_quadrant(k: Value, sine: Value, cosine: Value) -> Value:
    value = (k & 1).equals(0).select(sine, cosine)
    return _from_bits(_to_bits(value) ^ ((k & 2) << (k.type.bits - 2)), value)


def sin(x: Value) -> Value:
    return _trigonometric("sin", x, _sine_in_quadrant)


def cos(x: Value) -> Value:
    return _trigonometric("cos", x, lambda k, sine, cosine: _sine_in_quadrant(k + 1, sine, cosine))


def tan(x: Value) -> Value:
    def ratio(k: Value, sine: Value, cosine: Value) -> Value:
        even = (k & 1).equals(0)
        return even.select(sine, -cosine) / even.select(cosine, sine)

    return _trigonometric("tan", x, ratio)


def atan(x: Value) -> Value:
    a, edge = abs(x), math.tan(math.pi / 8)
    far, middle = a > 1 / edge, a > edge
    r = far.select(-1, middle.select(a - 1, a)) / far.select(a, middle.select(a + 1, 1))
    z = r * r
    small = (r * z).intrinsic("fmuladd", _series(z, lambda n: (-1) ** (n + 1) / (2 * n + 3), edge**2, edge**-2), r)
    eighths = far.select(2, middle.select(x.like(1), 0))
    high, low = _in_parts(_HALF_PI / 2, 2, x)
    return eighths.intrinsic("fmuladd", high, eighths.intrinsic("fmuladd", low, small)).intrinsic("copysign", x)


_ERFC_PIVOT, _ERFC_LIMIT = 3.0, 28.0


@once
def _erfc_coefficients(bits: int) -> Sequence[float]:
    """No Taylor series serves erfc, so interpolate the slowly varying (1 + 2a) exp(a^2) erfc(a) instead."""
    import scipy.fft
    import scipy.special

    count = 256  # Far more points than terms, which averages out their rounding errors.
    t = np.cos(np.pi * (np.arange(count) + 0.5) / count)
    a = _ERFC_PIVOT * (1 + t) / (1 - t)
    series = scipy.fft.dct(((1 + 2 * a) * scipy.special.erfcx(a)).astype(np.longdouble)) / count
    return [float(series[0]) / 2, *map(float, series[1 : 12 if bits == 32 else 26])]


def _erfc_of_magnitude(x: Value) -> Value:
    a = _at_most(abs(x), _ERFC_LIMIT)
    t = (a - _ERFC_PIVOT) / (a + _ERFC_PIVOT)
    constant, *others = _erfc_coefficients(x.type.bits)
    current, previous = x.like(0), x.like(0)
    for coefficient in reversed(others):  # Clenshaw's recurrence for a Chebyshev series.
        current, previous = (t + t).intrinsic("fmuladd", current, coefficient - previous), current
    scaled = (t.intrinsic("fmuladd", current, -previous) + constant) / (1 + 2 * a)
    square = a * a
    return exp(-square) * (scaled - scaled * a.intrinsic("fma", a, -square))


def erf(x: Value) -> Value:
    series = _series(x * x, lambda n: 2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)), 1)
    return (abs(x) < 1).select(x * series, (1 - _erfc_of_magnitude(x)).intrinsic("copysign", x))


def erfc(x: Value) -> Value:
    tail = _erfc_of_magnitude(x)
    return x.equals(0).select(1, (x < 0).select(2 - tail, tail))


def by_lanes(libm_name: str, *operands: Value) -> Value:
    """Call a function of the C library on each lane, through one helper per module."""
    f, type = operands[0].f, operands[0].type
    name = f"lanes.{libm_name}.{type.suffix}"
    if name not in f.module.functions:
        helper = f.module.function(name, type, [type] * len(operands))
        result = Value(helper, type, "poison")
        for lane in range(type.lanes):
            arguments = [parameter.lane(lane) for parameter in helper.parameters]
            y = helper.call(f"{libm_name}f" if type.bits == 32 else libm_name, Type(type.element), arguments)
            result = helper.emit(type, f"insertelement {result}, {y}, i32 {lane}")
        helper.finish(result)
    return f.call(name, type, operands, pure=True)
