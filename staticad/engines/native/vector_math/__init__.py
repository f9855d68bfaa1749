"""Elementary functions on whole vectors, where LLVM would call libm one lane at a time.

Each reduces its argument to a short interval and sums a series there. The coefficients are formulas, and serve both
precisions. All work on scalars too.

Without the instruction, `fma` is a call of libm for each lane. So products that must be exact are made of short
factors, and `fma` is left to `sin`, `cos`, `tan`, `erf`, `erfc` and `fmod`.
"""

from __future__ import annotations

from collections.abc import Callable

from staticad.engines.native.assembly import Value
from staticad.engines.native.vector_math.algebraic import fmod, hypot
from staticad.engines.native.vector_math.error_function import erf, erfc
from staticad.engines.native.vector_math.exponential import cosh, exp, expm1, sech2, sigmoid, sinh, tanh
from staticad.engines.native.vector_math.gamma import lgamma
from staticad.engines.native.vector_math.inverse_trigonometric import acos, asin, atan, atan2
from staticad.engines.native.vector_math.libm import by_lanes
from staticad.engines.native.vector_math.logarithmic import acosh, asinh, atanh, log, log1p, softplus
from staticad.engines.native.vector_math.power import pow
from staticad.engines.native.vector_math.trigonometric import cos, sin, tan

_ALL: tuple[Callable[..., Value], ...] = (
    *(exp, expm1, sinh, cosh, tanh, sech2, sigmoid),
    *(log, log1p, softplus, asinh, acosh, atanh),
    *(sin, cos, tan, asin, acos, atan, atan2),
    *(pow, hypot, erf, erfc, lgamma),
)
# By the name of the primitive that each computes.
ROUTINES = {routine.__name__: routine for routine in _ALL}
