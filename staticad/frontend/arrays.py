"""Turning what users pass for an array into one that can be computed with."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.engines import off_gpu
from staticad.ir import Array, DType

_CASTS_TO = {"c": "cfiub", "f": "fiub", "i": "iub", "b": "b"}


def is_masked(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not {int, float}.issuperset(map(type, value)) and any(map(is_masked, value))
    return hasattr(value, "mask") and np.ma.is_masked(value)  # `np.ma` is slow to import.


def numeric(value: Any, hint: str = "") -> Array:
    """`value` as a NumPy array of numbers. It may be `value` itself."""
    if is_masked(value):
        raise TypeError("an array has masked elements, whose hidden values would count; use filled() or compressed()")
    array = np.asarray(off_gpu(value))
    if array.dtype.kind not in "fiubc":
        if hasattr(value, "nnz"):
            hint = (
                "; a sparse matrix goes with operators such as @, and with staticad.scipy.sparse. To map it or"
                " differentiate by it, pass its `data` and build it again; for anything else use toarray()"
            )
        raise TypeError(f"expected an array or a number, got {type(value).__name__}{hint}")
    return array


def cast_within_kind(value: Any, dtype: DType, what: str) -> Array:
    """`value` as a dense, aligned array of `dtype`. It may be `value` itself."""
    try:
        array = numeric(value)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not an array of numbers: {error}") from None
    if array.dtype.kind not in _CASTS_TO[dtype.kind if array.size else "c"]:
        raise ValueError(f"{what} must be {dtype}, but an array of {array.dtype} cannot be cast to that")
    try:
        with np.errstate(over="raise", under="ignore"):
            cast: Array = np.require(array, dtype, ["C", "A", "E"])
    except FloatingPointError:
        raise ValueError(f"{what} holds a number that is too large for {dtype}") from None
    if dtype.kind == "i" and not np.can_cast(array.dtype, dtype) and (cast != array).any():
        raise ValueError(f"{what} holds an integer that does not fit in {dtype}")
    return cast
