"""The square root of a matrix, and Sylvester's equation, which gives its derivatives. Neither needs eigenvectors."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from staticad.ir import Array, Node
from staticad.prims.axes import broadcast, reshape
from staticad.prims.base import Tangents
from staticad.prims.elementwise import add_all
from staticad.prims.matrices.algebra import adjoint, identity_like, matrix_product, swapped
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.matrices.solving import solve

_NOISE = 8  # In roots of the rounding error, which is what the root of a singular matrix is off by.


def _sylvester_kernel(a: Array, b: Array, q: Array) -> Any:
    """By the method of Bartels and Stewart. A matrix that is repeated, as in a Jacobian, is reduced once."""
    import scipy.linalg  # Slow to import.

    if not np.isfinite(b).all():
        raise np.linalg.LinAlgError
    trsyl, x = scipy.linalg.get_lapack_funcs("trsyl", dtype=q.dtype), np.empty(q.shape, q.dtype)
    forms: dict[bytes, Any] = {}

    def schur(matrix: Array) -> Any:
        if (key := matrix.tobytes()) not in forms:
            forms[key] = scipy.linalg.schur(matrix)
        return forms[key]

    for at in np.ndindex(*q.shape[:-2]) if q.size else ():
        (r, u), (s, v) = schur(a[at]), schur(b[at])
        y, scale, is_singular = trsyl(r, s, u.conj().T @ q[at] @ v)
        x[at] = np.nan if is_singular else u @ (y / scale) @ v.conj().T
    return x


class _Sylvester(MatrixFunction):
    """The solution `x` of `a @ x + x @ b = q`, or NaN if there is not just one."""

    def linear_in(self, node: Node) -> Sequence[Collection[int]]:
        return [(2,)]

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        a_dot, b_dot, q_dot = tangents
        moved = add_all([q_dot, a_dot and -matrix_product(a_dot, node), b_dot and -matrix_product(node, b_dot)])
        assert moved is not None
        return self(*node.inputs[:2], moved)

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        return [None, None, self(*map(adjoint, node.inputs[:2]), cotangent)]

    def spelling(self, node: Node) -> Node | None:
        """One system for all entries of `x`, for an engine that cannot call LAPACK."""
        (a, b, q), (*batch, m, n), axis = node.inputs, node.shape, node.ndim - 2

        def kron(left: Node, right: Node) -> Node:
            first, second = (
                broadcast(x, (*batch, m, n, m, n), [*range(axis), axis + i, axis + i + 2])
                for i, x in enumerate((left, right))
            )
            return reshape(first * second, (*batch, m * n, m * n))

        system = kron(a, identity_like(b)) + kron(identity_like(a), swapped(b))
        return reshape(solve(system, reshape(q, (*batch, m * n, 1))), q.shape)


def _root_kernel(a: Array) -> Any:
    import scipy.linalg

    roots = np.empty(a.shape, a.dtype)
    for at in np.ndindex(*a.shape[:-2]) if a.size else ():
        with warnings.catch_warnings(action="ignore"):  # A singular matrix may well have a root.
            root = scipy.linalg.sqrtm(np.array(a[at]))
        noise = _NOISE * np.sqrt(np.finfo(a.dtype).eps) * np.abs(root).max()
        if not np.isfinite(noise) or (a.dtype.kind == "f" and np.abs(root.imag).max() > noise):
            roots[at] = np.nan
        else:
            roots[at] = root if a.dtype.kind == "c" else root.real
    return roots


sylvester = _Sylvester("sylvester", _sylvester_kernel, lambda m, n: (m, n))
matrix_sqrt = MatrixFunction(
    "matrix_sqrt", _root_kernel, lambda m, n: (m, n), lambda a_dot, y, a: sylvester(y, y, a_dot)
)
