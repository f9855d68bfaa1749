"""Sparing the garbage collector its walks over a growing graph, in which it would find nothing to free."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_NEW_OBJECTS = 100_000  # Between collections.


def with_fewer_collections(function: Callable[P, R]) -> Callable[P, R]:
    """The collector is not turned off, since an interrupt or another thread's fork could leave it so."""

    @functools.wraps(function)
    def spared(*args: P.args, **kwargs: P.kwargs) -> R:
        usual = gc.get_threshold()[0]
        if not 0 < usual < _NEW_OBJECTS:
            return function(*args, **kwargs)
        try:
            gc.set_threshold(_NEW_OBJECTS)
            return function(*args, **kwargs)
        finally:
            if gc.get_threshold()[0] == _NEW_OBJECTS:
                gc.set_threshold(usual)

    return spared
