"""The functions of `scipy.special`, a family per file. All are of float64, and `FUNCTIONS` has them by name."""

from staticad.prims.special import (
    bessel,
    entropy,
    gamma,
    hypergeometric,
    incomplete,
    integrals,
    normal,
    of_complex,
    zeta,
)
from staticad.prims.special.base import FUNCTIONS, Parameter, Routine, Special
