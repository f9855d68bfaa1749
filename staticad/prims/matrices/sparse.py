"""Systems with sparse matrices. A narrow band or a small matrix goes to the solver for those, and so stays native."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad.ir import Array, Node
from staticad.prims.axes import reduce_sum, reshape
from staticad.prims.base import Tangents
from staticad.prims.elementwise import add_all, cast, scalar, select, stop_gradient
from staticad.prims.functions import sin
from staticad.prims.identities import modelled
from staticad.prims.leaves import iota
from staticad.prims.matrices import bands
from staticad.prims.matrices.algebra import row_as_vector, swapped
from staticad.prims.matrices.entries import LARGEST_SPELLED
from staticad.prims.matrices.lu import lu
from staticad.prims.matrices.patterns import Pattern, added_up, dense, product, taken
from staticad.prims.matrices.solving import System, lu_solve, solve
from staticad.prims.piecewise import abs, sign

_LARGEST_DENSE = 64  # Rows. Up to here, dense factors take less time than a call of SuperLU does.
_WORST_ROUNDING = 0.25  # Of a solution. Rounding changes that of a singular matrix by more than itself.


class _SparseSolve(System):
    """The first operand has the entries of each matrix in one row."""

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        (a_dot, b_dot), attrs = tangents, node.attrs
        change = a_dot and product(Pattern.of(node), row_as_vector(a_dot), node, transposed=attrs["transposed"])
        moved = add_all([b_dot, change and -change])
        assert moved is not None
        return node.with_inputs([node.inputs[0], moved])

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        return [None, self(node.inputs[0], cotangent, **{**node.attrs, "transposed": not node.attrs["transposed"]})]

    def spelling(self, node: Node) -> Node:
        values, b = node.inputs
        return lu_solve(lu(dense(Pattern.of(node), row_as_vector(values))), b, transposed=node.attrs["transposed"])


def _kernel(values: Array, b: Array, *, transposed: bool, **attrs: Any) -> Array:
    from staticad.prims.matrices import superlu  # Its threads are slow to import.

    pattern, x = Pattern(**attrs), np.empty(b.shape, b.dtype)
    for at in np.ndindex(*b.shape[:-2]) if b.size else ():
        x[at] = superlu.solved(pattern, values[at][0], b[at], transposed=transposed)
    return x


sparse_solve = _SparseSolve("sparse_solve", _kernel, lambda m, n: (m, n))


class _Band(NamedTuple):
    """Row and column `i` move to `places[i]`, or stay. Then the entries are at `targets` of the flattened band."""

    places: Array | None
    targets: Array
    below: int
    width: int


def _band_after(pattern: Pattern, places: Array | None) -> _Band | None:
    rows, columns = (x if places is None else places[x] for x in (pattern.rows, pattern.columns))
    below, above = (int(x.max(initial=0)) for x in (rows - columns, columns - rows))
    if below + above >= bands.WIDEST_NARROW:
        return None
    return _Band(places, (above + rows - columns) * pattern.shape[0] + columns, below, below + above + 1)


@functools.lru_cache(8)
def _narrow_band(pattern: Pattern) -> _Band | None:
    from scipy.sparse import csgraph, csr_array  # Slow to import.

    if np.diff(pattern.indptr.array).max() > bands.WIDEST_NARROW:
        return None
    if (band := _band_after(pattern, None)) is not None:
        return band
    ones = csr_array((np.ones(pattern.nnz), pattern.indices.array.copy(), pattern.indptr.array.copy()), pattern.shape)
    return _band_after(pattern, np.argsort(csgraph.reverse_cuthill_mckee(ones)))


def solution(pattern: Pattern, values: Node, b: Node, *, transposed: bool) -> Node:
    """For one real matrix with at least one entry. If that is regular only by rounding, derivatives are NaN."""
    x = _solved(pattern, values, b, transposed=transposed)
    is_regular = _condition(pattern, stop_gradient(values)) * float(np.finfo(values.dtype).eps) < _WORST_ROUNDING
    return modelled(x, x * select(is_regular, scalar(1, x.dtype), np.nan))


def _condition(pattern: Pattern, values: Node) -> Node:
    """How many times a relative change of the entries can change the size of one arbitrary solution.

    Unlike a bound by norms, it does not grow with the units of the equations, or with a penalty on the diagonal.
    """
    n = pattern.shape[0]
    side = 1.5 + sin(cast(reshape(iota(n), (n, 1)), values.dtype) * 2.4) / 2
    x = _solved(pattern, values, side, transposed=False)
    weights = _solved(pattern, values, sign(x), transposed=True)
    changes = abs(weights) * product(pattern, abs(values), abs(x), transposed=False)
    return reduce_sum(changes, [0, 1]) / reduce_sum(abs(x), [0, 1])


def _solved(pattern: Pattern, values: Node, b: Node, *, transposed: bool) -> Node:
    """A matrix and its transpose share their factors."""
    n = pattern.shape[0]
    if n > LARGEST_SPELLED and (band := _narrow_band(pattern)) is not None:
        diagonals = reshape(added_up(values, band.targets, 0, band.width * n), (band.width, n))
        b = b if band.places is None else taken(b, np.argsort(band.places), 0)
        x = bands.band_solve(diagonals, b, below=band.below, transposed=transposed)
        return x if band.places is None else taken(x, band.places, 0)
    if n <= _LARGEST_DENSE:
        return solve(swapped(dense(pattern, values)) if transposed else dense(pattern, values), b)
    return sparse_solve(reshape(values, (1, pattern.nnz)), b, **pattern._asdict(), transposed=transposed)
