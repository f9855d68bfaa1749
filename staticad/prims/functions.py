"""Smooth elementwise functions. Each derivative formula keeps its relative accuracy in the tails."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from staticad.ir import Array, Node, Operand
from staticad.prims.axes import uniform_value
from staticad.prims.elementwise import Elementwise, Partials, equal, select
from staticad.prims.piecewise import abs, maximum, minimum, sign


def special(name: str) -> Callable[..., Any]:
    def kernel(*arrays: Array) -> Any:
        import scipy.special  # Slow to import, and most programs never need it.

        return getattr(scipy.special, name)(*arrays)

    return kernel


def _vectorised(name: str, numpy: Callable[..., Any], partials: Partials, **facts: Any) -> Elementwise:
    return Elementwise(name, numpy, partials, cost=20, **facts)


def from_libm(name: str, numpy: Callable[..., Any], partials: Partials, *, cost: int, **facts: Any) -> Elementwise:
    """A function that C has by this name. The `cost` is that of the native engine's vector code."""
    return Elementwise(name, numpy, partials, libm=name, cost=cost, **facts)


def _sech2(x: Array) -> Any:
    decay = np.exp(-2 * np.abs(x))
    return 4 * decay / (1 + decay) ** 2


def _sigmoid(x: Array) -> Any:
    decay = np.exp(-np.abs(x))
    return np.where(x < 0, decay, 1) / (1 + decay)


def _spelled_sech2(x: Node) -> Node:
    decay = exp(-2 * abs(x))
    return 4 * decay / ((1 + decay) * (1 + decay))


def _spelled_sigmoid(x: Node) -> Node:
    decay = exp(-abs(x))
    return select(x < 0, decay, 1) / (1 + decay)


def _spelled_softplus(x: Node) -> Node:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def _spelled_hypot(a: Node, b: Node) -> Node:
    a, b = abs(a), abs(b)
    large = maximum(a, b)
    ratio = minimum(a, b) / select(large > 0, large, 1)
    return select((a >= np.inf) | (b >= np.inf), np.inf, large * sqrt(1 + ratio * ratio))


def _pow_partials(y: Node, base: Node, exponent: Node) -> list[Operand | None]:
    known = uniform_value(exponent)
    if known is not None:
        return [None if known == 0 else known * pow(base, known - 1), None]
    at_zero = equal(base, 0)
    # At a zero base, each derivative of `y * log(base)` is zero or infinite, just as that of a slightly lower power is.
    lower_power = pow(select(at_zero, base, 0), exponent * (1 - float(np.finfo(y.dtype).eps)))
    return [
        select(at_zero & equal(exponent, 0), 0, exponent * pow(base, exponent - 1)),
        select(at_zero & (exponent > 0), -lower_power, y * log(base)),
    ]


def _atan2_partials(angle: Node, y: Node, x: Node) -> list[Operand | None]:
    radius = hypot(y, x)
    return [x / radius / radius, -(y / radius / radius)]


def _one_minus_square(x: Node) -> Node:
    """The factored form is exact near 1, but its derivative cancels near 0."""
    return select(x * x < 0.25, 1 - x * x, (1 - x) * (1 + x))


def _atan_slope(x: Node) -> Node:
    far = x * x > 1
    near = select(far, 1 / x, x)
    return select(far, near * near, 1) / (1 + near * near)


def _direction_cosine(a: Node, b: Node, length: Node) -> Node:
    """`a / length`. Where that is close to 1, its derivative would cancel."""
    return select(abs(a) > abs(b), sign(a) / sqrt(1 + (b / a) * (b / a)), a / length)


def _modulus_partials(y: Node, a: Node, b: Node) -> list[Operand | None]:
    return [select(equal(y, 0), 0, _direction_cosine(own, other, y)) for own, other in ((a, b), (b, a))]


def _gaussian(x: Node) -> Node:
    return exp(-(x * x)) * (2 / math.sqrt(math.pi))


sqrt: Elementwise = Elementwise("sqrt", np.sqrt, lambda y, x: [0.5 / y], cost=4)
exp: Elementwise = _vectorised("exp", np.exp, lambda y, x: [y])
expm1: Elementwise = _vectorised("expm1", np.expm1, lambda y, x: [exp(x)])
log: Elementwise = _vectorised("log", np.log, lambda y, x: [1 / x])
log1p: Elementwise = _vectorised("log1p", np.log1p, lambda y, x: [1 / (1 + x)])
sin: Elementwise = _vectorised("sin", np.sin, lambda y, x: [cos(x)])
cos: Elementwise = _vectorised("cos", np.cos, lambda y, x: [-sin(x)])
tan: Elementwise = _vectorised("tan", np.tan, lambda y, x: [1 + y * y])
atan: Elementwise = _vectorised("atan", np.arctan, lambda y, x: [_atan_slope(x)])
# 1 - tanh(x)^2 would round to zero in the tails, so the slope is a primitive too.
tanh: Elementwise = _vectorised("tanh", np.tanh, lambda y, x: [sech2(x)])
sech2: Elementwise = _vectorised("sech2", _sech2, lambda y, x: [-2 * tanh(x) * y], spelling=_spelled_sech2)
sigmoid: Elementwise = _vectorised("sigmoid", _sigmoid, lambda y, x: [0.25 * sech2(0.5 * x)], spelling=_spelled_sigmoid)
softplus: Elementwise = _vectorised(
    "softplus", lambda x: np.logaddexp(x, 0), lambda y, x: [sigmoid(x)], spelling=_spelled_softplus
)
erf: Elementwise = _vectorised("erf", special("erf"), lambda y, x: [_gaussian(x)])
erfc: Elementwise = _vectorised("erfc", special("erfc"), lambda y, x: [-_gaussian(x)])
pow: Elementwise = from_libm("pow", np.power, _pow_partials, cost=100)
hypot: Elementwise = from_libm(
    "hypot",
    np.hypot,
    lambda y, a, b: [_direction_cosine(a, b, y), _direction_cosine(b, a, y)],
    cost=15,
    spelling=_spelled_hypot,
)
# The magnitude of a complex number. Like that of `abs`, its derivative at zero is zero.
modulus: Elementwise = Elementwise("modulus", np.hypot, _modulus_partials, cost=15, spelling=hypot)
atan2: Elementwise = from_libm("atan2", np.arctan2, _atan2_partials, cost=35)
asin: Elementwise = from_libm("asin", np.arcsin, lambda y, x: [1 / sqrt(_one_minus_square(x))], cost=25)
acos: Elementwise = from_libm("acos", np.arccos, lambda y, x: [-1 / sqrt(_one_minus_square(x))], cost=25)
sinh: Elementwise = from_libm("sinh", np.sinh, lambda y, x: [cosh(x)], cost=30)
cosh: Elementwise = from_libm("cosh", np.cosh, lambda y, x: [sinh(x)], cost=25)
asinh: Elementwise = from_libm("asinh", np.arcsinh, lambda y, x: [1 / hypot(x, 1)], cost=55)
acosh: Elementwise = from_libm("acosh", np.arccosh, lambda y, x: [1 / sqrt(x - 1) / sqrt(x + 1)], cost=50)
atanh: Elementwise = from_libm("atanh", np.arctanh, lambda y, x: [1 / _one_minus_square(x)], cost=45)
