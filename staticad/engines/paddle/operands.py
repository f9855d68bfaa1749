"""Operands that Paddle's ops do not take: empty arrays, and booleans or integers where they want numbers or floats."""

from __future__ import annotations

from staticad import prims
from staticad.ir import BOOL, INT64, Node, result, sizes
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
        return term_by_term(node)
    return _on_booleans(node) if node.dtype == BOOL else None


def dot_groups(node: Node) -> list[list[int]]:
    """The labels of the batch, of the rows, of the columns, and of the sum."""
    left, right, out = node.attrs["subscripts"]
    batch = [label for label in out if label in left and label in right]
    rows, columns = ([label for label in out if label not in other] for other in (right, left))
    return [batch, rows, columns, [label for label in left if label not in out]]


def term_by_term(node: Node) -> Node:
    """A `dot` as a sum of products. It is made on stacks of matrices, since Paddle broadcasts to at most eight axes."""
    (left, right, out), lengths = node.attrs["subscripts"], prims.label_lengths(node)
    batch, rows, columns, summed = dot_groups(node)
    sides = [(left, (batch, rows, summed)), (right, (batch, summed, columns))]
    stacks = []
    for x, (labels, groups) in zip(node.inputs, sides * 2, strict=False):
        ordered = prims.transpose(x, [labels.index(label) for group in groups for label in group])
        stacks.append(prims.reshape(ordered, [sizes.product(lengths[label] for label in group) for group in groups]))
    product = prims.dot(prims.Masked(*stacks[::2]), prims.Masked(*stacks[1::2]), "bik", "bkj", "bij")
    order = [*batch, *rows, *columns]
    total = prims.reshape(prims.as_sum_of_products(product), [lengths[label] for label in order])
    return prims.transpose(total, map(order.index, out))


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
