"""An array's `flat`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from staticad.frontend.protocols import mirror_of


class Flat:
    """The elements of an array in C's order, to read, to write and to walk."""

    def __init__(self, base: Any) -> None:
        self.base = base

    def __len__(self) -> int:
        return operator.index(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.copy(), dtype)

    def copy(self) -> Any:
        return self.base.flatten()

    def _place_of(self, index: Any) -> Any:
        """Where a single element is, so that a loop over all of them does not flatten the array each time."""
        if isinstance(index, int) and all(isinstance(n, int) for n in self.base.shape):
            return tuple(map(int, np.unravel_index(range(len(self))[index], self.base.shape)))
        return None

    def __getitem__(self, index: Any) -> Any:
        place = self._place_of(index)
        return self.copy()[index] if place is None else self.base[place]

    def __setitem__(self, index: Any, value: Any) -> None:
        """As in NumPy, the values are repeated for as long as there are places."""
        if (place := self._place_of(index)) is not None:
            self.base[place] = value
            return
        elements = self.copy()
        elements[index] = mirror_of(np.resize)(value, elements[index].shape) if mirror_of(np.ndim)(value) else value
        self.base[...] = elements.reshape(self.base.shape)
