"""Public names whose modules are loaded on first use, which keeps `import staticad` short."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

# Threads that import a package and one of its modules at the same time can each get half of the other's.
_LOCK = threading.RLock()


def on_demand(package: str, homes: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A `__getattr__` and a `__dir__`. A name in `__all__` is from its module in `homes`, or else is a submodule."""
    own = vars(sys.modules[package])

    def get(name: str) -> Any:
        if name not in own["__all__"]:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with _LOCK:
            module = importlib.import_module(homes.get(name, f"{package}.{name}"))
        return own.setdefault(name, getattr(module, name) if name in homes else module)

    return get, lambda: sorted({*own, *own["__all__"]})
