"""Checks on the options that users give."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any


def require_defaults(what: str, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """For options of Paddle's that staticad lacks. Scripts may spell them out, but only at their defaults."""
    for name, value in given.items():
        if name not in defaults:
            raise TypeError(f"{what} got an unexpected keyword argument {name!r}")
        default = defaults[name]
        if value is not default and not (isinstance(value, numbers.Real) and value == default):
            raise NotImplementedError(f"{what} supports only {name}={default!r}, got {value!r}")


def checked(name: str, value: Any, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not 0 <= float(value) < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, got {value}")
    return float(value)


def counted(name: str, value: Any) -> int:
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {type(value).__name__}")
    if value < 1:
        raise ValueError(f"{name} must be at least 1, got {value}")
    return int(value)


def one_of(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, got {value!r}")
    return value
