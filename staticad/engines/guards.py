"""The checks by which a call finds that it is like an earlier one, and may go straight to that one's code."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

DENSE_AND_ALIGNED = 0x101  # NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED
UNBOUND = (AttributeError, LookupError, TypeError, ValueError)  # What a read raises if its name is gone.

Read: TypeAlias = "functools.partial[Any]"
# Whether it still holds; the run on the arguments; and what makes the caller's result of the run's, `with_scalars`.
Way: TypeAlias = tuple[Callable[[], bool], Callable[[Any], list[Any]], Callable[[list[Any]], Any]]
Ways: TypeAlias = dict[Hashable, tuple[Way, ...]]


class Guards(NamedTuple):
    """An engine may have quicker ones than `PLAIN_GUARDS`.

    `signature(values)` tells the types of the values; and of NumPy's arrays the shapes, the numeric dtypes, and whether
    they are dense. It may name a type by its address, so keep only signatures of types that are never freed.

    `watching(reads, values)` makes a test of whether each read still gives that very object.

    `dispatching(ways, otherwise)` makes a function that takes the first way that holds for the signature of its
    arguments. If there is none, or there are keywords, it calls `otherwise`.
    """

    signature: Callable[[Iterable[Any]], Hashable]
    watching: Callable[[Sequence[Read], Sequence[Any]], Callable[[], bool]]
    dispatching: Callable[[Ways, Callable[..., Any]], Callable[..., Any]]


def is_dense_array(value: Any) -> bool:
    return type(value) is np.ndarray and not ~value.flags.num & DENSE_AND_ALIGNED


def with_scalars(results: Iterable[Any]) -> list[Any]:
    """As in NumPy, a result without axes is a scalar. Unlike an array, that can be rounded and hashed."""
    return [y if type(y) is not np.ndarray or y.ndim else y[()] for y in results]


def _signature(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple([(x.shape, x.dtype) if is_dense_array(x) else type(x) for x in values])


def _watching(reads: Sequence[Read], values: Sequence[Any]) -> Callable[[], bool]:
    def unchanged() -> bool:
        try:
            return all(map(operator.is_, map(operator.call, reads), values))
        except UNBOUND:
            return False

    return unchanged


def _dispatching(ways: Ways, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        for holds, run, fill in () if kwargs else ways.get(_signature(args), ()):
            if holds():
                return fill(with_scalars(run(args)))
        return otherwise(*args, **kwargs)

    return dispatch


PLAIN_GUARDS = Guards(_signature, _watching, _dispatching)


def guards_of(engine: object) -> Guards:
    return getattr(engine, "guards", PLAIN_GUARDS)
