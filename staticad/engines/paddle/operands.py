"""Operands that Paddle's ops do not take: empty arrays, and booleans or integers where they want numbers or floats."""

from __future__ import annotations

from staticad import prims
from staticad.ir import BOOL, INT64, Node, result
from staticad.prims import cast


def respelled(node: Node) -> Node | None:
    """An equal of `node` that is nearer to Paddle's ops, or None if its operands will do."""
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
