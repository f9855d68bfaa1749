"""Holomorphic functions. Each is two primitives, its real and its imaginary part, of the two parts of its argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from staticad.ir import Array, Node
from staticad.prims.elementwise import select
from staticad.prims.functions import cos, exp, hypot, sin, special
from staticad.prims.special.base import Parameter, Special
from staticad.prims.special.normal import FAR_FROM_ZERO, ROOT_PI, dawson_tail

Parts: TypeAlias = tuple[Node, Node]


def _product(a: Parts, b: Parts) -> Parts:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _reciprocal(real: Node, imag: Node) -> Parts:
    size = hypot(real, imag)
    return real / size / size, -imag / size / size


def _holomorphic(name: str, kernel: Callable[..., Any], slope: Callable[..., Parts], *parameters: str) -> None:
    """`slope(value, argument)` is the complex derivative, which gives the four real ones by Cauchy and Riemann."""

    def values(x: Array, y: Array, *others: Array) -> Any:
        return kernel(np.stack(np.broadcast_arrays(x, y), -1).view(complex)[..., 0], *others)

    def partial(part: int, sign: int = 1) -> Callable[..., Node]:
        return lambda _, *operands: sign * slope((real(*operands), imag(*operands)), operands[:2])[part]

    fixed = dict.fromkeys(parameters, Parameter.WHOLE)
    real = Special(f"{name}_real", {"x": partial(0), "y": partial(1, -1), **fixed}, numpy=lambda *xs: values(*xs).real)
    imag = Special(f"{name}_imag", {"x": partial(1), "y": partial(0), **fixed}, numpy=lambda *xs: values(*xs).imag)


def _wofz_slope(w: Parts, z: Parts) -> Parts:
    """`2i / sqrt(pi) - 2 z w`, which cancels far out in the upper half plane. There it has Dawson's series."""
    (x, y), inverse, zw = z, _reciprocal(*z), _product(z, w)
    step, (_, *terms, last) = _product(inverse, inverse), dawson_tail()
    series = last * step[0], last * step[1]
    for term in reversed(terms):
        series = _product((series[0] + term, series[1]), step)
    is_far = (y >= 0) & (x * x + y * y > FAR_FROM_ZERO**2)
    return (
        select(is_far, -2 / ROOT_PI * series[1], -2 * zw[0]),
        select(is_far, 2 / ROOT_PI * series[0], 2 / ROOT_PI - 2 * zw[1]),
    )


def _lambertw_slope(w: Parts, z: Parts) -> Parts:
    decay = exp(-w[0])
    return _product((decay * cos(w[1]), -decay * sin(w[1])), _reciprocal(1 + w[0], w[1]))


_holomorphic("wofz", special("wofz"), _wofz_slope)
_holomorphic("lambertw", lambda z, k: special("lambertw")(z, np.asarray(k).astype(int)), _lambertw_slope, "k")
wrightomega = Special("wrightomega", {"z": lambda y, x: select(y < 1, y / (1 + y), 1 - 1 / (1 + y))})
