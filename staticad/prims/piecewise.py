"""Primitives with kinks or jumps. Ties share a derivative equally, a jump has derivative zero, and a NaN has NaN."""

from __future__ import annotations

import numpy as np

from staticad.ir import DType, Node
from staticad.prims.axes import Reduction, full, reduce_sum, unreduce, zeros_like
from staticad.prims.base import Tangents
from staticad.prims.elementwise import Elementwise, cast, equal, flat, select


def nan_unless(condition: Node, dtype: DType) -> Node:
    """One where `condition` holds, else NaN. As a factor it reaches every derivative, which a selected NaN does not."""
    return select(condition, 1, full(condition.shape, np.nan, dtype))


def with_nan_slope(x: Node) -> Node:
    """`x`, with derivative NaN where it is NaN: for ops that choose by comparisons, which a NaN fails silently."""
    return x * nan_unless(equal(x, x), x.dtype) if x.dtype.kind == "f" else x


class _Extremum(Elementwise):
    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        a, b = node.inputs
        ta, tb = (zeros_like(node) if t is None else t for t in tangents)
        a_wins, b_wins = (a > b, b > a) if self is maximum else (a < b, b < a)
        shared = (ta + tb) * select(equal(a, b), 0.5, full(node.shape, np.nan, node.dtype))
        # Selecting, not multiplying by a mask, keeps an infinite slope of the loser out of the result.
        return select(a_wins, ta, select(b_wins, tb, shared))


class _ReduceExtremum(Reduction):
    def identity(self, dtype: DType) -> float:
        if dtype.kind == "b":
            return self is reduce_min
        lowest, highest = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return highest if self is reduce_min else lowest

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        [x], [tangent], axes = node.inputs, tangents, node.attrs["axes"]
        assert tangent is not None
        best = unreduce(node, x.shape, axes)
        wins = ~(x < best if self is reduce_max else x > best)  # Nothing loses to a NaN.
        share = nan_unless(equal(node, node), x.dtype) / reduce_sum(cast(wins, x.dtype), axes)
        return reduce_sum(select(wins, tangent, 0), axes) * share


maximum = _Extremum("maximum", np.maximum, kinds="fib", spelling=lambda a, b: select((a < b) | ~(b <= b), b, a))
minimum = _Extremum("minimum", np.minimum, kinds="fib", spelling=lambda a, b: select((b < a) | ~(b <= b), b, a))
reduce_max = _ReduceExtremum("reduce_max", "maximum", np.maximum)
reduce_min = _ReduceExtremum("reduce_min", "minimum", np.minimum)
sign = Elementwise("sign", np.sign, flat, kinds="fi", spelling=lambda x: select(x > 0, 1, select(x < 0, -1, x)))
abs = Elementwise("abs", np.abs, lambda y, x: [sign(x)], kinds="fi")
floor = Elementwise("floor", np.floor, flat)
ceil = Elementwise("ceil", np.ceil, flat)
trunc = Elementwise("trunc", np.trunc, flat)
rint = Elementwise("rint", np.rint, flat)
common_bits = Elementwise("common_bits", np.bitwise_and, flat, kinds="i")
floor_divide = Elementwise("floor_divide", np.floor_divide, flat, kinds="fi", cost=25)
remainder = Elementwise("remainder", np.remainder, lambda y, a, b: [1, -floor_divide(a, b)], kinds="fi", cost=25)
