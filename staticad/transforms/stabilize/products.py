"""Reading nested products and sums as one einsum, however they were spelled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from staticad import prims
from staticad.ir import Dim, Node
from staticad.transforms.stabilize.matching import known, peeled


class Axis(NamedTuple):
    """The index `label` runs over `length` places from `start`."""

    label: int
    length: Dim
    start: Dim = 0
    is_reversed: bool = False

    def of(self, x: Node, axis: int) -> Node:
        """Those places along an `axis` of `x`, in the index's order."""
        if (self.start, self.length) != (0, x.shape[axis]):
            x = prims.take_slice(x, axis, self.start, self.length)
        return prims.flip(x, axis) if self.is_reversed else x


class Factor(NamedTuple):
    node: Node
    axes: Sequence[Axis | None]  # None: an axis of length 1.

    @property
    def labels(self) -> list[int]:
        return [axis.label for axis in self.axes if axis]

    def trimmed(self) -> Node:
        """With just the places that the indices run over, and an axis for each of its `labels`."""
        x = self.node
        for i, axis in enumerate(self.axes):
            if axis:
                x = axis.of(x, i)
        return prims.reshape(x, [axis.length for axis in self.axes if axis])

    def unmoved(self, is_leaf: Callable[[Node], bool]) -> Factor:
        """The same numbers, as read from before any reshapes, transposes, broadcasts and slices."""
        factor = self
        while not is_leaf(factor.node) and (axes := _axes_before(*factor)) is not None:
            factor = Factor(factor.node.inputs[0], axes)
        return factor


def _axes_before(node: Node, axes: Sequence[Axis | None]) -> Sequence[Axis | None] | None:
    op, attrs = node.op, node.attrs
    if op is prims.assume_shape:
        return axes
    if op is prims.broadcast:
        return [axes[i] for i in attrs["axes"]]
    if op is prims.transpose:
        return [axes[attrs["order"].index(i)] for i in range(node.ndim)]
    if op is prims.take_slice and attrs["step"] in (1, -1) and (axis := axes[attrs["axis"]]):
        if attrs["step"] == 1:
            axis = axis._replace(start=attrs["start"] + axis.start)
        else:
            axis = axis._replace(start=attrs["start"] - axis.start - axis.length + 1, is_reversed=not axis.is_reversed)
        return prims.replaced(axes, attrs["axis"], axis)
    if op is prims.reshape and [n for n in node.shape if n != 1] == [n for n in node.inputs[0].shape if n != 1]:
        long = filter(None, axes)
        return [None if n == 1 else next(long) for n in node.inputs[0].shape]
    return None


def _diagonal_axes(factor: Factor) -> tuple[Axis, Axis] | None:
    """If `factor` is an identity matrix, its two axes."""
    node, axes = factor.unmoved(lambda x: False)
    if node.op in (prims.cast, prims.cast.twin):
        return _diagonal_axes(Factor(node.inputs[0], axes))
    if node.op is prims.constant and node.ndim == 2:
        is_identity = np.array_equal(node.attrs["value"].array, np.eye(*node.attrs["value"].array.shape))
    elif node.op is prims.equal and known(node.inputs[1]) == 0:
        offsets, axes = Factor(node.inputs[0], axes).unmoved(lambda x: False)
        if offsets.op is not prims.sub or any(peeled(x).core.op is not prims.iota for x in offsets.inputs):
            return None
        ramps = [Factor(x, axes).unmoved(lambda x: False) for x in offsets.inputs]
        is_identity, axes = all(x.node.op is prims.iota for x in ramps), [axis for x in ramps for axis in x.axes]
    else:
        return None
    if not is_identity or len(axes) != 2 or not axes[0] or not axes[1] or axes[0][1:] != axes[1][1:]:
        return None
    return axes[0], axes[1]


def is_product(node: Node) -> bool:
    """Whether `Einsum` can read `node` in terms of its operands."""
    moves = (prims.assume_shape, prims.broadcast, prims.transpose, prims.take_slice, prims.reshape)
    is_plain_dot = node.op is prims.dot and len(node.inputs) == 2
    return is_plain_dot or node.op in (*moves, prims.mul, prims.div, prims.reduce_sum)


class Einsum:
    """`root` as a sum of products of `factors`. It looks into what `is_open`, and into diagonal matrices."""

    def __init__(self, root: Node, is_open: Callable[[Node], bool], is_leaf: Callable[[Node], bool]) -> None:
        self._is_open, self._is_leaf, self._labels = is_open, is_leaf, itertools.count()
        self._equal: list[tuple[Axis, Axis]] = []
        self._dtype = root.dtype
        self.lengths: dict[int, Dim] = {}
        self.factors: list[Factor] = []
        whole = Factor(root, [self._new_axis(n) for n in root.shape])
        self.out = whole.labels
        self._read(whole)
        while self._equal:
            self._merge(*self._equal.pop())

    def _new_axis(self, count: Dim) -> Axis | None:
        if count == 1:
            return None
        label = next(self._labels)
        self.lengths[label] = count
        return Axis(label, count)

    def _read(self, given: Factor) -> None:
        node, axes = factor = given.unmoved(self._is_leaf)
        operands = [Factor(x, axes) for x in node.inputs]
        is_open = self._is_open(node) and not self._is_leaf(node)
        if node.op is prims.select and known(node.inputs[2]) == 0 and (pair := _diagonal_axes(operands[0])):
            self._equal.append(pair)
            self._read(operands[1])
        elif pair := _diagonal_axes(factor):
            self._equal.append(pair)
        elif node.op is prims.mul and (is_open or any(map(_diagonal_axes, operands))):
            for operand in operands:
                self._read(operand)
        elif is_open and node.op is prims.div:
            self._read(operands[0])
            divisor, own = operands[1].unmoved(self._is_leaf)
            self.factors.append(Factor(1 / divisor, own))
        elif is_open and node.op is prims.reduce_sum:
            kept, x = iter(axes), node.inputs[0]
            self._read(
                Factor(x, [self._new_axis(n) if i in node.attrs["axes"] else next(kept) for i, n in enumerate(x.shape)])
            )
        elif is_open and node.op is prims.dot:
            *subscripts, out = node.attrs["subscripts"]
            named = dict(zip(out, axes, strict=True))
            named |= {name: self._new_axis(n) for name, n in prims.label_lengths(node).items() if name not in named}
            for x, names in zip(node.inputs, subscripts, strict=True):
                self._read(Factor(x, [named[name] for name in names]))
        else:
            self.factors.append(factor)

    def _merge(self, first: Axis, second: Axis) -> None:
        """Let one index stand for two that a diagonal makes equal. If neither is summed, it stays a factor."""
        kept, gone = sorted((first.label, second.label))  # The result's labels are the lowest.
        if gone in self.out:
            ones = prims.matrices.identity_like(prims.full((first.length, first.length), 0, self._dtype))
            self.factors.append(Factor(ones, [Axis(label, first.length) for label in (kept, gone)]))
        elif gone != kept:

            def renamed(axis: Axis) -> Axis:
                return axis._replace(label=kept) if axis.label == gone else axis

            self.factors = [Factor(x, [axis and renamed(axis) for axis in axes]) for x, axes in self.factors]
            self._equal = [(renamed(a), renamed(b)) for a, b in self._equal]
            del self.lengths[gone]
