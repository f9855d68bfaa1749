"""Matrices that are known only by their products. SciPy's own class would turn a traced vector into a plain one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse.linalg

from staticad import func
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import trace_for
from staticad.frontend.protocols import is_sparse
from staticad.numpy._mirror import Either, Mirror, as_traced, mirrors

Product: TypeAlias = Callable[[Any], Any]

_Theirs: Any = scipy.sparse.linalg.LinearOperator
_OF_MATRIX = type(scipy.sparse.linalg.aslinearoperator(np.eye(1)))


def adjoint_of(product: Product, like: Any) -> Product:
    """By reverse mode. `product` takes vectors `like` that one."""
    return lambda v: as_traced(func.vjp(product, np.zeros_like(like))[1](v)[0])


def _applied(product: Product, shape: tuple[int, int], x: Any) -> Any:
    x = as_traced(x)
    if x.ndim not in (1, 2) or x.shape[0] != shape[1]:
        raise ValueError(f"an operator of shape {shape} cannot multiply an array of shape {x.shape}")
    if x.ndim == 2:
        return func.vmap(lambda column: _applied(product, shape, column), 1, 1)(x)
    return as_traced(product(x.copy())).reshape(shape[0])


def _product_method(name: str, *, adjoint: bool) -> Callable[..., Any]:
    def body(self: LinearOperator, x: Either) -> Any:
        if adjoint:
            return _applied(self._traced_rmatvec, self.shape[::-1], x)
        return _applied(self._matvec, self.shape, x)

    mirror = Mirror(getattr(_Theirs, name), body, calls_back=True)

    def method(self: LinearOperator, x: Any) -> Any:
        return mirror(self, x)

    method.__name__, method.__doc__ = name, getattr(_Theirs, name).__doc__
    return method


class LinearOperator(_Theirs):  # type: ignore[misc]
    """SciPy's, with products that may close over traced values. In a Trace, reverse mode stands in for `rmatvec`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return object.__new__(_OfFunctions if cls is LinearOperator else cls)

    matvec, matmat = (_product_method(name, adjoint=False) for name in ("matvec", "matmat"))
    rmatvec, rmatmat = (_product_method(name, adjoint=True) for name in ("rmatvec", "rmatmat"))

    def _traced_rmatvec(self, x: Any) -> Any:
        if type(self)._rmatvec is not _Theirs._rmatvec:
            return self._rmatvec(x)
        return self._rmatvec_by_reverse_mode(x)

    def _rmatvec_by_reverse_mode(self, x: Any) -> Any:
        dtype = np.result_type(x.dtype if self.dtype is None else self.dtype, x.dtype, np.float32)
        return adjoint_of(self.matvec, as_traced(np.zeros(self.shape[1], dtype)))(x.astype(dtype))

    def _adjoint(self) -> LinearOperator:
        return _OfFunctions(self.shape[::-1], self.rmatvec, self.matvec, dtype=self.dtype)

    def _transpose(self) -> LinearOperator:
        products = (lambda v: self.rmatvec(v.conj()).conj(), lambda v: self.matvec(v.conj()).conj())
        return _OfFunctions(self.shape[::-1], *products, dtype=self.dtype)

    def dot(self, x: Any) -> Any:
        """The product with a vector, a matrix, another operator or a number."""
        if isinstance(x, _Theirs) or is_sparse(x):
            other = as_operator(x)
            _require_fit(self.shape[1] == other.shape[0], self, other)
            products = (lambda v: self.matvec(other.matvec(v)), lambda v: other.rmatvec(self.rmatvec(v)))
            return _OfFunctions((self.shape[0], other.shape[1]), *products, dtype=_common_dtype(self, other))
        if np.ndim(x) == 0:
            products = (lambda v: x * self.matvec(v), lambda v: np.conjugate(x) * self.rmatvec(v))
            return _OfFunctions(self.shape, *products, dtype=np.result_type(self.dtype, getattr(x, "dtype", x)))
        return self.matvec(x) if np.ndim(x) == 1 else self.matmat(x)

    def __rmul__(self, x: Any) -> Any:
        return self.dot(x) if np.ndim(x) == 0 else self.T.dot(np.transpose(x)).T

    def __add__(self, x: Any) -> Any:
        if not isinstance(x, _Theirs):
            return NotImplemented
        other = as_operator(x)
        _require_fit(self.shape == other.shape, self, other)
        products = (lambda v: self.matvec(v) + other.matvec(v), lambda v: self.rmatvec(v) + other.rmatvec(v))
        return _OfFunctions(self.shape, *products, dtype=_common_dtype(self, other))

    def __neg__(self) -> Any:
        return self.dot(-1)

    def __truediv__(self, x: Any) -> Any:
        return self.dot(1 / x) if np.ndim(x) == 0 else NotImplemented

    __radd__ = __add__


def _require_fit(fits: bool, a: LinearOperator, b: LinearOperator) -> None:
    with at_user_line("LinearOperator"):
        if not fits:
            raise ValueError(f"the shapes {a.shape} and {b.shape} do not fit")


def _common_dtype(*operators: LinearOperator) -> Any:
    return np.result_type(*(x.dtype for x in operators))


class _OfFunctions(LinearOperator):
    """On plain values it hands on to SciPy's operator of the same functions."""

    def __init__(
        self,
        shape: Any,
        matvec: Product,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: Any = None,
        rmatmat: Product | None = None,
    ) -> None:
        if dtype is None and trace_for() is not None:  # A float32 vector leaves the dtype to what the function holds.
            dtype = matvec(as_traced(np.zeros(shape[-1], np.float32))).dtype
        plain = _Theirs(shape, matvec, rmatvec, matmat, dtype, rmatmat)
        super().__init__(plain.dtype, plain.shape)
        self._plain, self._products = plain, (matvec, rmatvec)

    def _matvec(self, x: Any) -> Any:
        return self._products[0](x)

    def _rmatvec(self, x: Any) -> Any:
        return self._plain.rmatvec(x)

    def _matmat(self, x: Any) -> Any:
        return self._plain.matmat(x)

    def _rmatmat(self, x: Any) -> Any:
        return self._plain.rmatmat(x)

    def _traced_rmatvec(self, x: Any) -> Any:
        return (self._products[1] or self._rmatvec_by_reverse_mode)(x)


def as_operator(given: Any) -> LinearOperator:
    """Of a dense or a sparse matrix, or of an operator, which may be SciPy's own."""
    if isinstance(given, LinearOperator):
        return given
    if isinstance(given, _Theirs) and type(given) is not _OF_MATRIX:
        return _OfFunctions(given.shape, given._matvec, dtype=given.dtype)
    matrix = given.A if isinstance(given, _Theirs) else given
    if not is_sparse(matrix):
        matrix = np.atleast_2d(matrix if trace_for([matrix]) is None else as_traced(matrix))
    return _OfFunctions(
        matrix.shape, lambda v: matrix @ v, lambda v: (v.conj().T @ matrix).conj().T, dtype=matrix.dtype
    )


@mirrors(scipy.sparse.linalg.aslinearoperator, calls_back=True)
def aslinearoperator(A: Either) -> LinearOperator:
    return as_operator(A)
