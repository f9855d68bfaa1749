"""The process-wide switches that Paddle's scripts expect."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from staticad.ir import FLOAT32, DType, as_dtype


@dataclass(eq=False)
class Seeding:
    """One call of `seed`, with the state in which it left the generator."""

    state: object = None


@dataclass
class _Settings:
    static: bool = False
    prim: bool = False
    default_dtype: DType = FLOAT32
    generator: np.random.Generator | None = None
    seeding: Seeding = field(default_factory=Seeding)
    conversions: int = 0  # How often states have changed their dtype, which outdates the traces that read any.


@dataclass
class _Names:
    prefix: str = ""
    counters: dict[str, int] = field(default_factory=dict)


SETTINGS = _Settings()
_NAMES = _Names()
_guarded_names: ContextVar[_Names] = ContextVar("guarded_names")


def enable_static() -> None:
    """Make ops on plain arrays build the default main program too, instead of computing at once."""
    SETTINGS.static = True


def disable_static() -> None:
    """Undo `enable_static`."""
    SETTINGS.static = False


def enable_prim() -> None:
    """From now on, differentiate composite ops through their primitives, not by their own rules."""
    SETTINGS.prim = True


def disable_prim() -> None:
    """Undo `enable_prim`."""
    SETTINGS.prim = False


def set_prim(is_on: bool) -> None:
    SETTINGS.prim = bool(is_on)


def prim_enabled() -> bool:
    """Whether `enable_prim` is in force."""
    return SETTINGS.prim


def set_default_dtype(d: Any) -> None:
    """Set the dtype of inputs, parameters and constants that are given none: float32 or float64."""
    dtype = as_dtype(d)
    if dtype.kind != "f":
        raise TypeError(f"the default dtype must be float32 or float64, got {dtype}")
    SETTINGS.default_dtype = dtype


def get_default_dtype() -> str:
    """The name of the default dtype."""
    return SETTINGS.default_dtype.name


def seed(seed: int) -> None:
    """Seed the generator from which parameters draw their initial values, and random ops their keys.

    It reaches the random ops of Programs that are built already, too.
    """
    SETTINGS.generator = np.random.default_rng(seed)
    SETTINGS.seeding = Seeding(repr(SETTINGS.generator.bit_generator.state))


def generator() -> np.random.Generator:
    if SETTINGS.generator is None:
        SETTINGS.generator = np.random.default_rng()
    return SETTINGS.generator


def unique_name(key: str) -> str:
    names = _guarded_names.get(_NAMES)
    names.counters.setdefault(key, 0)
    count = names.counters[key]
    names.counters[key] = count + 1
    return f"{names.prefix}{key}_{count}"


def name_rewinder() -> Callable[[], None]:
    """A function after which the names from now on are given again, for code that is run a second time."""
    names = _guarded_names.get(_NAMES)
    counters = names.counters.copy()
    return lambda: setattr(names, "counters", counters.copy())


@contextmanager
def fresh_names(prefix: str) -> Iterator[None]:
    token = _guarded_names.set(_Names(prefix))
    try:
        yield
    finally:
        _guarded_names.reset(token)
