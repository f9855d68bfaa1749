"""SciPy's iterative solvers. A derivative solves the same system, or its adjoint, by the same method."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse.linalg

from staticad import func
from staticad.func._implicit import implicit
from staticad.numpy._mirror import Either, Traced, Unbuilt, as_traced, is_traced, mirrors
from staticad.scipy._solving import fixed, nan_unless
from staticad.scipy.sparse.linalg import _krylov
from staticad.scipy.sparse.linalg._krylov import System
from staticad.scipy.sparse.linalg._operators import Product, adjoint_of, as_operator

_Method: TypeAlias = Callable[[System, Any], tuple[Any, Any]]

_LOOSEST = 1e-5  # SciPy's default `rtol`. However large `atol` is, it does not loosen a derivative beyond this.


def _vector(name: str, x: Any, n: int) -> Any:
    if x.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} must be a vector of length {n}, got shape {x.shape}")
    return x.reshape(n)


def _scale_of(b: Any) -> Any:
    """Dividing by it keeps the squares of tiny and of huge right-hand sides in range."""
    largest = abs(b).max(initial=0)
    return np.where(largest == 0, 1, largest)


def _solved(
    what: str, method: _Method, A: Any, b: Any, x0: Any, rtol: Any, atol: Any, maxiter: int | None, M: Any
) -> tuple[Any, Any]:
    matrix, inverse = as_operator(A), None if M is None else as_operator(M)
    n = matrix.shape[0]
    if matrix.shape != (n, n) or (inverse is not None and inverse.shape != (n, n)):
        raise ValueError(f"{what}: the matrix and the preconditioner must be square, and of one size")
    if not is_traced(atol) and (atol is None or atol < 0):
        raise ValueError(f"{what}: atol must not be negative, got {atol!r}")
    given = [x.dtype for x in (matrix, inverse, b, x0) if x is not None and x.dtype is not None]
    dtype = np.result_type(*given) if np.result_type(*given).kind in "fc" else np.dtype(np.float64)
    b, most_steps = _vector("b", b, n).astype(dtype), 10 * n if maxiter is None else operator.index(maxiter)

    def traced_once(product: Product) -> Product:
        inlined = func.jit(lambda v: as_traced(product(v)).astype(dtype, casting="same_kind"))
        return lambda v: as_traced(inlined(v))

    product, precondition = traced_once(matrix.matvec), traced_once(np.copy if inverse is None else inverse.matvec)
    scale = _scale_of(b)
    size = _krylov.norm(b / scale)
    start = np.zeros_like(b) if x0 is None else np.where(size == 0, 0, _vector("x0", x0, n).astype(dtype) / scale)
    goal = np.maximum(atol / scale, rtol * size)
    found, success = method(System(product, precondition, b / scale, goal, most_steps), start)
    # A derivative's right-hand side has other units, so it gets the accuracy relative to `b` that was asked for.
    relative = np.maximum(rtol, np.where(size == 0, _LOOSEST, np.minimum(atol / scale / size, _LOOSEST)))

    def solve(product: Product, precondition: Product, side: Any) -> Any:
        scale = _scale_of(side := as_traced(side))
        system = System(product, precondition, side / scale, relative * _krylov.norm(side / scale), most_steps)
        x, converged = method(system, np.zeros_like(side))
        return x * scale * nan_unless(converged & success)

    # The preconditioner of conjugate gradients is its own adjoint.
    is_hermitian = inverse is None or method is _krylov.conjugate_gradients
    adjoints = adjoint_of(product, b), precondition if is_hermitian else adjoint_of(precondition, b)
    solvers = functools.partial(solve, product, precondition), functools.partial(solve, *adjoints)
    x = implicit(what, fixed(found * scale), lambda x: product(x) - b, *solvers)
    return as_traced(x), np.where(success, as_traced(0), max(most_steps, 1))


@mirrors(scipy.sparse.linalg.cg, calls_back=True)
def cg(
    A: Either,
    b: Traced,
    x0: Traced = None,
    *,
    rtol: Either = 1e-5,
    atol: Either = 0.0,
    maxiter: int | None = None,
    M: Either = None,
    callback: Unbuilt = None,
) -> tuple[Any, Any]:
    return _solved("cg", _krylov.conjugate_gradients, A, b, x0, rtol, atol, maxiter, M)


@mirrors(scipy.sparse.linalg.bicgstab, calls_back=True)
def bicgstab(
    A: Either,
    b: Traced,
    x0: Traced = None,
    *,
    rtol: Either = 1e-5,
    atol: Either = 0.0,
    maxiter: int | None = None,
    M: Either = None,
    callback: Unbuilt = None,
) -> tuple[Any, Any]:
    return _solved("bicgstab", _krylov.stabilized_biconjugate_gradients, A, b, x0, rtol, atol, maxiter, M)


@mirrors(scipy.sparse.linalg.gmres, calls_back=True)
def gmres(
    A: Either,
    b: Traced,
    x0: Traced = None,
    *,
    rtol: Either = 1e-5,
    atol: Either = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Either = None,
    callback: Unbuilt = None,
    callback_type: Unbuilt = None,
) -> tuple[Any, Any]:
    if restart is not None and restart < 1:
        raise ValueError(f"gmres: restart must be positive, got {restart}")
    method = functools.partial(_krylov.restarted_gmres, length=min(restart or 20, len(b)))
    return _solved("gmres", method, A, b, x0, rtol, atol, maxiter, M)
