"""The activations that Paddle's older layers take by name."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from staticad.nn import functional


def activation_named(name: str | None) -> Callable[[Any], Any]:
    if name is None:
        return lambda x: x
    if name in functional.__all__:
        function: Callable[[Any], Any] = getattr(functional, name)
        if sum(p.default is p.empty for p in inspect.signature(function).parameters.values()) == 1:
            return function
    raise ValueError(f"activation must name a function of one array in nn.functional, such as 'tanh', got {name!r}")
