"""Reading and accumulating at indices that are data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from staticad.ir import BOOL, INT64, Array, Attrs, Dim, Node, Requirement, TensorType, sizes
from staticad.prims.axes import Reduction, full, reduce_sum
from staticad.prims.base import Labels, Masked, Moving, Primitive, Tangents, labels_except, replaced
from staticad.prims.elementwise import Check, cast
from staticad.prims.piecewise import reduce_max


def _index_error(length: int | None = None) -> IndexError:
    return IndexError("an index is out of range" + ("" if length is None else f" for an axis of length {length}"))


def _wrapped(index: Array, length: Array) -> Any:
    outside = (index < -length) | (index >= length)
    if outside.any():
        raise _index_error(int(length.flat[0]))
    return np.where(index < 0, index + length, index)


class _CheckIndex(Check):
    """Wrap negative indices, and fail the run on one that is out of range. Only its results may index."""

    def __call__(self, index: Node, length: Dim) -> Node:  # type: ignore[override]
        if index.dtype.kind != "i":
            raise TypeError(f"indices must be integers, got {index.type}")
        if length == 0 and sizes.at_most(1, sizes.product(index.shape)):
            raise _index_error(0)
        return super().__call__(cast(index, INT64), length)


def room_for_a_bad_index(index: Node, length: Dim) -> Requirement:
    """Compiled code uses element 0 in place of a bad index before it reports it."""
    return Requirement(sizes.minimum(1, sizes.product(index.shape)), length, equal=False)


class _Indexed(Primitive):
    """`index` has the other operand's length on every axis but `axis`, as in `np.take_along_axis`."""

    def labels(self, node: Node) -> Labels:
        every, axis = range(node.ndim), node.attrs["axis"]
        if self is gather:
            return Labels([labels_except(node.ndim, axis), every], every)
        return Labels([labels_except(node.ndim, axis)] * 2, labels_except(node.ndim, axis))

    def batch(self, size: Dim, attrs: Attrs) -> Attrs:
        return {**attrs, "axis": attrs["axis"] + 1}


class Gather(_Indexed, Moving):
    def __call__(self, x: Node, index: Node, axis: int) -> Node:
        return self.bind(x, index, axis=axis)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        (x, index), axis = inputs, attrs["axis"]
        assert index.shape == replaced(x.shape, axis, index.shape[axis]), inputs
        assert index.dtype.kind == "i", inputs
        return TensorType(index.shape, x.dtype)

    def requirements(self, node: Node) -> Sequence[Requirement]:
        return [room_for_a_bad_index(node.inputs[1], node.inputs[0].shape[node.attrs["axis"]])]

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return np.take_along_axis(arrays[0], arrays[1], attrs["axis"])

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        (x, index), axis = node.inputs, node.attrs["axis"]
        return [scatter_add(cotangent, index, axis, x.shape[axis]), None]


class Scatter(_Indexed):
    """Reduce the `updates` that `index` sends to each of `length` positions on `axis`."""

    def __init__(self, name: str, reduction: Reduction) -> None:
        super().__init__(name)
        self.reduction = reduction

    def __call__(self, updates: Node, index: Node, axis: int, length: Dim) -> Node:
        return self.bind(updates, index, axis=axis, length=length)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        updates, index = inputs
        assert index.type == (updates.shape, INT64), inputs
        return TensorType(replaced(updates.shape, attrs["axis"], attrs["length"]), updates.dtype)

    def requirements(self, node: Node) -> Sequence[Requirement]:
        return [room_for_a_bad_index(node.inputs[1], node.attrs["length"])]

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        (updates, index), axis = arrays, attrs["axis"]
        out = np.full(
            replaced(updates.shape, axis, attrs["length"]), self.reduction.identity(updates.dtype), updates.dtype
        )
        self.reduction.numpy.at(out, replaced(np.indices(index.shape, sparse=True), axis, index), updates)
        return out


class ScatterAdd(Scatter, Moving):
    """The transpose of `gather`."""

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        return [gather(cotangent, node.inputs[1], node.attrs["axis"]), None]

    def sweep(self, node: Node, operands: Sequence[Node | Masked]) -> Masked:
        updates = operands[0]
        assert isinstance(updates, Masked)
        if updates.live is None:  # Positions that no index names are dead.
            updates = Masked(updates.value, full(updates.value.shape, True, BOOL))
        return super().sweep(node, [updates])


check_index = _CheckIndex("check_index", _wrapped, _index_error, safe=0)
gather = Gather("gather")
scatter_add = ScatterAdd("scatter_add", reduce_sum)
scatter_max = Scatter("scatter_max", reduce_max)  # For integers: it has no derivative.
