"""Determinants and their logarithms."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from staticad.ir import FLOAT64, Node
from staticad.prims.axes import full, reduce_sum, reshape
from staticad.prims.elementwise import cast, equal, select, stop_gradient, whole_power
from staticad.prims.functions import pow, sqrt
from staticad.prims.matrices.algebra import (
    diagonal_offsets,
    identity_like,
    matrix_product,
    stacked,
    stacked_parts,
    swapped,
)
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.matrices.solving import inverse
from staticad.prims.matrices.spectra import svd
from staticad.prims.piecewise import abs, maximum
from staticad.prims.slicing import concat, take_slice

_Entries = Sequence[Sequence[Node]]  # Each as a stack of 1 x 1 matrices.

# Determinants up to this size are written out, and larger ones are smooth down to this many lost ranks.
SMALL_DETERMINANT = 4
_MODERATE = 1e70  # Four factors between this and its reciprocal have a product that fits.


def _inner(a: Node, b: Node) -> Node:
    return reduce_sum(a * b, [a.ndim - 2, a.ndim - 1])


def _slogdet_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    column = (*a.shape[:-2], 1)
    return concat([full(column, 0, a.dtype), reshape(_inner(a_dot, swapped(inverse(a))), column)], a.ndim - 2)


def _entries(a: Node, n: int) -> _Entries:
    rows = [take_slice(a, a.ndim - 2, i, 1) for i in range(n)]
    return [[take_slice(row, a.ndim - 1, j, 1) for j in range(n)] for row in rows]


def _minors(entries: _Entries) -> Callable[[tuple[int, ...], tuple[int, ...]], Node]:
    """The determinant of any rows and columns of a small matrix, by Laplace's expansion."""

    @functools.cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Node:
        if len(rows) == 1:
            return entries[rows[0]][columns[0]]
        terms = [entries[rows[0]][j] * minor(rows[1:], _without(columns, j)) for j in columns]
        return functools.reduce(operator.add, (-term if i % 2 else term for i, term in enumerate(terms)))

    return minor


def _without(items: tuple[int, ...], item: int) -> tuple[int, ...]:
    return tuple(other for other in items if other != item)


def _is_moderate(size: Node) -> Node:
    return (size < _MODERATE) & (size > 1 / _MODERATE)


def _equalizing(lines: _Entries) -> tuple[list[Node], Node, Node]:
    """A factor for each line, which brings them to about one size. The factors multiply to one.

    Also whether every line was of moderate size before, and whether they are so after.
    """
    largest = [functools.reduce(maximum, line) for line in lines]
    roots = [sqrt(sqrt(size)) for size in largest]
    common = functools.reduce(operator.mul, roots)
    factors = [common / whole_power(root, len(lines)) for root in roots]
    return factors, functools.reduce(operator.and_, map(_is_moderate, largest)), _is_moderate(common)


def _balanced(entries: _Entries) -> _Entries:
    """A matrix of the same determinant whose minors fit. Where the entries are moderate, it is the same matrix."""
    sizes = [[abs(stop_gradient(x)) for x in row] for row in entries]
    by_row, rows_moderate, _ = _equalizing(sizes)
    sizes = [[size * factor for size in row] for row, factor in zip(sizes, by_row, strict=True)]
    by_column, columns_moderate, fits = _equalizing(list(zip(*sizes, strict=True)))
    helps = fits & ~(rows_moderate & columns_moderate)
    by_row, by_column = ([select(helps, factor, 1) for factor in factors] for factors in (by_row, by_column))
    return [[x * by_row[i] * by_column[j] for j, x in enumerate(row)] for i, row in enumerate(entries)]


def determinant(a: Node) -> Node:
    n = a.shape[-1]
    if not isinstance(n, int) or n > SMALL_DETERMINANT:
        return det(a)
    if n == 0:
        return full(a.shape[:-2], 1, a.dtype)
    # float64 holds products of float32 numbers with range and digits to spare for what cancels.
    entries = _entries(cast(a, FLOAT64), n)
    if a.dtype == FLOAT64 and n > 2:
        entries = _balanced(entries)
    return cast(reshape(_minors(entries)(tuple(range(n)), tuple(range(n))), a.shape[:-2]), a.dtype)


def _det_jvp(a_dot: Node, y: Node, a: Node) -> Node:
    """The adjugate, by a formula that is smooth at singular matrices too.

    Fixed rotations turn `a` into a diagonal matrix with its smallest values last. The leading block can then
    be inverted, and its Schur complement is small enough to expand without dividing.
    """
    n, k, last = a.shape[-1], SMALL_DETERMINANT, a.ndim - 1
    fixed = stop_gradient(a)
    u, s, v = stacked_parts(svd(fixed), [n, 1, n])
    diagonal = equal(diagonal_offsets(a.shape), 0)
    b = select(diagonal, s, 0) + matrix_product(swapped(u), a - fixed, v)
    (b11, b12), (b21, b22) = (
        (take_slice(rows, last, 0, n - k), take_slice(rows, last, n - k, k)) for rows in stacked_parts(b, [n - k, k])
    )
    # With still more ranks lost the adjugate is zero, and a patch keeps the inverse finite.
    lost = equal(take_slice(s, last, 0, n - k), 0)
    leading = inverse(b11 + select(lost, identity_like(b11), 0))
    right, left = matrix_product(leading, b12), matrix_product(b21, leading)
    minor, every = _minors(_entries(b22 - matrix_product(b21, right), k)), tuple(range(k))
    small = stacked(
        *(concat([(-1) ** (i + j) * minor(_without(every, j), _without(every, i)) for j in every], last) for i in every)
    )
    adjugate = stacked(
        concat(
            [minor(every, every) * leading + matrix_product(right, small, left), -matrix_product(right, small)], last
        ),
        concat([-matrix_product(small, left), small], last),
    )
    orientation = take_slice(slogdet(matrix_product(u, swapped(v))), last - 1, 0, 1)
    scale = reshape(orientation, y.shape) * determinant(b11)
    # Where more ranks are lost, or all but lost, the formula holds only as far as the derivatives are zero.
    # A power of zero is added there, whose derivatives are zero as far as that, and not finite beyond.
    deficient = take_slice(s, last, n - k - 1, 1) <= math.sqrt(np.finfo(a.dtype).eps) * take_slice(s, last, 0, 1)
    zero = reshape(reduce_sum(a - fixed, [last - 1, last]), deficient.shape)
    slopes = matrix_product(u, swapped(adjugate), swapped(v)) * reshape(scale, deficient.shape)
    return _inner(a_dot, slopes + select(deficient, pow(zero, k - 0.5), 0))


slogdet = MatrixFunction("slogdet", lambda a: np.stack(np.linalg.slogdet(a), -1), lambda m, n: (2,), _slogdet_jvp)
det = MatrixFunction("det", np.linalg.det, lambda m, n: (), _det_jvp)
