"""The check on the numbers that optimizers and schedules are given."""

from __future__ import annotations

import math
import numbers
from typing import Any


def checked(name: str, value: Any, below: float = math.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not 0 <= float(value) < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, got {value}")
    return float(value)
