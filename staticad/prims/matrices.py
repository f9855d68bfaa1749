"""Solving and factorizing stacks of matrices.

A factorization has its factors packed in one array, one under another. A factor that is not used is then
dead in every derivative, so that eigenvalues stay differentiable where eigenvectors are not. A matrix
that has no answer gives NaN rather than an error, since it may be in a branch that is not taken.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from staticad.ir import Array, Dim, Node, Shape, TensorType, sizes
from staticad.prims.axes import broadcast, full, reduce_sum, reshape, transpose, unreduce
from staticad.prims.base import Labels, Masked, NotLinearError, Primitive, Tangents
from staticad.prims.elementwise import add_all, cast, equal, select, stop_gradient
from staticad.prims.leaves import iota
from staticad.prims.products import dot
from staticad.prims.slicing import concat, take_slice

# Determinants up to this size are written out, and larger ones are smooth down to this many lost ranks.
SMALL_DETERMINANT = 4


def swapped(a: Node) -> Node:
    return transpose(a, [*range(a.ndim - 2), a.ndim - 1, a.ndim - 2])


def matrix_product(*factors: Node) -> Node:
    batch = list(range(factors[0].ndim - 2))
    return functools.reduce(lambda a, b: dot(a, b, [*batch, "i", "k"], [*batch, "k", "j"], [*batch, "i", "j"]), factors)


def diagonal_offsets(shape: Shape) -> Node:
    """Column minus row, at each position of a stack of matrices."""
    rows, columns = (broadcast(iota(shape[axis]), shape, [axis]) for axis in (len(shape) - 2, len(shape) - 1))
    return columns - rows


def identity_like(a: Node) -> Node:
    return cast(equal(diagonal_offsets(a.shape), 0), a.dtype)


def stacked_parts(packed: Node, heights: Sequence[Dim]) -> list[Node]:
    return [take_slice(packed, packed.ndim - 2, sizes.total(heights[:i]), n) for i, n in enumerate(heights)]


def _stack(*parts: Node) -> Node:
    return concat(parts, parts[0].ndim - 2)


def _diagonal_as_row(a: Node) -> Node:
    total = reduce_sum(select(equal(diagonal_offsets(a.shape), 0), a, 0), [a.ndim - 2])
    return reshape(total, (*a.shape[:-2], 1, a.shape[-1]))


def _off_diagonal(a: Node) -> Node:
    return select(equal(diagonal_offsets(a.shape), 0), 0, a)


def _inverse(a: Node) -> Node:
    return solve(a, identity_like(a))


def _inner(a: Node, b: Node) -> Node:
    return reduce_sum(a * b, [a.ndim - 2, a.ndim - 1])


class MatrixFunction(Primitive):
    """`kernel` maps a stack of matrices to a stack of results, each of `shape(rows, columns)` by the last operand."""

    on_host = True

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Any],
        shape: Callable[[Dim, Dim], Shape],
        rule: Callable[..., Node] | None = None,
    ) -> None:
        super().__init__(name)
        self.kernel, self._shape, self._rule = kernel, shape, rule

    def __call__(self, *operands: Node) -> Node:
        return self.bind(*operands)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        x = inputs[-1]
        return TensorType(x.shape[:-2] + self._shape(*x.shape[-2:]), x.dtype)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        a, last = arrays[0], arrays[-1]
        if np.isfinite(a).all():
            try:
                return self.kernel(*arrays)
            except np.linalg.LinAlgError:
                pass
        if a.ndim == 2:
            return np.full(sizes.evaluate_all(self._shape(*last.shape), {}), np.nan, a.dtype)
        return np.stack([self.evaluate(*each) for each in zip(*arrays, strict=True)])

    def labels(self, node: Node) -> Labels:
        batch = range(node.inputs[0].ndim - 2)
        return Labels([[*batch, None, None]] * len(node.inputs), [*batch, *[None] * (node.ndim - len(batch))])

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        assert self._rule is not None
        return self._rule(tangents[0], node, node.inputs[0])


class _Solve(MatrixFunction):
    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        a_dot, b_dot = tangents
        moved = add_all([b_dot, None if a_dot is None else -matrix_product(a_dot, node)])
        assert moved is not None
        return solve(node.inputs[0], moved)

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        return [None, solve(swapped(node.inputs[0]), cotangent)]

    def sweep(self, node: Node, operands: Sequence[Node | Masked]) -> Masked:
        a, b = operands
        if isinstance(a, Masked) or not isinstance(b, Masked):
            raise NotLinearError("a solution is linear in the right-hand side alone")
        if b.live is None:
            return Masked(solve(a, b.value))
        live = unreduce(reduce_sum(b.live, [node.ndim - 2]), node.shape, [node.ndim - 2])
        return Masked(select(live, solve(a, b.value), 0), live)


def _solve_kernel(a: Array, b: Array) -> Any:
    """A matrix that is repeated along an axis, as for the directions of a Jacobian, is factorized once."""
    if a.ndim == 2 or a.strides[0] != 0 or not b.size:
        return np.linalg.solve(a, b)
    columns = np.moveaxis(b, 0, -1)
    return np.moveaxis(_solve_kernel(a[0], columns.reshape(*columns.shape[:-2], -1)).reshape(columns.shape), -1, 0)


def _cholesky_jvp(a_dot: Node, lower: Node, a: Node) -> Node:
    inner, offsets = solve(lower, swapped(solve(lower, a_dot))), diagonal_offsets(a.shape)
    return select(
        offsets > 0, 0, matrix_product(lower, select(offsets < 0, inner, select(offsets > 0, 0, 0.5 * inner)))
    )


def _eigh_kernel(a: Array) -> Any:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)


def _eigh_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    values, vectors = stacked_parts(packed, [1, a.shape[-1]])
    rotated = matrix_product(swapped(vectors), a_dot, vectors)
    turn = _off_diagonal(rotated * (1 / (values - swapped(values))))
    return _stack(_diagonal_as_row(rotated), matrix_product(vectors, turn))


def _qr_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    q, r = stacked_parts(packed, a.shape[-2:])
    scaled = swapped(solve(swapped(r), swapped(a_dot)))
    projected, offsets = matrix_product(swapped(q), scaled), diagonal_offsets(r.shape)
    upper = select(offsets < 0, 0, projected) + swapped(select(offsets < 0, projected, 0))
    return _stack(scaled - matrix_product(q, upper), select(offsets < 0, 0, matrix_product(upper, r)))


def _svd_kernel(a: Array) -> Any:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, s[..., None, :], np.swapaxes(vh, -1, -2)], -2)


def _svd_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    m, n = a.shape[-2:]
    u, s, v = stacked_parts(packed, [m, 1, n])
    moved = matrix_product(a_dot, v)
    rotated = matrix_product(swapped(u), moved)
    common = _off_diagonal((rotated + swapped(rotated)) * (0.5 / (s - swapped(s))))
    opposite = _off_diagonal((rotated - swapped(rotated)) * (0.5 / (s + swapped(s))))
    u_dot = matrix_product(u, common + opposite)
    if m != n:
        u_dot = u_dot + (moved - matrix_product(u, rotated)) * (1 / s)
    return _stack(u_dot, _diagonal_as_row(rotated), matrix_product(v, common - opposite))


def _slogdet_jvp(a_dot: Node, packed: Node, a: Node) -> Node:
    column = (*a.shape[:-2], 1)
    return concat([full(column, 0, a.dtype), reshape(_inner(a_dot, swapped(_inverse(a))), column)], a.ndim - 2)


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
    inverse = _inverse(b11 + select(lost, identity_like(b11), 0))
    right, left = matrix_product(inverse, b12), matrix_product(b21, inverse)
    minor, every = _minors(b22 - matrix_product(b21, right)), tuple(range(k))
    small = _stack(
        *(concat([(-1) ** (i + j) * minor(_without(every, j), _without(every, i)) for j in every], last) for i in every)
    )
    adjugate = _stack(
        concat(
            [minor(every, every) * inverse + matrix_product(right, small, left), -matrix_product(right, small)], last
        ),
        concat([-matrix_product(small, left), small], last),
    )
    orientation = take_slice(slogdet(matrix_product(u, swapped(v))), last - 1, 0, 1)
    scale = reshape(orientation, y.shape) * determinant(b11)
    return _inner(a_dot, matrix_product(u, swapped(adjugate), swapped(v)) * reshape(scale, (*y.shape, 1, 1)))


solve = _Solve("solve", _solve_kernel, lambda m, n: (m, n))
# `cholesky` and `eigh` take symmetric matrices, and `qr` and `svd` ones that are not wider than they are tall.
cholesky = MatrixFunction("cholesky", np.linalg.cholesky, lambda m, n: (m, n), _cholesky_jvp)
eigh = MatrixFunction("eigh", _eigh_kernel, lambda m, n: (1 + n, n), _eigh_jvp)
qr = MatrixFunction("qr", lambda a: np.concatenate(np.linalg.qr(a), -2), lambda m, n: (m + n, n), _qr_jvp)
svd = MatrixFunction("svd", _svd_kernel, lambda m, n: (m + 1 + n, n), _svd_jvp)
slogdet = MatrixFunction("slogdet", lambda a: np.stack(np.linalg.slogdet(a), -1), lambda m, n: (2,), _slogdet_jvp)
_det = MatrixFunction("det", np.linalg.det, lambda m, n: (), _det_jvp)
