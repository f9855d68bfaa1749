"""The methods and attributes of traced sparse matrices, with SciPy's meanings."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from staticad.frontend.lines import at_user_line
from staticad.frontend.sparse_matrix import UNCHANGEABLE, SparseMatrix
from staticad.ir import Array
from staticad.numpy._mirror import Either, Unbuilt
from staticad.prims.matrices.patterns import Pattern
from staticad.scipy._classes import named_mirror
from staticad.scipy.sparse import _arithmetic
from staticad.scipy.sparse._assembly import (
    added_up,
    converted,
    like,
    picked,
    rearranged,
    to_dense,
    transposed,
    values_of,
)


def _refuse_write(*_: Any) -> None:
    with at_user_line("assignment"):
        raise TypeError(UNCHANGEABLE)


def _require_format(matrix: SparseMatrix, name: str, *formats: str) -> None:
    if matrix.format not in formats:
        raise AttributeError(f"a traced {matrix.format} matrix has no {name!r}; call to{formats[0]}() first")


def _by_columns(pattern: Pattern) -> tuple[Pattern, Array]:
    return Pattern.holding(pattern.shape[::-1], pattern.columns, pattern.rows)


def _compressed(matrix: SparseMatrix, name: str) -> Array:
    _require_format(matrix, name, "csr", "csc")
    pattern = matrix._pattern if matrix.format == "csr" else _by_columns(matrix._pattern)[0]
    array: Array = getattr(pattern, name).array
    return array


def _coordinates(matrix: SparseMatrix) -> tuple[Array, Array]:
    _require_format(matrix, "coords", "coo")
    rows, columns = (matrix._pattern.rows, matrix._pattern.columns) if matrix._listed is None else matrix._listed[1:]
    return rows.copy(), columns.copy()


def _data(self: Either) -> Any:
    _require_format(self, "data", "csr", "csc", "coo")
    if self._listed is not None:
        return self._listed[0].copy()
    return picked(values_of(self), np.argsort(_by_columns(self._pattern)[1])) if self.format == "csc" else self.values


def _read_only(array: Any) -> Any:
    array._before_write = array._on_assignment = _refuse_write
    return array


def _asformat(self: Either, format: str | None, copy: bool = False) -> SparseMatrix:
    if format not in (None, "csr", "csc", "coo", "dia", "bsr", "lil", "dok"):
        raise ValueError(f"there is no sparse format called {format!r}")
    made = converted(self, self._flavour._replace(format=format or self.format))
    made._listed = self._listed if made.format == "coo" else None
    return made


def _to(format: str) -> Callable[..., SparseMatrix]:
    def convert(self: Either, copy: bool = False) -> SparseMatrix:
        return _asformat(self, format)

    return convert


def _toarray(self: Either, order: Unbuilt = None, out: Unbuilt = None) -> Any:
    return to_dense(self)


def _transpose(self: Either, axes: Unbuilt = None, copy: bool = False) -> SparseMatrix:
    return transposed(self)


def _each(function: Callable[[Any], Any]) -> Callable[..., SparseMatrix]:
    """`function` keeps zero, and commutes with a sum."""

    def method(self: Either, copy: bool = True) -> SparseMatrix:
        made = like(self, function(values_of(self)))
        if self._transpose_of is not None:
            made._transpose_of = method(self._transpose_of)
        if self._listed is not None:
            made._listed = function(self._listed[0]), *self._listed[1:]
        return made

    return method


def _astype(self: Either, dtype: Any, casting: Unbuilt = "unsafe", copy: bool = True) -> SparseMatrix:
    return like(self, values_of(self).astype(dtype))


def _sum(self: Either, axis: int | None = None, dtype: Any = None, out: Unbuilt = None) -> Any:
    values = values_of(self)
    values = values.astype(dtype or np.zeros(0, values.dtype).sum().dtype)
    if axis is None:
        return values.sum()
    axis = normalize_axis_index(axis, 2)
    sums = added_up(values, self._pattern.rows if axis else self._pattern.columns, self.shape[1 - axis])
    return np.expand_dims(sums, axis) if self._flavour.is_matrix else sums


def _mean(self: Either, axis: int | None = None, dtype: Any = None, out: Unbuilt = None) -> Any:
    return _sum(self, axis, dtype) / (self.shape[0] * self.shape[1] if axis is None else self.shape[axis])


def _diagonal(self: Either, k: int = 0) -> Any:
    return rearranged(lambda plain: plain.diagonal(k), self)


def _trace(self: Either, offset: int = 0) -> Any:
    return _diagonal(self, offset).sum()


def _reshape(self: Either, *shape: Any, order: str = "C", copy: bool = False) -> Any:
    return rearranged(lambda plain: plain.reshape(*shape, order=order), self)


def _dot(self: Either, other: Either) -> Any:
    return self * other if self._flavour.is_matrix or _arithmetic.is_scalar(other) else self @ other


def _sum_duplicates(self: Either) -> None:
    self._listed = None


def _unchanged(self: Either) -> None:
    """The columns are in order already, and which values are zero is not known."""


_METHODS: dict[str, Callable[..., Any]] = {
    **{f"to{format}": _to(format) for format in ("csr", "csc", "coo")},
    **dict.fromkeys(["toarray", "todense"], _toarray),
    **dict.fromkeys(["conj", "conjugate"], _each(np.conjugate)),
    **dict.fromkeys(["sort_indices", "eliminate_zeros"], _unchanged),
    "asformat": _asformat,
    "astype": _astype,
    "copy": _each(np.copy),
    "diagonal": _diagonal,
    "dot": _dot,
    "mean": _mean,
    "multiply": _arithmetic.elementwise_product,
    "power": _arithmetic.elementwise_power,
    "reshape": _reshape,
    "sum": _sum,
    "sum_duplicates": _sum_duplicates,
    "trace": _trace,
    "transpose": _transpose,
}


def _computed(name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    return named_mirror(name, body, body)


_ATTRIBUTES: dict[str, Callable[[SparseMatrix], Any]] = {
    "T": _computed("T", _transpose),
    "real": _computed("real", _each(np.real)),
    "imag": _computed("imag", _each(np.imag)),
    "data": lambda matrix: _read_only(_computed("data", _data)(matrix)),
    "indices": lambda matrix: _compressed(matrix, "indices"),
    "indptr": lambda matrix: _compressed(matrix, "indptr"),
    "coords": _coordinates,
    "row": lambda matrix: _coordinates(matrix)[0],
    "col": lambda matrix: _coordinates(matrix)[1],
}


def attribute_of(matrix: SparseMatrix, name: str) -> Any:
    if name in _ATTRIBUTES:
        return _ATTRIBUTES[name](matrix)
    if name not in _METHODS:
        raise AttributeError(f"a traced sparse matrix has no {name!r}; one that is fetched or returned is SciPy's own")
    return functools.partial(_computed(name, _METHODS[name]), matrix)
