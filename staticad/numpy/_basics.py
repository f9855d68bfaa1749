"""What all other functions are written with: making arrays, asking for their shapes, joining and choosing."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.ufuncs import as_numpy, kind_of
from staticad.numpy._mirror import Out, Traced, TracedList, Unbuilt, mirrors
from staticad.ops import logic, shapes


@mirrors(np.ndim)
def ndim(a: Traced) -> int:
    return int(a.ndim)


@mirrors(np.shape)
def shape(a: Traced) -> tuple[Any, ...]:
    return tuple(a.shape)


@mirrors(np.where)
def where(condition: Traced, x: Traced = None, y: Traced = None, /) -> Any:
    if x is None or y is None:
        raise TypeError(
            "with a condition alone, the shape of the result depends on values; write where(condition, x, y)"
        )
    return as_numpy(logic.where, condition if kind_of(condition) == "b" else condition != 0, x, y)


@mirrors(np.concatenate)
def concatenate(
    arrays: TracedList, /, axis: int | None = 0, out: Out = None, *, dtype: Any = None, casting: Unbuilt = "same_kind"
) -> Any:
    pieces = [x if dtype is None else x.astype(dtype) for x in arrays]
    return as_numpy(shapes.concat, [x.ravel() for x in pieces] if axis is None else pieces, axis or 0)


@mirrors(np.stack)
def stack(
    arrays: TracedList, axis: int = 0, out: Out = None, *, dtype: Any = None, casting: Unbuilt = "same_kind"
) -> Any:
    return as_numpy(shapes.stack, [x if dtype is None else x.astype(dtype) for x in arrays], axis)


@mirrors(np.broadcast_to)
def broadcast_to(array: Traced, shape: Any, subok: bool = False) -> Any:
    return as_numpy(shapes.broadcast_to, array, shape)
