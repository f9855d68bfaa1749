"""Keeping state on a GPU between runs, and bringing results back from it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from staticad.engines import Accelerator, Engine, Executable, Runner
from staticad.frontend.cells import Cell
from staticad.ir import Array


class _Resident:
    """A cell whose `array` is read and written on a GPU."""

    def __init__(self, cell: Cell, engine: Accelerator) -> None:
        self._cell, self._engine = cell, engine

    @property
    def array(self) -> Any:
        return self._cell.array_on(self._engine)

    @array.setter
    def array(self, value: Any) -> None:
        self._cell.assign_on(self._engine, value)


def cells_on(engine: Engine, cells: Iterable[Cell]) -> list[Any]:
    """`cells`, with arrays that are where `engine` runs."""
    return [_Resident(cell, engine) if isinstance(engine, Accelerator) else cell for cell in cells]


def fetching(executable: Executable, engine: Engine, count: int) -> Executable:
    """`executable`, with its first `count` results in NumPy arrays."""
    return _Fetching(executable, engine, count) if isinstance(engine, Accelerator) else executable


class _Fetching:
    def __init__(self, executable: Executable, engine: Accelerator, count: int) -> None:
        self._executable, self._engine, self._count = executable, engine, count

    def specialize(self, sizes: Mapping[str, int]) -> Runner:
        return fetched(self._executable.specialize(sizes), self._engine, self._count)


def fetched(runner: Runner, engine: Accelerator, count: int) -> Runner:
    def run(arrays: Sequence[Array]) -> list[Array]:
        results = runner(arrays)
        return [*map(engine.get, results[:count]), *results[count:]]

    return run
