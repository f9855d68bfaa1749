"""Sparse matrices from diagonals, from blocks and from Kronecker products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from staticad.frontend.protocols import is_sparse
from staticad.frontend.sparse_matrix import Flavour
from staticad.numpy._mirror import Either, mirrors
from staticad.scipy.sparse._assembly import Labels, as_matrix, assembled, values_of


@mirrors(scipy.sparse.issparse)
def issparse(x: Either) -> bool:
    return is_sparse(x)


def _from_diagonals(theirs: Callable[..., Any], diagonals: Any, dtype: Any, **options: Any) -> Any:
    labels = Labels()
    if isinstance(diagonals, list | tuple):
        return labels.restored(theirs(list(map(labels.of_array, diagonals)), **options), dtype)
    return labels.restored(theirs(labels.of_array(diagonals), **options), dtype)


@mirrors(scipy.sparse.diags_array)
def diags_array(
    diagonals: Either, /, *, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = None
) -> Any:
    return _from_diagonals(scipy.sparse.diags_array, diagonals, dtype, offsets=offsets, shape=shape, format=format)


@mirrors(scipy.sparse.diags)
def diags(diagonals: Either, offsets: Any = 0, shape: Any = None, format: str | None = None, dtype: Any = None) -> Any:
    return _from_diagonals(scipy.sparse.diags, diagonals, dtype, offsets=offsets, shape=shape, format=format)


@mirrors(scipy.sparse.spdiags)
def spdiags(data: Either, diags: Any, m: Any = None, n: Any = None, format: str | None = None) -> Any:
    labels = Labels()
    return labels.restored(scipy.sparse.spdiags(labels.of_array(data), diags, m, n, format))


def _flavour_among(operands: Any, format: str) -> Flavour:
    """As in SciPy, it is an array if any sparse operand is one."""
    return Flavour(format, all(Flavour.of(x).is_matrix for x in operands if is_sparse(x)))


@mirrors(scipy.sparse.kron)
def kron(A: Either, B: Either, format: str | None = None) -> Any:
    a, b = as_matrix(A), as_matrix(B)
    p, q, (m, n) = a._pattern, b._pattern, b.shape
    rows, columns = np.add.outer(p.rows * m, q.rows).ravel(), np.add.outer(p.columns * n, q.columns).ravel()
    values, shape = np.outer(values_of(a), values_of(b)).ravel(), (a.shape[0] * m, a.shape[1] * n)
    return assembled(shape, rows, columns, values, _flavour_among([A, B], "coo")).asformat(format)


@mirrors(scipy.sparse.kronsum)
def kronsum(A: Either, B: Either, format: str | None = None) -> Any:
    a, b = as_matrix(A), as_matrix(B)
    if a.shape[0] != a.shape[1] or b.shape[0] != b.shape[1]:
        raise ValueError(f"both matrices must be square, got shapes {a.shape} and {b.shape}")
    left, right = (scipy.sparse.eye_array(x.shape[0], dtype=x.dtype) for x in (b, a))
    total = kron.body(left, a) + kron.body(b, right)  # type: ignore[misc]
    total._flavour = _flavour_among([A, B], "csr")
    return total.asformat(format)


def _from_blocks(theirs: Callable[..., Any], blocks: Any, depth: int, format: str | None, dtype: Any) -> Any:
    labels = Labels()

    def labelled(block: Any, depth: int) -> Any:
        if depth:
            return [labelled(item, depth - 1) for item in block]
        if block is None or is_sparse(block):
            return block if block is None else labels.of_matrix(block)
        return scipy.sparse.coo_matrix(labels.of_matrix(block))  # A dense block has no say in the result's class.

    return labels.restored(theirs(labelled(blocks, depth), format=format), dtype)


@mirrors(scipy.sparse.hstack)
def hstack(blocks: Either, format: str | None = None, dtype: Any = None) -> Any:
    return _from_blocks(scipy.sparse.hstack, blocks, 1, format, dtype)


@mirrors(scipy.sparse.vstack)
def vstack(blocks: Either, format: str | None = None, dtype: Any = None) -> Any:
    return _from_blocks(scipy.sparse.vstack, blocks, 1, format, dtype)


@mirrors(scipy.sparse.block_diag)
def block_diag(mats: Either, format: str | None = None, dtype: Any = None) -> Any:
    return _from_blocks(scipy.sparse.block_diag, mats, 1, format, dtype)


@mirrors(scipy.sparse.block_array)
def block_array(blocks: Either, *, format: str | None = None, dtype: Any = None) -> Any:
    return _from_blocks(scipy.sparse.block_array, blocks, 2, format, dtype)


@mirrors(scipy.sparse.bmat)
def bmat(blocks: Either, format: str | None = None, dtype: Any = None) -> Any:
    return _from_blocks(scipy.sparse.bmat, blocks, 2, format, dtype)


@mirrors(scipy.sparse.triu)
def triu(A: Either, k: int = 0, format: str | None = None) -> Any:
    return _from_blocks(lambda plain, format: scipy.sparse.triu(plain, k, format), A, 0, format, None)


@mirrors(scipy.sparse.tril)
def tril(A: Either, k: int = 0, format: str | None = None) -> Any:
    return _from_blocks(lambda plain, format: scipy.sparse.tril(plain, k, format), A, 0, format, None)
