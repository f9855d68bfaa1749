"""Determinants and their logarithms."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from staticad.ir import Node
from staticad.prims.axes import full, reduce_sum, reshape
from staticad.prims.elementwise import equal, select, stop_gradient
from staticad.prims.matrices.algebra import (
    diagonal_offsets,
    identity_like,
    matrix_product,
    stacked,
    stacked_parts,
    swapped,
)
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.matrices.factorizations import svd
from staticad.prims.matrices.solving import inverse
from staticad.prims.slicing import concat, take_slice

# Determinants up to this size are written out, and larger ones are smooth down to this many lost ranks.
SMALL_DETERMINANT = 4


def _inner(a: Node, b: Node) -> Node:
    return reduce_sum(a * b, [a.ndim - 2, a.ndim - 1])


def _slogdet_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    column = (*a.shape[:-2], 1)
    return concat([full(column, 0, a.dtype), reshape(_inner(a_dot, swapped(inverse(a))), column)], a.ndim - 2)


def _minors(a: Node) -> Callable[[tuple[int, ...], tuple[int, ...]], Node]:
    """The determinant of any rows and columns of a small matrix, by Laplace's expansion, as a 1 x 1 matrix."""

    @functools.cache
    def minor(rows: tuple[int, ...], columns: tuple[int, ...]) -> Node:
        if not rows:
            return full((*a.shape[:-2], 1, 1), 1, a.dtype)
        row = take_slice(a, a.ndim - 2, rows[0], 1)
        terms = [take_slice(row, a.ndim - 1, j, 1) * minor(rows[1:], _without(columns, j)) for j in columns]
        return functools.reduce(operator.add, (-term if i % 2 else term for i, term in enumerate(terms)))

    return minor


def _without(items: tuple[int, ...], item: int) -> tuple[int, ...]:
    return tuple(other for other in items if other != item)


def determinant(a: Node) -> Node:
    n = a.shape[-1]
    if not isinstance(n, int) or n > SMALL_DETERMINANT:
        return _det(a)
    return reshape(_minors(a)(tuple(range(n)), tuple(range(n))), a.shape[:-2])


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
    minor, every = _minors(b22 - matrix_product(b21, right)), tuple(range(k))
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
    return _inner(a_dot, matrix_product(u, swapped(adjugate), swapped(v)) * reshape(scale, (*y.shape, 1, 1)))


slogdet = MatrixFunction("slogdet", lambda a: np.stack(np.linalg.slogdet(a), -1), lambda m, n: (2,), _slogdet_jvp)
_det = MatrixFunction("det", np.linalg.det, lambda m, n: (), _det_jvp)
