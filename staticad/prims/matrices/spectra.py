"""Eigenvalues and singular values, each with its factors packed in one array, one under another.

A factor that is not used is then dead in every derivative, so that eigenvalues stay differentiable where
eigenvectors are not.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.ir import FLOAT32, FLOAT64, Array, Node
from staticad.prims.axes import reshape
from staticad.prims.elementwise import stop_gradient
from staticad.prims.matrices.algebra import matrix_product, stacked, stacked_parts, swapped
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.matrices.resolvents import column_sums, resolvent, singular_resolvent
from staticad.prims.piecewise import abs, reduce_max

# How many times its estimated error a gap must be. A derivative that divides by it is then good to about six digits,
# or in float32 to two: the spectrum of a large matrix has true gaps that are not much wider.
_MARGIN = {FLOAT32: 16, FLOAT64: 2**18}


def uncertainty(a: Node, right: Node, images: Node) -> Node:
    """A row of bounds on the error of each computed value, given that `a @ right` should be `images`."""
    a, right, images = map(stop_gradient, (a, right, images))
    rounding = float(np.finfo(a.dtype).eps) * matrix_product(abs(a), abs(right))
    worst = reduce_max(abs(matrix_product(a, right) - images) + rounding, [a.ndim - 2])
    return reshape(_MARGIN[a.dtype] * worst, (*a.shape[:-2], 1, right.shape[-1]))


def _eigh_kernel(a: Array) -> Any:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)


def _eigh_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    values, vectors = stacked_parts(packed, [1, a.shape[-1]])
    moved, errors = matrix_product(a_dot, vectors), uncertainty(a, vectors, vectors * values)
    return stacked(column_sums(vectors * moved), resolvent(a, values, errors, vectors, moved))


def _svd_kernel(a: Array) -> Any:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, s[..., None, :], np.swapaxes(vh, -1, -2)], -2)


def _svd_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    m, n = a.shape[-2:]
    u, s, v = stacked_parts(packed, [m, 1, n])
    moved = matrix_product(a_dot, v)
    sides = stacked(moved, matrix_product(swapped(a_dot), u))
    u_dot, v_dot = stacked_parts(singular_resolvent(a, s, uncertainty(a, v, u * s), stacked(u, v), sides), [m, n])
    return stacked(u_dot, column_sums(u * moved), v_dot)


# `eigh` takes symmetric matrices, and `svd` ones that are not wider than they are tall.
eigh = MatrixFunction("eigh", _eigh_kernel, lambda m, n: (1 + n, n), _eigh_jvp)
svd = MatrixFunction("svd", _svd_kernel, lambda m, n: (m + 1 + n, n), _svd_jvp)
