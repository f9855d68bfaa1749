"""The storage behind states, parameters and random keys, and the one way in which it changes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from staticad.engines import Accelerator
from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.settings import SETTINGS, generator, unique_name
from staticad.frontend.turns import Turn
from staticad.ir import Array, TensorType, as_dtype, placeholder, show_shape
from staticad.ir.caching import cached_property

_held = operator.attrgetter("held")


class OnGpu:
    """A value that a GPU wrote. It is brought back when it is first read."""

    def __init__(self, engine: Accelerator, resident: Any) -> None:
        self.engine, self.resident = engine, resident

    @cached_property
    def array(self) -> Array:
        return self.engine.get(self.resident)


class Cell:
    """A value that outlives a run: an input of the graph, which a run may replace once it has succeeded.

    What it has `held` is never written in place, so a run in flight keeps a consistent value.
    """

    schedule: Any = None  # The scheduler that sets it, if it is a learning rate.
    is_statistic = False  # Whether a normalization keeps a running mean in it.
    is_retired = False  # Whether its state has moved to a cell of another dtype.
    _upload: tuple[object, OnGpu] | None = None  # What it held when that was last copied to a GPU, and the copy.

    def __init__(self, name: str, value: Array, *, copy: bool = True) -> None:
        self.name, self.node = name, placeholder(TensorType(value.shape, as_dtype(value.dtype)), name)
        self.initial, self.turn = self.checked(value, copy=copy), Turn()
        self.held: Array | OnGpu = self.initial

    def __reduce__(self) -> tuple[Any, ...]:
        """Nodes are not pickled: their ops are compared by identity."""
        return Cell, (self.name, self.initial), {"held": self.array}

    @property
    def array(self) -> Array:
        held = self.held
        return held.array if isinstance(held, OnGpu) else held

    def checked(self, value: Any, *, copy: bool = True) -> Array:
        array = cast_within_kind(value, self.node.dtype, f"the value for {self.name!r}")
        if array.shape != self.node.shape:
            raise ValueError(f"{self.name!r} has shape {show_shape(self.node.shape)}, got {show_shape(array.shape)}")
        return array.copy() if copy else array

    def uploaded(self, held: Array | OnGpu, engine: Accelerator) -> Any:
        if isinstance(held, OnGpu) and held.engine is engine:
            return held.resident
        upload = self._upload
        if upload is None or upload[0] is not held or upload[1].engine is not engine:
            upload = self._upload = held, OnGpu(engine, engine.put(held.array if isinstance(held, OnGpu) else held))
        return upload[1].resident


def read(cells: Sequence[Cell], gpu: Accelerator | None = None) -> list[Any]:
    """The arrays of `cells`, all from between the same two steps; on the `gpu` if one is given."""
    values = list(map(_held, cells))
    if gpu is not None:
        return [cell.uploaded(held, gpu) for cell, held in zip(cells, values, strict=True)]
    return [held.array if type(held) is OnGpu else held for held in values]


def commit(cells: Sequence[Cell], values: Sequence[Array | OnGpu]) -> None:
    """Replace the values of all `cells`, or of none. The caller has their turn.

    Python handles signals and switches threads only between bytecodes, and there are none in `map` over `setattr`.
    The old values are kept meanwhile, since freeing one may run a finalizer.
    """
    old = list(map(_held, cells))
    list(map(setattr, cells, itertools.repeat("held"), values))
    del old


def assign(values: Mapping[Cell, Array]) -> None:
    """`commit` arrays that have been `checked`, once no step is changing the same cells."""
    Turn.joined(cell.turn for cell in values).take(commit, list(values), list(values.values()))


GLOBAL_SCOPE: WeakKeyDictionary[Cell, None] = WeakKeyDictionary()  # Parameters and optimizer state, oldest first.


# `Print` reads and writes this, so it runs in its turn, and wherever a write to a state would.
PRINTED = Cell("the output of Print", np.zeros((), np.int64))


def new_key() -> Array:
    return np.asarray(generator().integers(2**63))


class RandomKey(Cell):
    """The key of one random op of a Program, which changes with every run and follows `seed`.

    That of a traced function is not `kept`: each call draws its own.
    """

    def __init__(self, first: Array | None = None) -> None:
        super().__init__(unique_name("random_key"), np.zeros((), np.int64) if first is None else first)
        self.is_kept = first is not None
        self.seeding = self._first_seeding = SETTINGS.seeding

    def uploaded(self, held: Array | OnGpu, engine: Accelerator) -> Any:
        return held  # It is new in every run, so it travels with the feed.

    def follow_seed(self) -> None:
        """After the seed under which it was made, it starts over. After another it is drawn again."""
        if self.seeding is not SETTINGS.seeding:
            is_same = self._first_seeding.state == SETTINGS.seeding.state
            assign({self: self.initial if is_same else new_key()})
            self.seeding = SETTINGS.seeding

    def following(self) -> Array:
        """A hash of the key, so that the streams of successive runs are unrelated."""
        return np.asarray(np.random.default_rng(self.array.item()).integers(2**63))
