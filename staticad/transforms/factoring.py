"""Solves and determinants in terms of `lu`, once nothing is left to differentiate.

Equal nodes are shared, so a matrix is factorized once for all the solves that its derivatives make, transposed or not.
"""

from __future__ import annotations

import numpy as np

from staticad import prims
from staticad.ir import Body, Node, placeholder, results
from staticad.prims import matrices
from staticad.prims.matrices.determinants import cofactors, cofactors_at_any_rank, cofactors_by_inverse
from staticad.prims.matrices.entries import is_small, joined_along
from staticad.prims.matrices.pivots import determinant_by_pivots, sign_and_logarithm, small_cofactors
from staticad.transforms import control
from staticad.transforms.simplify.broadcasts import core


def factored(node: Node) -> Node | None:
    if node.op is matrices.solve:
        a, b = node.inputs
        value, axes = core(a)
        is_swapped = value.op is prims.transpose and axes[-2:] == (a.ndim - 2, a.ndim - 1)
        is_swapped = is_swapped and value.attrs["order"][-1] < value.attrs["order"][-2]
        return matrices.lu_solve(matrices.lu(matrices.swapped(a) if is_swapped else a), b, transposed=is_swapped)
    if node.op is matrices.bands.band_solve:
        return matrices.bands.by_factors(*node.inputs, **node.attrs)
    if node.op is matrices.det:
        return determinant_by_pivots(node.inputs[0])
    if node.op is matrices.slogdet:
        return prims.cast(joined_along(sign_and_logarithm(node.inputs[0]), node.ndim - 1), node.dtype)
    if node.op is cofactors:
        return small_cofactors(node.inputs[0]) if is_small(node) else _large_cofactors(node.inputs[0])
    return None


def _large_cofactors(a: Node) -> Node:
    """The determinant times the inverse is accurate however ill-conditioned `a` is, so long as both are in range."""
    axes = [a.ndim - 2, a.ndim - 1]
    usual, size = cofactors_by_inverse(a), prims.abs(matrices.det(a))
    is_in_range = prims.reduce_min(prims.abs(usual) < np.inf, axes) & (size > float(np.finfo(a.dtype).tiny))
    fails = ~is_in_range & prims.reduce_min(prims.abs(a) < np.inf, axes)
    any_fails = prims.reduce_sum(fails, range(fails.ndim))
    tokens = [placeholder(any_fails.type) for _ in range(2)]
    careful = cofactors_at_any_rank(*prims.gated([a, usual, fails], tokens[0]))
    return results(control.cond.close([any_fails], [Body(tokens[:1], [careful]), Body(tokens[1:], [usual])]))[0]
