"""Turning what users pass for an array into one of a declared type."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.engines import off_gpu
from staticad.ir import Array, DType

_CASTS_TO = {"f": "fiub", "i": "iub", "b": "b"}


def is_masked(value: Any) -> bool:
    return hasattr(value, "mask") and np.ma.is_masked(value)  # `np.ma` is slow to import.


def cast_within_kind(value: Any, dtype: DType, what: str) -> Array:
    """`value` as a dense, aligned array of `dtype`. It may be `value` itself."""
    try:
        array = np.asarray(off_gpu(value))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not an array of numbers: {error}") from None
    if is_masked(value):
        raise ValueError(f"{what} has masked elements; fill them first")
    if array.dtype.kind not in _CASTS_TO[dtype.kind if array.size else "f"]:
        raise ValueError(f"{what} must be {dtype}, but an array of {array.dtype} cannot be cast to that")
    with np.errstate(over="ignore"):
        cast: Array = np.require(array, dtype, ["C", "A"])
    if dtype.kind == "i" and not np.can_cast(array.dtype, dtype) and (cast != array).any():
        raise ValueError(f"{what} holds an integer that does not fit in {dtype}")
    return cast
