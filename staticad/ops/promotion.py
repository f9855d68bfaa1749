"""The dtype in which operands meet."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

from staticad.ir import FLOAT32, DType, complex_dtype, real_dtype


class Dialect(enum.Enum):
    """Whose rules a spelling follows. staticad's own functions follow Paddle's."""

    PADDLE = enum.auto()
    NUMPY = enum.auto()


class Typed(NamedTuple):
    """A weak operand, such as a Python number, takes the precision of the others."""

    dtype: DType
    ndim: int = 0
    is_weak: bool = False


def promote(operands: Sequence[Typed], dialect: Dialect) -> DType:
    """Floats win over integers, and those over booleans. Among the winners, the widest that is not weak decides.

    Complex numbers count as floats of their precision, and make the result complex.
    """
    if any(x.dtype.kind == "c" for x in operands):
        return complex_dtype(promote([x._replace(dtype=real_dtype(x.dtype)) for x in operands], dialect))
    kind = max((x.dtype.kind for x in operands), key="bif".index)
    winners = [x for x in operands if x.dtype.kind == kind]
    strong = [x for x in winners if not x.is_weak]
    if dialect is Dialect.PADDLE and kind == "f":
        if not strong and not all(x.is_weak for x in operands):
            return FLOAT32
        strong = [x for x in strong if x.ndim] or strong  # A 0-d float64 does not widen a float32 array.
    return max((x.dtype for x in strong or winners), key=lambda dtype: dtype.itemsize)
