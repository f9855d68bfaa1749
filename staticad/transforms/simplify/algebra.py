"""Constant folding and algebraic identities. There is no `0 * x -> 0`, which would drop a NaN."""

from __future__ import annotations

import numpy as np

from staticad import prims
from staticad.ir import Array, Node, Size, sizes
from staticad.prims import uniform_value
from staticad.transforms.simplify.broadcasts import core

_LARGEST_FOLDED = 4096


def _is_small(node: Node) -> bool:
    return all(isinstance(n, int) for n in node.shape) and sizes.estimate(*node.shape) <= _LARGEST_FOLDED


def _array(node: Node) -> Array:
    value = core(node)[0].attrs["value"].array
    return np.asarray(prims.broadcast.evaluate(value, **node.attrs) if node.op is prims.broadcast else value)


def fold_constants(node: Node) -> Node | None:
    if not all(core(x)[0].op is prims.constant and _is_small(x) for x in node.inputs) or not _is_small(node):
        return None
    assert isinstance(node.op, prims.Primitive)
    if any(isinstance(value, Size) for value in node.attrs.values()):
        return None
    try:
        with np.errstate(all="ignore"):
            value = node.op.evaluate(*map(_array, node.inputs), **node.attrs)
    except (ArithmeticError, IndexError, ValueError):  # It is for the run to report, and only if it needs this value.
        return None
    return prims.constant(value, node.dtype)


def compress_constant(node: Node) -> Node | None:
    """Make a broadcast of each axis along which a constant repeats."""
    if not node.shape or not _is_small(node) or 0 in node.shape:
        return None
    array = node.attrs["value"].array
    bits = array.view(f"u{array.itemsize}")
    axes = [axis for axis in range(array.ndim) if (bits != bits.take([0], axis)).any()]
    if len(axes) == array.ndim:
        return None
    compact = array[tuple(slice(None) if axis in axes else 0 for axis in range(array.ndim))]
    return prims.broadcast(prims.constant(compact), node.shape, axes)


def drop_neutral(node: Node) -> Node | None:
    a, b = node.inputs
    neutral = 0 if node.op in (prims.add, prims.sub) else 1
    if uniform_value(b) == neutral:
        return a
    if node.op not in (prims.add, prims.mul):
        return None
    if uniform_value(a) == neutral:
        return b
    if node.dtype.kind == "b":
        if a is b:
            return a
        for x in (a, b):
            if uniform_value(x) is not None:
                return x
    # One order of operands lets a * b and b * a be the same node.
    return node.with_inputs([b, a]) if a.serial > b.serial else None


def absorb_negation(node: Node) -> Node | None:
    a, b = node.inputs
    if b.op is prims.neg:
        return a - b.inputs[0] if node.op is prims.add else a + b.inputs[0]
    return b - a.inputs[0] if a.op is prims.neg and node.op is prims.add else None


def cancel_involution(node: Node) -> Node | None:
    [x] = node.inputs
    return x.inputs[0] if x.op is node.op else None


def trivial_power(node: Node) -> Node | None:
    exponent = uniform_value(node.inputs[1])
    return prims.whole_power(node.inputs[0], int(exponent)) if exponent in (0, 1) else None


def settle_select(node: Node) -> Node | None:
    condition, a, b = node.inputs
    known = uniform_value(condition)
    if known is not None or a is b:
        return a if known else b
    if a.op is prims.select and a.inputs[0] is condition:
        return prims.select(condition, a.inputs[1], b)
    if b.op is prims.select and b.inputs[0] is condition:
        return prims.select(condition, a, b.inputs[2])
    if node.dtype.kind == "b" and uniform_value(b) is False:
        return condition & a
    if node.dtype.kind == "b" and uniform_value(a) is False:
        return ~condition & b
    return None
