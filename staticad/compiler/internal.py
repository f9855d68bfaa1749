"""Primitives that only the compiler makes, after all differentiation."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad import prims
from staticad.ir import Array, Node, TensorType
from staticad.prims.base import labels_except
from staticad.prims.slicing import AlongAxis


class _Shifted(prims.Primitive):
    """A box of `shape`, whose first element is at `start` in the operand. Outside the operand it holds anything."""

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return TensorType(attrs["shape"], inputs[0].dtype)

    def labels(self, node: Node) -> prims.Labels:
        axes = zip(node.attrs["start"], node.shape, node.inputs[0].shape, strict=True)
        own = [axis if (start, count) == (0, length) else None for axis, (start, count, length) in enumerate(axes)]
        return prims.Labels([own], range(node.ndim))


class _Pick(prims.Primitive):
    """The first operand at the positions from `low` up to `high` along `axis`, and the second elsewhere."""

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return inputs[0].type

    def labels(self, node: Node) -> prims.Labels:
        return prims.Labels([range(node.ndim)] * 2, range(node.ndim))


class _AddAt(AlongAxis):
    """`x + scatter_add(updates, index)`, which like `overwrite` can be done in the memory of `x`."""

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return inputs[0].type


class _SegmentProduct(prims.Primitive):
    """Its operands are those of `Segments`, but for the result. That has `length` positions along `axis`."""

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return TensorType(prims.replaced(inputs[0].shape, attrs["axis"], attrs["length"]), inputs[0].dtype)

    def labels(self, node: Node) -> prims.Labels:
        others = labels_except(node.ndim, axis := node.attrs["axis"])
        if node.attrs["spreads"]:
            return prims.Labels([others, [None], [None], [None], others], others)
        return prims.Labels([others, [None], [axis], [axis], others], range(node.ndim))


class _Hosted(prims.Primitive):
    """The elementwise primitive named `function`, for which the engine has no code."""

    on_host = True

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return inputs[0].type

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return prims.PRIMITIVES[attrs["function"]].evaluate(*arrays)


copy = prims.Elementwise("copy", np.copy, kinds="fib")
shifted = _Shifted("shifted")
pick = _Pick("pick")
add_at = _AddAt("add_at")
segment_product = _SegmentProduct("segment_product")
hosted = _Hosted("hosted")

UPDATES = (prims.overwrite, add_at)  # Their operands are `x`, `updates` and `index`.


def is_mapped(node: Node) -> bool:
    """Whether the node is a value in the body of a loop kernel."""
    return node.op in (prims.gather, shifted, pick) or (isinstance(node.op, prims.Elementwise) and node.op is not copy)
