"""Values that have no operands."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.ir import INT64, Array, Dim, DType, Literal, Node, TensorType
from staticad.prims.base import Labels, Primitive


class _Leaf(Primitive):
    def labels(self, node: Node) -> Labels:
        return Labels([], range(node.ndim))


class Constant(_Leaf):
    def __call__(self, value: Any, dtype: DType | None = None) -> Node:
        with np.errstate(over="ignore"):
            return self.bind(value=Literal(np.asarray(value, dtype)))

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        array = attrs["value"].array
        return TensorType(array.shape, array.dtype)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return attrs["value"].array


class Iota(_Leaf):
    """The integers from 0 up to `length`."""

    def __call__(self, length: Dim) -> Node:
        return self.bind(length=length)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return TensorType((attrs["length"],), INT64)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return np.arange(attrs["length"], dtype=INT64)


class SizeValue(_Leaf):
    """A symbolic size as a number."""

    def __call__(self, size: Dim) -> Node:
        return self.bind(size=size)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return TensorType((), INT64)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return np.array(attrs["size"], INT64)


constant = Constant("constant")
iota = Iota("iota")
size_value = SizeValue("size")
