"""Where arrays live."""

from __future__ import annotations

from typing import Any

from staticad import tree
from staticad.engines.threads import thread_count
from staticad.frontend.variable import Variable, at_user_line
from staticad.runtime.places import CPUPlace
from staticad.runtime.staging import as_array


def devices() -> list[CPUPlace]:
    """A place for each thread that compiled code runs on. `pmap` takes any number of shards all the same."""
    return [CPUPlace()] * thread_count()


def device_put(x: Any, device: Any = None) -> Any:
    """A copy of the tree `x` on `device`, as dense arrays that compiled functions take without converting them."""
    with at_user_line("device_put"):
        if not isinstance(device, CPUPlace | None):
            raise TypeError(f"device must be CPUPlace(), got {device!r}")
    return tree.map(lambda leaf: leaf if isinstance(leaf, Variable) else as_array("device_put", leaf).copy(), x)


def device_get(x: Any) -> Any:
    """The tree `x` with NumPy arrays for its arrays."""
    return tree.map(lambda leaf: as_array("device_get", leaf).copy() if hasattr(leaf, "shape") else leaf, x)
