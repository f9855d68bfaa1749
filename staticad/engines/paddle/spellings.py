"""Primitives that Paddle lacks, or lacks for some operands, written in other primitives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from staticad import prims
from staticad.ir import BOOL, INT64, Node, Op, result
from staticad.prims import cast, select


def _sech2(x: Node) -> Node:
    decay = prims.exp(-2 * prims.abs(x))
    return 4 * decay / ((1 + decay) * (1 + decay))


def _sigmoid(x: Node) -> Node:
    decay = prims.exp(-prims.abs(x))
    return select(x < 0, decay, 1) / (1 + decay)


def _hypot(a: Node, b: Node) -> Node:
    a, b = prims.abs(a), prims.abs(b)
    large = prims.maximum(a, b)
    ratio = prims.minimum(a, b) / select(large > 0, large, 1)
    return select((a >= np.inf) | (b >= np.inf), np.inf, large * prims.sqrt(1 + ratio * ratio))


SPELLINGS: dict[Op, Callable[..., Node]] = {
    # Paddle's `equal` has a tolerance, and its `maximum`, `minimum` and `sign` may drop a NaN.
    prims.equal: lambda a, b: (a <= b) & (b <= a),
    prims.maximum: lambda a, b: select((a < b) | ~(b <= b), b, a),
    prims.minimum: lambda a, b: select((b < a) | ~(b <= b), b, a),
    prims.sign: lambda x: select(x > 0, 1, select(x < 0, -1, x)),
    prims.sech2: _sech2,
    prims.sigmoid: _sigmoid,
    prims.softplus: lambda x: prims.maximum(x, 0) + prims.log1p(prims.exp(-prims.abs(x))),
    prims.hypot: _hypot,
    prims.stop_gradient: lambda x: x,
    prims.afresh: lambda x: x,
    prims.after: lambda x, earlier: x,
}


def respelled(node: Node) -> Node | None:
    """An equal of `node` that is nearer to Paddle's ops, or None if `node` has a kernel as it is."""
    op = node.op
    if op is prims.constant or op.multiple_results:
        return None
    if 0 in node.shape and op is not prims.broadcast:
        return prims.zeros_like(node)
    if op is result:
        return None
    reduction = op.reduction if isinstance(op, prims.Scatter) else op
    if isinstance(reduction, prims.Reduction) and 0 in node.inputs[0].shape:
        return prims.full(node.shape, reduction.identity(node.dtype), node.dtype)
    if op is prims.dot and (node.dtype.kind != "f" or 0 in node.inputs[0].shape):
        return prims.as_sum_of_products(node)
    if op in SPELLINGS:
        return SPELLINGS[op](*node.inputs)
    return _on_booleans(node) if node.dtype == BOOL else None


def _on_booleans(node: Node) -> Node | None:
    op = node.op
    if op is prims.reduce_min:
        return ~prims.reduce_sum.bind(~node.inputs[0], **node.attrs)
    counting = {prims.reduce_max: prims.reduce_sum, prims.scatter_max: prims.scatter_add}.get(op, op)  # type: ignore[call-overload]
    if counting in (prims.reduce_sum, prims.scatter_add, prims.gather, prims.recurrence):
        return cast(counting.bind(*map(_counted, node.inputs), **node.attrs), BOOL)
    return None


def _counted(x: Node) -> Node:
    known = prims.uniform_value(x)
    return cast(x, INT64) if known is None else prims.full(x.shape, known, INT64)
