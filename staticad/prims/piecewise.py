"""Primitives with kinks or jumps. Ties share a derivative equally, and a jump has derivative zero."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from staticad.ir import DType, Node, Requirement
from staticad.prims.axes import Reduction, reduce_sum, unreduce, zeros_like
from staticad.prims.base import Tangents
from staticad.prims.elementwise import Elementwise, cast, equal, select


class _Extremum(Elementwise):
    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        a, b = node.inputs
        ta, tb = (zeros_like(node) if t is None else t for t in tangents)
        # Selecting, not multiplying by a mask, keeps an infinite slope of the loser out of the result.
        return select(equal(a, b), 0.5 * (ta + tb), select(equal(node, a), ta, tb))


class _ReduceExtremum(Reduction):
    def identity(self, dtype: DType) -> float:
        if dtype.kind == "b":
            return self is reduce_min
        lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return highest if self is reduce_min else lowest

    def requirements(self, node: Node) -> Sequence[Requirement]:
        # Integers have no infinity to stand for the extremum of nothing.
        lengths = [node.inputs[0].shape[axis] for axis in node.attrs["axes"] if node.dtype.kind == "i"]
        return [Requirement(1, length, equal=False) for length in lengths]

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        [x], [tangent], axes = node.inputs, tangents, node.attrs["axes"]
        assert tangent is not None
        wins = equal(x, unreduce(node, x.shape, axes))
        return reduce_sum(select(wins, tangent, 0), axes) * (1 / reduce_sum(cast(wins, x.dtype), axes))


maximum = _Extremum("maximum", np.maximum, kinds="fib")
minimum = _Extremum("minimum", np.minimum, kinds="fib")
reduce_max = _ReduceExtremum("reduce_max", "maximum", np.maximum)
reduce_min = _ReduceExtremum("reduce_min", "minimum", np.minimum)
sign = Elementwise("sign", np.sign, kinds="fi")
abs = Elementwise("abs", np.abs, lambda y, x: [sign(x)], kinds="fi")
floor = Elementwise("floor", np.floor)
ceil = Elementwise("ceil", np.ceil)
