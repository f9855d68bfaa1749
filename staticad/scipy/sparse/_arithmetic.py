"""The operators of sparse matrices. The pattern of a result has every entry that the operands' patterns allow."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from staticad.frontend.protocols import is_sparse
from staticad.frontend.sparse_matrix import Flavour, SparseMatrix
from staticad.frontend.ufuncs import as_numpy
from staticad.numpy._known import unwrapped
from staticad.numpy._mirror import Either, as_traced, is_traced
from staticad.ops import sparse
from staticad.scipy._classes import named_mirror
from staticad.scipy.sparse._assembly import as_matrix, assembled, like, operands_of, rearranged, to_dense, values_of


def _flavour_of_result(left: SparseMatrix) -> Flavour:
    return left._flavour._replace(format="csc" if left.format == "csc" else "csr")


def _mismatch(a: Any, b: Any) -> ValueError:
    return ValueError(f"the shapes {tuple(a.shape)} and {tuple(b.shape)} do not fit")


def is_scalar(x: Any) -> bool:
    return not is_sparse(x) and not as_traced(x).ndim


def _sum_of_sparse(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    p, q = a._pattern, b._pattern
    if p == q:
        return like(a, values_of(a) + values_of(b), _flavour_of_result(a))
    if a.shape != b.shape:
        raise _mismatch(a, b)
    rows, columns = np.concatenate([p.rows, q.rows]), np.concatenate([p.columns, q.columns])
    return assembled(a.shape, rows, columns, np.concatenate([values_of(a), values_of(b)]), _flavour_of_result(a))


def add(a: Either, b: Either) -> Any:
    if is_sparse(a) and is_sparse(b):
        return _sum_of_sparse(as_matrix(a), as_matrix(b))
    matrix, other = (as_matrix(a), b) if is_sparse(a) else (as_matrix(b), a)
    if not is_scalar(other):
        return to_dense(matrix) + np.broadcast_to(as_traced(other), matrix.shape)
    if is_traced(other) or other != 0:  # Python's `sum` starts at zero.
        raise TypeError("adding a number to a sparse matrix would fill it; add a multiple of eye_array, or use toarray")
    return like(matrix, values_of(matrix))


def negative(a: Either) -> Any:
    if not is_sparse(a):
        return -a if is_scalar(a) else -as_traced(a)
    matrix = as_matrix(a)
    return like(matrix, -values_of(matrix))


def subtract(a: Either, b: Either) -> Any:
    return add(a, negative(b))


def absolute(a: Either) -> Any:
    return like(a, abs(values_of(a)))


def _at_entries(matrix: SparseMatrix, dense: Any) -> Any:
    """The elements of an array that broadcasts to the shape of `matrix`, for each of its entries."""
    array, pattern = as_traced(dense), matrix._pattern
    if not array.ndim:
        return array
    array = np.atleast_2d(array)
    if array.ndim != 2 or any(n not in (1, full) for n, full in zip(array.shape, matrix.shape, strict=True)):
        raise _mismatch(matrix, array)
    return array[pattern.rows % array.shape[0], pattern.columns % array.shape[1]]


def elementwise_product(a: Either, b: Either) -> SparseMatrix:
    if not (is_sparse(a) and is_sparse(b)):
        matrix, other = (as_matrix(a), b) if is_sparse(a) else (as_matrix(b), a)
        return like(matrix, values_of(matrix) * _at_entries(matrix, other))
    a, b = as_matrix(a), as_matrix(b)
    if a.shape != b.shape:
        raise _mismatch(a, b)
    keys = [x._pattern.rows * a.shape[1] + x._pattern.columns for x in (a, b)]
    common, left, right = np.intersect1d(keys[0], keys[1], assume_unique=True, return_indices=True)
    rows, columns = np.divmod(common, max(a.shape[1], 1))
    return assembled(a.shape, rows, columns, values_of(a)[left] * values_of(b)[right], _flavour_of_result(a))


def multiply(a: Either, b: Either) -> Any:
    """For the `*_matrix` classes, `*` is the matrix product."""
    is_product = Flavour.of(a if is_sparse(a) else b).is_matrix and not (is_scalar(a) or is_scalar(b))
    return matmul(a, b) if is_product else elementwise_product(a, b)


def divide(a: Either, b: Either) -> SparseMatrix:
    if is_sparse(b):
        raise TypeError("dividing by a sparse matrix divides by its zeros; use toarray, or power(-1) for its entries")
    matrix = as_matrix(a)
    return like(matrix, values_of(matrix) / _at_entries(matrix, b))


def _product_of_sparse(a: SparseMatrix, b: SparseMatrix) -> SparseMatrix:
    """Each entry of `a` meets those in one row of `b`."""
    p, q = a._pattern, b._pattern
    if a.shape[1] != b.shape[0]:
        raise _mismatch(a, b)
    starts, counts = q.indptr.array[p.columns], np.diff(q.indptr.array)[p.columns]
    left = np.repeat(np.arange(p.nnz), counts)
    right = np.arange(len(left)) + (starts - (np.cumsum(counts) - counts))[left]
    terms = values_of(a)[left] * values_of(b)[right]
    return assembled((a.shape[0], b.shape[1]), p.rows[left], q.columns[right], terms, _flavour_of_result(a))


def matmul(a: Either, b: Either) -> Any:
    if is_sparse(a) and is_sparse(b):
        return _product_of_sparse(as_matrix(a), as_matrix(b))
    if is_sparse(a):
        return as_numpy(sparse.sparse_matmul, x=as_traced(b), **operands_of(as_matrix(a)), on_behalf_of="matmul")
    operands = operands_of(as_matrix(b), transposed=True)
    return as_numpy(sparse.sparse_matmul, x=as_traced(a).T, **operands, on_behalf_of="matmul").T.copy()


def elementwise_power(a: Either, n: float, dtype: Any = None) -> SparseMatrix:
    if np.ndim(n) or n == 0:
        raise ValueError("the exponent must be one number, and zero would fill the matrix")
    return like(a, values_of(a).astype(dtype or a.dtype) ** n)


def power(a: Either, n: Any) -> SparseMatrix:
    if not is_sparse(a):
        raise TypeError("a sparse matrix cannot be an exponent; use toarray")
    result = matrix = as_matrix(a)
    if not matrix._flavour.is_matrix:
        return elementwise_power(matrix, n)
    if operator.index(n) < 1:
        raise ValueError("the exponent of a sparse matrix must be positive")
    for _ in range(n - 1):
        result = _product_of_sparse(result, matrix)
    return result


def getitem(a: Either, index: Either) -> Any:
    if is_traced(index):
        raise TypeError("the index of a sparse matrix must be known when it is traced; multiply by a mask instead")
    return rearranged(lambda plain: (plain.tocsr() if plain.format == "coo" else plain)[unwrapped(index)], a)


_OPERATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    add: operator.add,
    subtract: operator.sub,
    multiply: operator.mul,
    divide: operator.truediv,
    matmul: operator.matmul,
    power: operator.pow,
    negative: operator.neg,
    absolute: operator.abs,
    getitem: operator.getitem,
}
_MIRRORS = {body.__name__: named_mirror(body.__name__, plain, body) for body, plain in _OPERATIONS.items()}


def _not_built(*operands: Either) -> None:
    raise TypeError("it is not built for sparse matrices; use their `data`, or toarray")


def operation(ufunc: str, *operands: Any) -> Any:
    """What the operator that NumPy calls `ufunc` gives, if one of the operands is sparse."""
    return (_MIRRORS.get(ufunc) or named_mirror(ufunc, _not_built, _not_built))(*operands)
