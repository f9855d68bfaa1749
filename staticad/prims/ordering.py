"""Sorting."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.ir import INT64, Array, Node, TensorType
from staticad.prims.slicing import AlongAxis


class Argsort(AlongAxis):
    """The stable ascending order along `axis`, with NaN last."""

    on_host = True

    def __call__(self, x: Node, axis: int) -> Node:
        return self.bind(x, axis=axis)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return TensorType(inputs[0].shape, INT64)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return np.argsort(arrays[0], attrs["axis"], kind="stable")


argsort = Argsort("argsort")
