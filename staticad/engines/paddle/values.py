"""Paddle's values, and exact constants among them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import paddle

from staticad.ir import INT64, DType

Value: TypeAlias = Any  # A `paddle.pir.Value`.
Kernel: TypeAlias = Callable[..., Value]  # Takes the emitter, the node, and a value for each operand.

_LARGEST_EXACT = 1 << 53  # Integers travel through float64.


def literal(value: Any, dtype: DType) -> Value:
    """Paddle rounds a Python number in an op to float32, but keeps every bit of an array of floats."""
    array = np.array(value, dtype)
    if dtype == INT64 and ((array > _LARGEST_EXACT) | (array < -_LARGEST_EXACT)).any():
        return literal(array >> 32, dtype) * literal(1 << 32, dtype) + literal(array & 0xFFFFFFFF, dtype)
    if (undefined := np.isnan(array)).any():  # Paddle saves a NaN, but cannot load it.
        return literal(np.where(undefined, 0, array), dtype) / literal(~undefined, dtype)
    return paddle.assign(array)


def filled_like(x: Value, number: float) -> Value:
    """For numbers that a float32 holds exactly."""
    if np.isnan(number):  # As in `literal`.
        return filled_like(x, 0) / filled_like(x, 0)
    return paddle._C_ops.full_like(x, number, x.dtype, paddle.base.core.Place())  # The public function warns.


def where(condition: Value, a: Value, b: Value) -> Value:
    """For operands of one shape. The public function would broadcast all that has an unknown length."""
    return paddle._C_ops.where(condition, a, b)


def plain(function: Callable[..., Value]) -> Kernel:
    """The kernel that needs nothing but the operands."""
    return lambda emitter, node, *operands: function(*operands)
