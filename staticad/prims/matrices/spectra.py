"""Eigenvalues and singular values, each with its factors packed in one array, one under another.

A factor that is not used is then dead in every derivative, so that eigenvalues stay differentiable where
eigenvectors are not. The derivative of a complex vector is orthogonal to it, whatever LAPACK does with its phase.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.ir import FLOAT32, FLOAT64, Array, Node
from staticad.prims.axes import reshape, zeros_like
from staticad.prims.complex import conj, from_parts, imag
from staticad.prims.elementwise import cast, stop_gradient
from staticad.prims.matrices.algebra import (
    adjoint,
    column_sums,
    magnitude,
    matrix_product,
    real_part,
    stacked,
    stacked_parts,
)
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.matrices.resolvents import inverse_gap, resolvent, singular_resolvent
from staticad.prims.piecewise import reduce_max

# How many times its estimated error a gap must be. A derivative that divides by it is then good to about six digits,
# or in float32 to two: the spectrum of a large matrix has true gaps that are not much wider.
_MARGIN = {FLOAT32: 16, FLOAT64: 2**18}


def residual_bounds(a: Node, right: Node, images: Node) -> Node:
    """How far each entry of `a @ right` may be from that of `images`, with the margin."""
    a, right, images = map(stop_gradient, (a, right, images))
    rounding = float(np.finfo(a.dtype).eps) * matrix_product(magnitude(a), magnitude(right))
    return _MARGIN[rounding.dtype] * (magnitude(matrix_product(a, right) - images) + rounding)


def uncertainty(a: Node, right: Node, images: Node) -> Node:
    """A row of bounds on the error of each computed value, given that `a @ right` should be `images`."""
    worst = reduce_max(residual_bounds(a, right, images), [a.ndim - 2])
    return cast(reshape(worst, (*a.shape[:-2], 1, right.shape[-1])), a.dtype)


def _eigh_kernel(a: Array) -> Any:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)


def _eigh_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    values, vectors = stacked_parts(packed, [1, a.shape[-1]])
    moved, errors = matrix_product(a_dot, vectors), uncertainty(a, vectors, vectors * values)
    values_dot = cast(real_part(column_sums(conj(vectors) * moved)), a.dtype)
    return stacked(values_dot, resolvent(a, values, errors, vectors, moved))


def _svd_kernel(a: Array) -> Any:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, s[..., None, :], np.swapaxes(vh.conj() if a.dtype.kind == "c" else vh, -1, -2)], -2)


def _svd_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    m, n = a.shape[-2:]
    u, s, v = stacked_parts(packed, [m, 1, n])
    moved = matrix_product(a_dot, v)
    sides, errors = stacked(moved, matrix_product(adjoint(a_dot), u)), uncertainty(a, v, u * s)
    u_dot, v_dot = stacked_parts(singular_resolvent(a, s, errors, stacked(u, v), sides), [m, n])
    along = column_sums(conj(u) * moved)
    s_dot = cast(real_part(along), a.dtype)
    if a.dtype.kind == "c":  # The left vector turns, so that the value stays real.
        turn = from_parts(zeros_like(imag(along)), imag(along) * inverse_gap(real_part(s), errors))
        u_dot = u_dot + u * turn
    return stacked(u_dot, s_dot, v_dot)


# `eigh` takes Hermitian matrices, and `svd` ones that are not wider than they are tall.
eigh = MatrixFunction("eigh", _eigh_kernel, lambda m, n: (1 + n, n), _eigh_jvp)
svd = MatrixFunction("svd", _svd_kernel, lambda m, n: (m + 1 + n, n), _svd_jvp)
