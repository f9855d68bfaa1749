"""Rewrites that merge rearrangements, and that keep the zeros of a sliced value's cotangent out of the sums."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from contextvars import ContextVar

import numpy as np

from staticad import prims
from staticad.ir import Dim, Node, sizes
from staticad.prims import Masked
from staticad.transforms.simplify.broadcasts import core

# A Python loop can make a concatenation as wide, or nest concatenations as deep, as it is long. Rules look only so far
# into them, which keeps the time for each node bounded.
_WIDEST, _DEEPEST = 64, 8
LONG_AXIS = 16
_depth = ContextVar("depth", default=0)


def _not_too_deep(rule: Callable[[Node], Node | None]) -> Callable[[Node], Node | None]:
    """For a rule that builds a node to which it applies again."""

    @functools.wraps(rule)
    def limited(node: Node) -> Node | None:
        if (depth := _depth.get()) == _DEEPEST:
            return None
        token = _depth.set(depth + 1)
        try:
            return rule(node)
        finally:
            _depth.reset(token)

    return limited


def merge_reshapes(node: Node) -> Node | None:
    [x] = node.inputs
    if node.op is prims.assume_shape or node.shape == x.shape:
        return prims.reshape(x, node.shape)
    return prims.reshape(x.inputs[0], node.shape) if x.op is prims.reshape else None


def merge_transposes(node: Node) -> Node | None:
    [x], order = node.inputs, node.attrs["order"]
    if x.op is prims.transpose:
        return prims.transpose(x.inputs[0], [x.attrs["order"][axis] for axis in order])
    long_axes = [axis for axis in order if x.shape[axis] != 1]
    return prims.reshape(x, node.shape) if long_axes == sorted(long_axes) else None


def transposes_into_dot(node: Node) -> Node | None:
    if len(node.inputs) > 2 or all(x.op is not prims.transpose for x in node.inputs):
        return None
    *subscripts, out = node.attrs["subscripts"]
    (a, left), (b, right) = (
        (x.inputs[0], [labels[x.attrs["order"].index(i)] for i in range(x.ndim)])
        if x.op is prims.transpose
        else (x, labels)
        for x, labels in zip(node.inputs, subscripts, strict=True)
    )
    return prims.dot(a, b, left, right, out)


def drop_needless_masks(node: Node) -> Node | None:
    """A mask that is the same all along the sum can be applied to the result instead."""
    *subscripts, out = node.attrs["subscripts"]
    factors = list(prims.factors(node))
    if len(node.inputs) > 2 and all(prims.uniform_value(mask) is True for mask in node.inputs[2:]):
        return prims.dot(node.inputs[0], node.inputs[1], *subscripts, out)  # type: ignore[call-arg]
    for side, ((value, live), labels) in enumerate(zip(factors, subscripts, strict=True)):
        if live is not None and prims.uniform_value(live) is not True:
            mask, axes = core(live)
            if all(labels[axis] in out for axis in axes):
                factors[side] = Masked(value)
                product = prims.dot(factors[0], factors[1], subscripts[0], subscripts[1], out)
                return prims.select(prims.align(mask, [labels[axis] for axis in axes], out, node.shape), product, 0)
    return None


def _is_unit_seed(x: Masked) -> bool:
    """Whether it is an identity matrix whose zeros are dead, as the seed of a whole Jacobian is."""
    if x.live is None or x.live.ndim != 2 or x.live.op is not prims.equal or x.value.inputs != (x.live,):
        return False
    (rows, down), (columns, across) = map(core, x.live.inputs)
    counts = rows.op is prims.iota or (
        rows.op is prims.constant and (np.diff(rows.attrs["value"].array.ravel()) > 0).all()
    )
    return bool(x.value.op is prims.cast and rows is columns and {down, across} == {(0,), (1,)} and counts)


def drop_unit_seed(node: Node) -> Node | None:
    """A product with it only renames an axis."""
    (*subscripts, out), factors = node.attrs["subscripts"], prims.factors(node)
    for side in (0, 1):
        own, other = subscripts[side], subscripts[1 - side]
        summed, new = [label for label in own if label not in out], [label for label in own if label not in other]
        if len(summed) == len(new) == 1 and _is_unit_seed(factors[side]):
            labels = [new[0] if label in summed else label for label in other]
            return prims.transpose(factors[1 - side].value, map(labels.index, out))
    return None


def merge_slices(node: Node) -> Node | None:
    [x] = node.inputs
    axis, start, count, step = (node.attrs[key] for key in ("axis", "start", "count", "step"))
    if x.attrs.get("axis") != axis:
        return None
    if x.op is prims.take_slice:
        stride = x.attrs["step"]
        if abs(step * stride) > np.iinfo(np.int32).max:  # Along a chain the steps multiply, and would overflow.
            return None
        return prims.take_slice(x.inputs[0], axis, x.attrs["start"] + start * stride, count, step * stride)
    return _slice_of_concat(node) if x.op is prims.concat and step == 1 and len(x.inputs) <= _WIDEST else None


@_not_too_deep
def _slice_of_concat(node: Node) -> Node | None:
    [x], axis, start, count = node.inputs, node.attrs["axis"], node.attrs["start"], node.attrs["count"]
    parts = []
    for at, piece in prims.placed_pieces(x):
        end = at + piece.shape[axis]
        if sizes.at_most(at, start) and sizes.at_most(start + count, end):
            return prims.take_slice(piece, axis, start - at, count)
        if sizes.at_most(start, at) and sizes.at_most(end, start + count):
            parts.append(piece)
        elif not sizes.at_most(end, start) and not sizes.at_most(start + count, at):
            return None
    return prims.concat(parts, axis) if parts else None


def merge_concats(node: Node) -> Node | None:
    axis = node.attrs["axis"]
    flat: list[Node] = []
    for x in node.inputs:
        opens = x.op is prims.concat and x.attrs["axis"] == axis and len(x.inputs) <= _WIDEST and _is_padded(x)
        flat.extend(x.inputs if opens else [x])
    pieces: list[Node] = []
    for filler, run in itertools.groupby(flat, lambda x: None if prims.uniform_value(x) is None else core(x)[0]):
        if filler is None:
            pieces.extend(run)
        else:
            length = sizes.total(x.shape[axis] for x in run)
            pieces.append(prims.broadcast(filler, prims.replaced(node.shape, axis, length)))
    return None if tuple(pieces) == node.inputs else prims.concat(pieces, axis)


def _is_padded(node: Node) -> bool:
    return node.op is prims.concat and any(prims.uniform_value(x) == 0 for x in node.inputs)


def inside_of_padding(node: Node) -> int | None:
    """If `node` is a long array with short edges around it, the position of that array among its pieces."""
    if node.op is not prims.concat or len(node.inputs) > 3:
        return None
    lengths = [sizes.estimate(x.shape[node.attrs["axis"]]) for x in node.inputs]
    return lengths.index(max(lengths)) if max(lengths) >= max(LONG_AXIS, 0.75 * sum(lengths)) else None


def _is_wide(node: Node) -> bool:
    return node.op is prims.concat and len(node.inputs) > _WIDEST


def _add_up_piecewise(a: Node, b: Node) -> bool:
    if a.op is not prims.concat or b.op is not prims.concat or a.attrs != b.attrs or _is_wide(a) or _is_wide(b):
        return False
    if inside_of_padding(a) is not None and inside_of_padding(b) is not None:
        return False  # The compiler adds shifted arrays in one kernel.
    return _is_padded(a) or _is_padded(b)


def add_to_last_batch(node: Node) -> Node | None:
    """(wide + a) + b -> wide + (a + b). Once a sum is too wide to take more pieces, the next ones form a new batch."""
    for total, b in (node.inputs, node.inputs[::-1]):
        if total.op is prims.add and b.op is prims.concat:
            for earlier, a in (total.inputs, total.inputs[::-1]):
                last = earlier.inputs if earlier.op is prims.add else [earlier]
                if any(map(_is_wide, last)) and _add_up_piecewise(a, b):
                    return earlier + (a + b)
    return None


def add_piecewise(node: Node) -> Node | None:
    """concat(a, 0) + concat(0, b) -> concat(a, b). The gradients of x[0], x[1], ... add up like this."""
    return _added_piecewise(node) if _add_up_piecewise(*node.inputs) else None


@_not_too_deep
def _added_piecewise(node: Node) -> Node | None:
    a, b = node.inputs
    axis = a.attrs["axis"]
    stacks: list[list[tuple[Dim, Node]]] = [[(0, x) for x in reversed(side.inputs)] for side in (a, b)]
    pieces = []
    while all(stacks):
        m, n = (x.shape[axis] - used for used, x in (stack[-1] for stack in stacks))
        if not sizes.at_most(m, n) and not sizes.at_most(n, m):
            return None
        count, terms = m if sizes.at_most(m, n) else n, []
        for stack in stacks:
            used, x = stack.pop()
            terms.append(prims.take_slice(x, axis, used, count))
            if used + count != x.shape[axis]:
                stack.append((used + count, x))
        pieces.append(terms[0] + terms[1])
    return None if any(stacks) else prims.concat(pieces, axis)
