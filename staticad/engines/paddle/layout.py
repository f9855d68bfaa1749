"""Kernels for the primitives that make, move and reduce elements."""

from __future__ import annotations

import paddle

from staticad import prims
from staticad.engines.paddle.emitter import KERNELS, Emitter
from staticad.engines.paddle.values import Value, filled_like, literal, where
from staticad.ir import BOOL, Node, Shape, sizes

_HIGHEST_SLICED_RANK = 6


def reshaped(emitter: Emitter, x: Value, shape: Shape) -> Value:
    return paddle.reshape(x, emitter.shape(shape))


def _broadcast(emitter: Emitter, node: Node, x: Value) -> Value:
    thin = tuple(n if axis in node.attrs["axes"] else 1 for axis, n in enumerate(node.shape))
    return paddle.expand(reshaped(emitter, x, thin), emitter.shape(node.shape))


def _iota(emitter: Emitter, node: Node) -> Value:
    return paddle.arange(0, *emitter.shape(node.shape), dtype="int64")


def _slice(emitter: Emitter, node: Node, x: Value) -> Value:
    axis, start, count, step = (node.attrs[key] for key in ("axis", "start", "count", "step"))
    if node.ndim > _HIGHEST_SLICED_RANK:
        shape = node.inputs[0].shape
        merged = prims.reshape(
            node.inputs[0], [sizes.product(shape[:axis]), shape[axis], sizes.product(shape[axis + 1 :])]
        )
        return emitter.value(prims.reshape(prims.take_slice(merged, 1, start, count, step), node.shape))
    if step == 1:
        return paddle.slice(x, [axis], emitter.shape([start]), emitter.shape([start + count]))
    positions = prims.broadcast(prims.iota(count) * step + start, node.shape, [axis])
    return emitter.value(prims.gather(node.inputs[0], positions, axis))


def _argsort(emitter: Emitter, node: Node, x: Value) -> Value:
    keys = paddle.cast(x, "int32") if node.inputs[0].dtype == BOOL else x
    return paddle.argsort(keys, node.attrs["axis"], stable=True)


def _reduce_sum(emitter: Emitter, node: Node, x: Value) -> Value:
    return paddle.sum(x, list(node.attrs["axes"]), node.dtype.name)


def _reduce_extremum(emitter: Emitter, node: Node, x: Value) -> Value:
    assert isinstance(node.op, prims.Reduction)
    axes, shape = list(node.attrs["axes"]), node.inputs[0].shape
    for axis in axes:
        if not sizes.at_most(1, shape[axis]):  # Paddle refuses to reduce no elements.
            pad = prims.full(prims.replaced(shape, axis, 1), node.op.identity(node.dtype), node.dtype)
            x = paddle.concat([x, emitter.value(pad)], axis)
            shape = prims.replaced(shape, axis, shape[axis] + 1)
    extremum = (paddle.max if node.op is prims.reduce_max else paddle.min)(x, axes)
    if node.dtype.kind != "f":
        return extremum
    return extremum + paddle.sum(where(paddle.isnan(x), x, filled_like(x, 0)), axes)


def _scatter(emitter: Emitter, node: Node, updates: Value, index: Value) -> Value:
    assert isinstance(node.op, prims.Scatter)
    start = emitter.value(prims.full(node.shape, node.op.reduction.identity(node.dtype), node.dtype))
    combiner = "add" if node.op is prims.scatter_add else "amax"
    return paddle._C_ops.put_along_axis(start, index, updates, node.attrs["axis"], combiner, True)


# The public `take_along_axis` and `put_along_axis` compare lengths that may be unknown.
KERNELS |= {
    prims.constant: lambda emitter, node: literal(node.attrs["value"].array, node.dtype),
    prims.iota: _iota,
    prims.size_value: lambda emitter, node: emitter.size(node.attrs["size"]),
    prims.broadcast: _broadcast,
    prims.reshape: lambda emitter, node, x: reshaped(emitter, x, node.shape),
    prims.assume_shape: lambda emitter, node, x: reshaped(emitter, x, node.shape),
    prims.transpose: lambda emitter, node, x: paddle.transpose(x, list(node.attrs["order"])),
    prims.take_slice: _slice,
    prims.concat: lambda emitter, node, *pieces: paddle.concat(list(pieces), node.attrs["axis"]),
    prims.argsort: _argsort,
    prims.reduce_sum: _reduce_sum,
    prims.reduce_max: _reduce_extremum,
    prims.reduce_min: _reduce_extremum,
    prims.gather: lambda emitter, node, x, index: paddle._C_ops.take_along_axis(x, index, node.attrs["axis"]),
    prims.scatter_add: _scatter,
    prims.scatter_max: _scatter,
}
