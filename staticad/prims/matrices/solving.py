"""Solving linear systems."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from staticad.ir import Array, Node
from staticad.prims.base import Labels, Tangents
from staticad.prims.elementwise import add_all
from staticad.prims.matrices.algebra import (
    identity_like,
    matrix_product,
    swapped,
)
from staticad.prims.matrices.base import MatrixFunction


class _Solve(MatrixFunction):
    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        a_dot, b_dot = tangents
        moved = add_all([b_dot, None if a_dot is None else -matrix_product(a_dot, node)])
        assert moved is not None
        return solve(node.inputs[0], moved)

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        return [None, solve(swapped(node.inputs[0]), cotangent)]

    def labels(self, node: Node) -> Labels:
        batch = range(node.ndim - 2)
        columns = [*batch, None, "column"]
        return Labels([[*batch, None, None], columns], columns)

    def linear_in(self, node: Node) -> Sequence[Collection[int]]:
        return [(1,)]


def _solve_kernel(a: Array, b: Array) -> Any:
    """A matrix that is repeated along an axis, as for the directions of a Jacobian, is factorized once."""
    if a.ndim == 2 or a.strides[0] != 0 or not b.size:
        return np.linalg.solve(a, b)
    columns = np.moveaxis(b, 0, -1)
    return np.moveaxis(_solve_kernel(a[0], columns.reshape(*columns.shape[:-2], -1)).reshape(columns.shape), -1, 0)


def inverse(a: Node) -> Node:
    return solve(a, identity_like(a))


solve = _Solve("solve", _solve_kernel, lambda m, n: (m, n))
