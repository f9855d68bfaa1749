"""The two checks by which a call finds that it is like an earlier one, and may go straight to that one's code."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

DENSE_AND_ALIGNED = 0x101  # NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED
UNBOUND = (AttributeError, LookupError, TypeError, ValueError)  # What a read raises if its name is gone.

Read: TypeAlias = "functools.partial[Any]"


class Guards(NamedTuple):
    """An engine may have quicker ones than `PLAIN_GUARDS`.

    `signature(values)` tells the types of the values; and of NumPy's arrays the shapes, the numeric dtypes, and whether
    they are dense. It may name a type by its address, so keep only signatures of types that are never freed.

    `watching(reads, values)` makes a test of whether each read still gives that very object.
    """

    signature: Callable[[Iterable[Any]], Hashable]
    watching: Callable[[Sequence[Read], Sequence[Any]], Callable[[], bool]]


def is_dense_array(value: Any) -> bool:
    return type(value) is np.ndarray and not ~value.flags.num & DENSE_AND_ALIGNED


def _signature(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple([(x.shape, x.dtype) if is_dense_array(x) else type(x) for x in values])


def _watching(reads: Sequence[Read], values: Sequence[Any]) -> Callable[[], bool]:
    def unchanged() -> bool:
        try:
            return all(map(operator.is_, map(operator.call, reads), values))
        except UNBOUND:
            return False

    return unchanged


PLAIN_GUARDS = Guards(_signature, _watching)


def guards_of(engine: object) -> Guards:
    return getattr(engine, "guards", PLAIN_GUARDS)
