"""The logarithm of the gamma function, and its derivative written in other primitives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from staticad.ir import FLOAT64, Array, Node
from staticad.prims.axes import zeros_like
from staticad.prims.elementwise import cast, equal, select
from staticad.prims.functions import cos, from_libm, log, sin, special
from staticad.prims.piecewise import rint

_SHIFT = 12
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798, -174611 / 330)


def digamma(x: Node) -> Node:
    """Stirling's series a few steps to the right, brought back by the recurrence; and for x < 0 the reflection."""
    wide = cast(x, FLOAT64)
    z = select(wide < 0, 1 - wide, wide)
    step = 1 / (z + _SHIFT)
    series = zeros_like(z)
    for n, bernoulli in reversed(list(enumerate(_BERNOULLI, 1))):
        series = (series + bernoulli / (2 * n)) * (step * step)
    y = log(z + _SHIFT) - 0.5 * step - series
    for k in reversed(range(_SHIFT)):
        y = y - 1 / (z + k)
    angle = math.pi * (wide - rint(wide))
    reflected = y - math.pi * cos(angle) / sin(angle) + select(equal(angle, 0), math.nan, zeros_like(z))
    return cast(select(wide < 0, reflected, y), x.dtype)


def _lgamma(x: Array) -> Any:
    """At -inf SciPy gives -inf, and C gives inf."""
    return special("gammaln")(np.where(np.isinf(x), np.abs(x), x))


lgamma = from_libm("lgamma", _lgamma, lambda y, x: [digamma(x)])
