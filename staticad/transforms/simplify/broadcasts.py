"""Rewrites that move a broadcast past its reader, so that nothing is computed once per copy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from staticad import prims
from staticad.ir import BOOL, Node, sizes
from staticad.ops.indexing import are_few
from staticad.prims import Masked


def core(node: Node) -> tuple[Node, tuple[int, ...]]:
    """What `node` is a broadcast of, and which of its axes are that value's."""
    return (node.inputs[0], node.attrs["axes"]) if node.op is prims.broadcast else (node, tuple(range(node.ndim)))


def _varying(nodes: Iterable[Node], always: Iterable[int] = ()) -> list[int]:
    return sorted({*always, *(axis for node in nodes for axis in core(node)[1])})


def _on_axes(node: Node, axes: Sequence[int]) -> Node:
    """`node` with only `axes`, which include all that it varies along."""
    value, own = core(node)
    return prims.broadcast(value, [node.shape[axis] for axis in axes], [axes.index(axis) for axis in own])


def _squeezed(node: Node) -> Node:
    return prims.reshape(node, [n for n in node.shape if n != 1])


def merge_broadcasts(node: Node) -> Node | None:
    [x] = node.inputs
    if x.op is not prims.broadcast:
        return None
    return prims.broadcast(x.inputs[0], node.shape, [node.attrs["axes"][axis] for axis in x.attrs["axes"]])


def past_elementwise(node: Node) -> Node | None:
    if 1 in node.shape:  # An axis of length 1 counts as broadcast, so equal work has one spelling.
        return prims.reshape(node.with_inputs([_squeezed(x) for x in node.inputs]), node.shape)
    if any(x.op is not prims.broadcast for x in node.inputs) or len(axes := _varying(node.inputs)) == node.ndim:
        return None
    if isinstance(node.op, prims.Check) and not all(sizes.at_most(1, n) for n in node.shape):
        return None  # A bad value that is repeated zero times is no error.
    return prims.broadcast(node.with_inputs([_on_axes(x, axes) for x in node.inputs]), node.shape, axes)


def past_slice_or_concat(node: Node) -> Node | None:
    axis = node.attrs["axis"]
    axes = _varying(node.inputs)
    if axis not in axes and len({core(x) for x in node.inputs}) == 1:
        return prims.broadcast(core(node.inputs[0])[0], node.shape, axes)
    return past_indexing(node)


def past_indexing(node: Node) -> Node | None:
    axis = node.attrs["axis"]
    axes = _varying(node.inputs, [axis])
    if len(axes) == node.ndim:
        return None
    if node.op is prims.scatter_add and are_few(node.inputs[0].shape[axis], node.shape[axis]):
        return None  # It can be added to a table in place, and a broadcast of it cannot.
    attrs = {**node.attrs, "axis": axes.index(node.attrs["axis"])}
    return prims.broadcast(node.op.bind(*(_on_axes(x, axes) for x in node.inputs), **attrs), node.shape, axes)


def past_transpose(node: Node) -> Node | None:
    [x] = node.inputs
    return prims.align(*core(x), node.attrs["order"], node.shape) if x.op is prims.broadcast else None


def past_reshape(node: Node) -> Node | None:
    """Also turns a reshape that only adds axes of length 1 into a broadcast."""
    [x] = node.inputs
    value, axes = core(x)
    labels = prims.reshape.labels(node)
    kept = [labels.inputs[0][axis] for axis in axes if x.shape[axis] != 1]
    if None in kept:  # Axes are regrouped, but one that is only repeated and stays whole can be left out of that.
        repeated = {label for axis, label in enumerate(labels.inputs[0]) if axis not in axes} - {None}
        before, after = (
            [i for i, label in enumerate(own) if label not in repeated] for own in (*labels.inputs, labels.output)
        )
        if not repeated or sizes.product(x.shape[i] for i in before) != sizes.product(node.shape[i] for i in after):
            return None
        return prims.broadcast(prims.reshape(_on_axes(x, before), [node.shape[i] for i in after]), node.shape, after)
    targets = [labels.output.index(label) for label in kept]
    if value is x and (len(targets) == node.ndim or sizes.product(node.shape) != sizes.product(x.shape)):
        return None
    return prims.broadcast(_squeezed(value), node.shape, targets)


def past_reduction(node: Node) -> Node | None:
    [x], reduced, op = node.inputs, node.attrs["axes"], node.op
    assert isinstance(op, prims.Reduction)
    if 1 in x.shape:
        long = [axis for axis, n in enumerate(x.shape) if n != 1]
        return prims.reshape(op(_squeezed(x), [i for i, axis in enumerate(long) if axis in reduced]), node.shape)
    value, axes = core(x)
    if value is x:
        return None
    copies = sizes.product(x.shape[axis] for axis in reduced if axis not in axes)
    inner = op(value, [i for i, axis in enumerate(axes) if axis in reduced])
    if op is prims.reduce_sum and node.dtype.kind != "b":
        inner = inner * copies
    if not sizes.at_most(1, copies):  # No copies of inf sum to zero, not to 0 * inf.
        inner = prims.select(prims.scalar(copies, BOOL), inner, op.identity(node.dtype))
    remaining = prims.other_axes(x.ndim, reduced)
    return prims.broadcast(inner, node.shape, [remaining.index(axis) for axis in axes if axis in remaining])


def past_dot(node: Node) -> Node | None:
    *subscripts, out = node.attrs["subscripts"]
    factors = prims.factors(node)
    kept = [
        _varying(filter(None, factor), (axis for axis, label in enumerate(labels) if label not in out))
        for factor, labels in zip(factors, subscripts, strict=True)
    ]
    if [len(axes) for axes in kept] == [len(labels) for labels in subscripts]:
        return None
    a, b = (
        Masked(_on_axes(x, axes), live and _on_axes(live, axes)) for (x, live), axes in zip(factors, kept, strict=True)
    )
    left, right = ([labels[axis] for axis in axes] for labels, axes in zip(subscripts, kept, strict=True))
    dropped = {label for labels in subscripts for label in labels}.difference(left, right)
    present = [label for label in out if label not in dropped]
    assert isinstance(node.op, prims.Dot)
    return prims.align(node.op.contraction(node.attrs)(a, b, left, right, present), present, out, node.shape)


def past_matrix_function(node: Node) -> Node | None:
    """A matrix that is repeated, as for the directions of a Jacobian, is factorized once."""
    batch = node.inputs[0].ndim - 2
    axes = _varying(node.inputs, [batch, batch + 1])
    if len(axes) == batch + 2:
        return None
    once = node.with_inputs([_on_axes(x, axes) for x in node.inputs])
    return prims.broadcast(once, node.shape, [*axes[:-2], *range(batch, node.ndim)])
