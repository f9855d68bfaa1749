"""Options of Paddle's that staticad lacks. Scripts may spell them out, but only at their defaults."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any


def require_defaults(what: str, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in defaults:
            raise TypeError(f"{what} got an unexpected keyword argument {name!r}")
        default = defaults[name]
        if value is not default and not (isinstance(value, numbers.Real) and value == default):
            raise NotImplementedError(f"{what} supports only {name}={default!r}, got {value!r}")
