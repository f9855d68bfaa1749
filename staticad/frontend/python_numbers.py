"""Traced values that stand for Python's numbers. They are weak, and their integers never wrap."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.frontend.calls import apply
from staticad.frontend.trace import Handle
from staticad.frontend.ufuncs import UFUNCS, as_numpy, kind_of
from staticad.frontend.values import Kind, Value
from staticad.ir import FLOAT64, INT64
from staticad.ops import Original, arithmetic, auxiliary, logic

_MAY_OVERFLOW = ("add", "subtract", "multiply", "power")
_TYPES = {"b": bool, "i": int, "f": float, "c": complex}


def is_number(x: Any) -> bool:
    return x._value.kind is Kind.NUMBER if isinstance(x, Handle) else Kind.of(x) is Kind.NUMBER


def _marked(x: Any) -> Any:
    x._value = Value(x._node, Kind.NUMBER, x._node)
    return x


def operate(op: Original[..., Any], ufunc: str, operands: Sequence[Any]) -> Any:
    """One of Python's operators, on numbers alone."""
    if op not in (*logic.COMPARISONS, logic.bitwise_and, logic.bitwise_or, logic.bitwise_xor):
        operands = [_marked(as_numpy(arithmetic.cast, x, INT64)) if kind_of(x) == "b" else x for x in operands]
    result = UFUNCS[ufunc](*operands)
    counts = ufunc in ("add", "subtract") and any(isinstance(x, int) and abs(x) < 2**16 for x in operands)
    if ufunc in _MAY_OVERFLOW and result.dtype == INT64 and not counts:
        estimate = apply(op, *(apply(arithmetic.cast, x, FLOAT64) for x in operands))
        result = apply(auxiliary.whole_number, result, estimate, INT64, on_behalf_of=op.name)
    return _marked(result)


def number_in(x: Any) -> Any:
    """The one element of an array."""
    return _marked(as_numpy(arithmetic.cast, x.reshape(()), _TYPES[kind_of(x)]))


def integer_in(x: Any) -> Any:
    """The same for a whole number, as an `int`. The run fails if it is NaN, or too large."""
    number = number_in(x)
    return _marked(apply(auxiliary.whole_number, number, number, INT64, on_behalf_of="int"))
