"""The storage behind states, parameters and random keys, on the host or on a GPU."""

from __future__ import annotations

import functools
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from staticad.engines import Accelerator
from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.settings import generator, unique_name
from staticad.ir import Array, TensorType, as_dtype, placeholder, show_shape


class Cell:
    """A value that outlives a run: an input of the graph, which a run may replace once it has succeeded.

    The array is never written in place, so a run in flight keeps a consistent one.
    """

    schedule: Any = None  # The scheduler that sets it, if it is a learning rate.
    # A GPU's engine, the value as it last was there, and the NumPy array that equals that if one is known.
    _mirror: tuple[Accelerator, Any, Array | None] | None = None

    def __init__(self, name: str, value: Array) -> None:
        self.name, self.node = name, placeholder(TensorType(value.shape, as_dtype(value.dtype)), name)
        self.assign(value)
        self.initial = self.array

    def __reduce__(self) -> tuple[Any, ...]:
        """Nodes are not pickled: their ops are compared by identity."""
        return Cell, (self.name, self.initial), {"array": self.array}

    def assign(self, value: Any) -> None:
        self.array = self.checked(value)

    @functools.cached_property
    def array(self) -> Array:
        """A plain attribute, except after a GPU has written the value. Then the first read brings it back."""
        assert self._mirror is not None
        engine, resident, _ = self._mirror
        self._mirror = engine, resident, (array := engine.get(resident))
        return array

    def array_on(self, engine: Accelerator) -> Any:
        mirror, known = self._mirror, vars(self).get("array")
        if mirror is None or mirror[0] is not engine or (known is not None and known is not mirror[2]):
            array = self.array
            mirror = self._mirror = engine, engine.put(array), array
        return mirror[1]

    def assign_on(self, engine: Accelerator, resident: Any) -> None:
        self._mirror = engine, resident, None
        vars(self).pop("array", None)

    def checked(self, value: Any) -> Array:
        array = cast_within_kind(value, self.node.dtype, f"the value for {self.name!r}")
        if array.shape != self.node.shape:
            raise ValueError(f"{self.name!r} has shape {show_shape(self.node.shape)}, got {show_shape(array.shape)}")
        return array.copy()


GLOBAL_SCOPE: WeakKeyDictionary[Cell, None] = WeakKeyDictionary()  # Parameters and optimizer state, oldest first.


def new_key() -> Array:
    return np.asarray(generator().integers(2**63))


class RandomKey(Cell):
    """The key of one random op."""

    def __init__(self, *, drawn: bool = True) -> None:
        super().__init__(unique_name("random_key"), new_key() if drawn else np.zeros((), np.int64))

    def advance(self) -> None:
        """Hash the key, so that the streams of successive runs are unrelated."""
        self.array = np.asarray(np.random.default_rng(self.array.item()).integers(2**63))
