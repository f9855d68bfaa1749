"""The windows that slide along an axis, as a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from staticad.ir import Array, Attrs, Dim, Node, Shape, TensorType
from staticad.prims.axes import broadcast, reshape
from staticad.prims.base import Labels, Tangents, labels_except, replaced
from staticad.prims.gathering import gather, scatter_add
from staticad.prims.leaves import iota
from staticad.prims.strides import S, View


def _with_two(items: Sequence[Any], axis: int, first: Any, second: Any) -> tuple[Any, ...]:
    return (*items[:axis], first, second, *items[axis + 1 :])


class Windows(View):
    """`axis` becomes two, of `taps` and of `count` windows. Tap k of window p is element `k * dilation + p * step`.

    All of them are in range. The taps come first, so that an axis that was last, and dense, stays so.
    """

    def __call__(self, x: Node, axis: int, taps: Dim, count: Dim, step: int = 1, dilation: int = 1) -> Node:
        return self.bind(x, axis=axis, taps=taps, count=count, step=step, dilation=dilation)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        [x] = inputs
        return TensorType(_with_two(x.shape, attrs["axis"], attrs["taps"], attrs["count"]), x.dtype)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        index = np.add.outer(np.arange(attrs["taps"]) * attrs["dilation"], np.arange(attrs["count"]) * attrs["step"])
        return np.take(arrays[0], index, attrs["axis"])

    def viewed(self, operand: S, shape: Shape, attrs: Attrs) -> S | None:
        stride = operand.strides[attrs["axis"]]
        strides = _with_two(operand.strides, attrs["axis"], stride * attrs["dilation"], stride * attrs["step"])
        return type(operand)(operand.buffer, shape, strides, operand.offset)

    def labels(self, node: Node) -> Labels:
        labels = labels_except(node.ndim - 1, node.attrs["axis"])
        return Labels([labels], _with_two(labels, node.attrs["axis"], None, None))

    def batch(self, size: Dim, attrs: Attrs) -> Attrs:
        return {**attrs, "axis": attrs["axis"] + 1}

    def spelling(self, node: Node) -> Node | None:
        return reshape(gather(node.inputs[0], _sources(node), node.attrs["axis"]), node.shape)

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        index, axis = _sources(node), node.attrs["axis"]
        return [scatter_add(reshape(cotangent, index.shape), index, axis, node.inputs[0].shape[axis])]


def _sources(node: Node) -> Node:
    """Where on the axis each element comes from, with the taps and the windows as one axis."""
    axis, taps, count = (node.attrs[key] for key in ("axis", "taps", "count"))
    index = broadcast(iota(taps) * node.attrs["dilation"], (taps, count), [0]) + iota(count) * node.attrs["step"]
    return broadcast(reshape(index, [taps * count]), replaced(node.inputs[0].shape, axis, taps * count), [axis])


windows = Windows("windows")
