"""`numpy.linalg`: factorizations and spectra."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.ufuncs import as_numpy
from staticad.numpy._linalg_systems import matrices, square
from staticad.numpy._mirror import Traced, mirrors
from staticad.ops import factorizations, norms, spectra

# NumPy does not export its named tuples.
EigResult, EighResult = type(np.linalg.eig(np.eye(1))), type(np.linalg.eigh(np.eye(1)))
QRResult, SVDResult = type(np.linalg.qr(np.eye(1))), type(np.linalg.svd(np.eye(1)))


def adjoint(a: Any) -> Any:
    return a.conjugate().mT


def hermitian_from(a: Any, *, lower: bool) -> Any:
    """The matrix that one triangle of `a` stands for."""
    return as_numpy(factorizations.hermitian_from, square(a), upper=not lower)


@mirrors(np.linalg.cholesky)
def cholesky(a: Traced, /, *, upper: bool = False) -> Any:
    return as_numpy(factorizations.cholesky, square(a), upper)


@mirrors(np.linalg.qr)
def qr(a: Traced, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r' for traced values, got {mode!r}")
    q, r = as_numpy(factorizations.qr, matrices(a), "reduced" if mode == "r" else mode)
    return r if mode == "r" else QRResult(q, r)


@mirrors(np.linalg.eigh)
def eigh(a: Traced, UPLO: str = "L") -> Any:
    return EighResult(*as_numpy(spectra.eigh, square(a), UPLO.upper()))


@mirrors(np.linalg.eigvalsh)
def eigvalsh(a: Traced, UPLO: str = "L") -> Any:
    return as_numpy(spectra.eigvalsh, square(a), UPLO.upper())


@mirrors(np.linalg.eig)
def eig(a: Traced) -> Any:
    """The results are complex even if they happen to be real, since a dtype cannot depend on values."""
    return EigResult(*as_numpy(spectra.eig, square(a)))


@mirrors(np.linalg.eigvals)
def eigvals(a: Traced) -> Any:
    return as_numpy(spectra.eigvals, square(a))


@mirrors(np.linalg.svd)
def svd(a: Traced, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a = hermitian_from(a, lower=True) if hermitian else matrices(a)
    return SVDResult(*as_numpy(spectra.svd, a, full_matrices)) if compute_uv else svdvals(a)


@mirrors(np.linalg.svdvals)
def svdvals(x: Traced, /) -> Any:
    return as_numpy(spectra.svdvals, matrices(x))


@mirrors(np.linalg.cond)
def cond(x: Traced, p: Any = None) -> Any:
    number = as_numpy(norms.cond, matrices(x), p)
    is_singular = np.isnan(number) & ~np.isnan(x).any((-2, -1))
    return np.where(is_singular, np.inf, number)
