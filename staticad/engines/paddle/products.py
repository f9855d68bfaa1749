"""Kernels for contractions and recurrences."""

from __future__ import annotations

from collections.abc import Sequence

import paddle

from staticad import prims
from staticad.engines.paddle.emitter import KERNELS, Emitter
from staticad.engines.paddle.layout import reshaped
from staticad.engines.paddle.operands import dot_groups, term_by_term
from staticad.engines.paddle.packing import packed, unpacked
from staticad.engines.paddle.values import Value
from staticad.ir import Node, sizes


def _transposed(x: Value, labels: Sequence[int], target: Sequence[int]) -> Value:
    return x if list(labels) == list(target) else paddle.transpose(x, [labels.index(label) for label in target])


def _dot(emitter: Emitter, node: Node, a: Value, b: Value, *masks: Value) -> Value:
    (left, right, out), lengths = node.attrs["subscripts"], prims.label_lengths(node)
    batch, rows, columns, summed = dot_groups(node)

    def matrices(x: Value, labels: Sequence[int], *groups: list[int]) -> Value:
        ordered = _transposed(x, labels, [label for group in groups for label in group])
        return reshaped(emitter, ordered, tuple(sizes.product(map(lengths.__getitem__, group)) for group in groups))

    order = [*batch, *rows, *columns]
    product = paddle.matmul(matrices(a, left, batch, rows, summed), matrices(b, right, batch, summed, columns))
    product = _transposed(reshaped(emitter, product, tuple(lengths[label] for label in order)), order, out)
    if not masks:
        return product
    # Masked elements are zeros, so they matter only if one met an inf or a NaN, and that leaves a NaN.
    padded = paddle.static.nn.cond(
        paddle.isnan(paddle.sum(product)),
        lambda: packed(emitter.branch().value(term_by_term(node)), node.dtype),
        lambda: packed(product, node.dtype),
    )
    return unpacked(emitter, padded, node.type)


def _recurrence(emitter: Emitter, node: Node, a: Value, b: Value) -> Value:
    axis = node.attrs["axis"]
    if prims.uniform_value(node.inputs[0]) == 1:
        return paddle.cumsum(b, axis, node.dtype.name)
    # Step by step: regrouping the factors could overflow where the recurrence itself does not.
    axes = range(node.ndim)
    order = prims.moved_order(node.ndim, axis, 0)
    a, b = _transposed(a, axes, order), _transposed(b, axes, order)
    one = emitter.size(1)
    length = paddle.minimum(emitter.size(node.shape[axis]), paddle.numel(b))  # Paddle misreads empty rows.

    def step(i: Value, y: Value) -> list[Value]:
        here = paddle.reshape(i, [1])
        row = paddle.gather(a, here) * paddle.gather(y, here - one) + paddle.gather(y, here)
        return [i + one, paddle.scatter(y, here, row)]

    _, y = paddle.static.nn.while_loop(lambda i, y: i < length, step, [paddle.assign(one), paddle.assign(b)])
    return _transposed(y, order, axes)


KERNELS |= {prims.dot: _dot, prims.recurrence: _recurrence}
