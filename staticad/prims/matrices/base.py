"""The class of primitives that LAPACK computes.

A matrix that has no answer gives NaN rather than an error, since it may be in a branch that is not taken.
The kernels and rules that `transforms/complex/matrices.py` names serve complex matrices too.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from staticad.ir import Array, Attrs, Dim, Node, Shape, TensorType, sizes
from staticad.prims.base import Labels, Primitive, Tangents


class MatrixFunction(Primitive):
    """`kernel` maps a stack of matrices to a stack of results, each of `shape(rows, columns)` by the last operand."""

    on_host = True

    def __init__(
        self,
        name: str,
        kernel: Callable[..., Any],
        shape: Callable[[Dim, Dim], Shape],
        rule: Callable[..., Node] | None = None,
    ) -> None:
        super().__init__(name)
        self.kernel, self._shape, self._rule = kernel, shape, rule

    def __call__(self, *operands: Node, **attrs: Any) -> Node:
        return self.bind(*operands, **attrs)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        x = inputs[-1]
        return TensorType(x.shape[:-2] + self._shape(*x.shape[-2:]), x.dtype)

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        a, last = arrays[0], arrays[-1]
        if np.isfinite(a).all():
            try:
                return self.kernel(*arrays, **attrs)
            except np.linalg.LinAlgError:
                pass
        if a.ndim == 2:
            return np.full(sizes.evaluate_all(self._shape(*last.shape), {}), np.nan, a.dtype)
        return np.stack([self.evaluate(*each, **attrs) for each in zip(*arrays, strict=True)])

    def labels(self, node: Node) -> Labels:
        batch = range(node.inputs[0].ndim - 2)
        return Labels([[*batch, None, None]] * len(node.inputs), [*batch, *[None] * (node.ndim - len(batch))])

    def batch(self, size: Dim, attrs: Attrs) -> Attrs:
        return attrs

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        assert self._rule is not None
        return self._rule(tangents[0], node, node.inputs[0])
