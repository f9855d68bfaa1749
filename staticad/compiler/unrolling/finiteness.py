"""A cheap test that thousands of values are finite, without computing them.

Most are polynomials in a few others, their *roots*. If no root is above `M` in size, a value of degree `d` is at most
`c * M**d`, with `c` known. So it is enough to test the roots against the largest `M` for which nothing overflows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from staticad import prims
from staticad.compiler.unrolling.scalars import Scalars
from staticad.ir import BOOL, FLOAT32, FLOAT64

_BITS_FOR_A_ROOT = {FLOAT32: 24, FLOAT64: 100}  # Roots up to 2 to this power should pass.
_ROUNDING = 0.002  # Bits.


class _Bound(NamedTuple):
    bits: float  # The binary logarithm of `c`.
    degree: int


_ROOT = _Bound(0, 1)


def surely_finite(scalars: Scalars, values: Sequence[int]) -> int:
    """A boolean that is true only if all `values` are finite. It may be false where some are merely huge."""
    bounds: dict[int, _Bound] = {}
    polynomials: dict[int, tuple[int, ...]] = {}  # With the values that they are polynomials in.

    def bound_of(value: int) -> _Bound:
        if math.isfinite(number := scalars.numbers.get(value, math.nan)):
            return _Bound(math.log2(max(abs(number), 1)), 0)
        return bounds.get(value, _ROOT)

    for value, (op, dtype, arguments) in scalars.operations_for(values).items():
        bound = _bound_of(op, [bound_of(x) for x in arguments]) if dtype.kind == "f" else None
        if bound is not None and bound.bits + bound.degree * _BITS_FOR_A_ROOT[dtype] < np.finfo(dtype).maxexp - 2:
            bounds[value], polynomials[value] = bound, arguments

    reached = set(values)
    for value, terms in reversed(polynomials.items()):
        if value in reached:
            reached.update(terms)
    result = scalars.constant(True, BOOL)
    for dtype, bits in _BITS_FOR_A_ROOT.items():
        total = scalars.constant(0, dtype)
        for root in sorted(x for x in reached if scalars.dtypes[x] == dtype and x not in bounds and bound_of(x).degree):
            total = scalars.apply(prims.add, dtype, (total, scalars.apply(prims.mul, dtype, (root, root))))
        is_small = scalars.apply(prims.less, BOOL, (total, scalars.constant(4.0**bits, dtype)))
        result = scalars.apply(prims.mul, BOOL, (result, is_small))
    return result


def _bound_of(op: prims.Elementwise, terms: Sequence[_Bound]) -> _Bound | None:
    """None if the result has to be a root."""
    if op is prims.mul:
        return _Bound(terms[0].bits + terms[1].bits, terms[0].degree + terms[1].degree)
    if op in (prims.sin, prims.cos, prims.tanh):
        return _Bound(0, 0)
    if op not in (prims.add, prims.sub, prims.neg, prims.abs):
        return None
    most = max(x.bits for x in terms)
    bits = most + math.log2(sum(2 ** (x.bits - most) for x in terms))
    return _Bound(bits + _ROUNDING, max(x.degree for x in terms))
