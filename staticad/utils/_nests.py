"""Nested containers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def flatten(nest: Any) -> list[Any]:
    """The items of nested lists, tuples and dicts, in order. A dict is read by its sorted keys."""
    if isinstance(nest, Mapping):
        nest = [nest[key] for key in sorted(nest)]
    return [item for part in nest for item in flatten(part)] if isinstance(nest, list | tuple) else [nest]
