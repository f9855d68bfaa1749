"""Kernels for the matrix primitives. Paddle raises for a matrix that has no answer, so it is never shown one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import paddle

from staticad import prims
from staticad.engines.paddle.emitter import KERNELS, Emitter
from staticad.engines.paddle.layout import reshaped
from staticad.engines.paddle.values import Kernel, Value, filled_like, where
from staticad.ir import FLOAT64, Node, sizes
from staticad.prims import matrices


def _stack_of(emitter: Emitter, node: Node, filler: Callable[[Node], Node], usable: Node | None = None) -> Value:
    """`node` as float64 `[count, rows, columns]`. Paddle refuses an empty stack, so one that may be gets a filler."""
    stack = prims.cast(prims.reshape(node, (sizes.product(node.shape[:-2]), *node.shape[-2:])), FLOAT64)
    if usable is not None:
        everywhere = prims.broadcast(prims.reshape(usable, stack.shape[:1]), stack.shape, [0])
        stack = prims.select(everywhere, stack, filler(stack))
    if not sizes.at_most(1, stack.shape[0]):
        stack = prims.concat([stack, filler(prims.full((1, *stack.shape[1:]), 0, FLOAT64))], 0)
    return emitter.value(stack)


def _guarded(function: Callable[..., Value]) -> Kernel:
    """The kernel for a `function` of the column numbers and finite stacks. Any other matrix gives NaN throughout."""

    def kernel(emitter: Emitter, node: Node, *operands: Value) -> Value:
        a, *others = node.inputs
        batch = range(a.ndim - 2)
        finite = prims.reduce_min(prims.abs(a) < np.inf, [a.ndim - 2, a.ndim - 1])
        stacks = [_stack_of(emitter, a, matrices.identity_like, finite)]
        stacks += [_stack_of(emitter, x, prims.zeros_like) for x in others]
        results = function(emitter.value(prims.iota(a.shape[-1])), *stacks)
        results = paddle.slice(results, [0], [0], emitter.shape([sizes.product(a.shape[:-2])]))
        result = paddle.cast(reshaped(emitter, results, node.shape), node.dtype.name)
        return where(emitter.value(prims.broadcast(finite, node.shape, batch)), result, filled_like(result, np.nan))

    return kernel


def _nan_where(bad: Value, x: Value) -> Value:
    """`x`, with NaN throughout each matrix that has a true element in `bad`."""
    count = paddle.sum(paddle.cast(paddle.flatten(bad, 1), "float64"), 1)
    zero = filled_like(count, 0)
    return x + paddle.reshape(where(count > zero, filled_like(count, np.nan), zero), [-1, 1, 1])


def _solve(positions: Value, a: Value, b: Value) -> Value:
    packed, pivots = paddle.linalg.lu(a)
    permutation, lower, upper = paddle.linalg.lu_unpack(packed, pivots)
    y = paddle.linalg.triangular_solve(lower, paddle.matmul(permutation, b, transpose_x=True), upper=False)
    diagonal = paddle.diagonal(packed, 0, 1, 2)
    return _nan_where(paddle.abs(diagonal) <= filled_like(diagonal, 0), paddle.linalg.triangular_solve(upper, y))


def _determinant_factors(positions: Value, a: Value) -> Value:
    """The pivots of an LU factorization, each negated if rows were exchanged for it."""
    packed, pivots = paddle.linalg.lu(a)
    diagonal = paddle.diagonal(packed, 0, 1, 2)
    exchanged = paddle.cast(pivots, "int64") > positions + filled_like(positions, 1)
    return where(exchanged, filled_like(diagonal, 0) - diagonal, diagonal)


def _slogdet(positions: Value, a: Value) -> Value:
    """Paddle's own takes the logarithm of a determinant that may have overflowed."""
    factors = _determinant_factors(positions, a)
    return paddle.stack([paddle.prod(paddle.sign(factors), 1), paddle.sum(paddle.log(paddle.abs(factors)), 1)], 1)


def _cholesky(positions: Value, a: Value) -> Value:
    """Column by column, because only factorizing a matrix tells whether Paddle's own would raise."""
    rows, columns = paddle.reshape(positions, [-1, 1]), paddle.reshape(positions, [1, -1])
    count, one = paddle.numel(positions), paddle.full([], 1, "int64")

    def step(j: Value, rest: Value, lower: Value) -> list[Value]:
        here = paddle.reshape(j, [1])
        column = paddle.gather(rest, here, 2) * paddle.cast(rows >= j, "float64")
        column = column / paddle.sqrt(paddle.gather(column, here, 1))
        placed = column * paddle.cast(paddle.equal(columns, j), "float64")
        return [j + one, rest - paddle.matmul(column, column, transpose_y=True), lower + placed]

    start = [paddle.full([], 0, "int64"), paddle.assign(a), filled_like(a, 0)]
    _, _, lower = paddle.static.nn.while_loop(lambda j, rest, lower: j < count, step, start)
    return _nan_where(paddle.isnan(lower), lower)


def _eigh(positions: Value, a: Value) -> Value:
    values, vectors = paddle.linalg.eigh(a)
    return paddle.concat([paddle.unsqueeze(values, 1), vectors], 1)


def _svd(positions: Value, a: Value) -> Value:
    u, s, vh = paddle.linalg.svd(a)
    return paddle.concat([u, paddle.unsqueeze(s, 1), paddle.transpose(vh, [0, 2, 1])], 1)


KERNELS |= {
    matrices.solve: _guarded(_solve),
    matrices.cholesky: _guarded(_cholesky),
    matrices.eigh: _guarded(_eigh),
    matrices.qr: _guarded(lambda positions, a: paddle.concat(list(paddle.linalg.qr(a)), 1)),
    matrices.svd: _guarded(_svd),
    matrices.slogdet: _guarded(_slogdet),
    prims.PRIMITIVES["det"]: _guarded(lambda positions, a: paddle.prod(_determinant_factors(positions, a), 1)),
}
