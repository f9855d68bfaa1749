"""Functions of matrices, and equations whose unknown is a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from staticad.frontend.ufuncs import as_inexact, as_numpy, kind_of
from staticad.numpy._linalg_factors import adjoint
from staticad.numpy._linalg_systems import square
from staticad.numpy._mirror import Traced, Unbuilt, mirrors
from staticad.ops import matrix_functions

# After ten square roots, any eigenvalue that a float64 holds is between 1/2 and 2, where ten nodes leave no error.
_ROOTS, _NODES = 10, 10
_PLAIN_ROOTS = 4


def _identity_like(a: Any) -> Any:
    return np.linalg.matrix_power(a, 0)


@mirrors(scipy.linalg.expm)
def expm(A: Traced) -> Any:
    return as_numpy(matrix_functions.matrix_exp, square(A))


@mirrors(scipy.linalg.cosm)
def cosm(A: Traced) -> Any:
    return expm(1j * A).real if kind_of(A) != "c" else (expm(1j * A) + expm(-1j * A)) / 2


@mirrors(scipy.linalg.sinm)
def sinm(A: Traced) -> Any:
    return expm(1j * A).imag if kind_of(A) != "c" else (expm(1j * A) - expm(-1j * A)) * -0.5j


@mirrors(scipy.linalg.sqrtm)
def sqrtm(A: Traced, disp: Unbuilt = True, blocksize: int | None = None) -> Any:
    """A real matrix whose root is complex gives NaN, since a dtype cannot depend on values. Make it complex first."""
    return as_numpy(matrix_functions.matrix_sqrt, square(A))


@mirrors(scipy.linalg.logm)
def logm(A: Traced, disp: Unbuilt = True) -> Any:
    """Roots bring `A` near the identity, and `log(1 + d)` is the integral of `d / (1 + t d)` from 0 to 1."""
    root = square(A)
    one = _identity_like(root)
    for _ in range(_PLAIN_ROOTS):
        root = sqrtm(root)
    offset = root - one
    for _ in range(_ROOTS - _PLAIN_ROOTS):  # From here on, subtracting the identity would cancel.
        root = sqrtm(root)
        offset = np.linalg.solve(root + one, offset)
    nodes, weights = (x.astype(one.real.dtype)[:, None, None] for x in np.polynomial.legendre.leggauss(_NODES))
    one, offset = one[..., None, :, :], offset[..., None, :, :]
    terms = np.linalg.solve(one + offset * ((nodes + 1) / 2), offset)
    is_singular = np.linalg.slogdet(A).sign == 0
    return (terms * weights).sum(-3) * np.where(is_singular, np.nan, 2.0**_ROOTS / 2)[..., None, None]


@mirrors(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Traced, b: Traced, q: Traced) -> Any:
    return as_numpy(matrix_functions.sylvester_solve, square(a), square(b), as_inexact(q))


@mirrors(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Traced, q: Traced) -> Any:
    return solve_sylvester(a, adjoint(square(a)), q)


@mirrors(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Traced, q: Traced, method: str | None = None) -> Any:
    """Cayley's transform makes it a continuous one."""
    one = _identity_like(square(a))
    inverse = np.linalg.inv(a + one)
    return solve_continuous_lyapunov(inverse @ (a - one), -2 * inverse @ q @ adjoint(inverse))
