"""Running compiled code: the inputs are checked, the states read, and all that changed is committed at once."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from staticad.engines import Accelerator, Engine, Runner, gpu_of
from staticad.frontend import cells
from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.cells import Cell, OnGpu, RandomKey
from staticad.frontend.turns import Turn
from staticad.ir import Array, Node
from staticad.runtime.code import Constants, Task, code_for

DENSE_AND_ALIGNED = 0x101  # NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED
ABSENT = object()  # In place of an input that is not fed.


class Compiled:
    """A task, with the cells that it has `read` as its stored inputs, and those that are `written` from its outputs.

    Unless it is to leave its results `on_device`, they are NumPy's arrays.
    """

    def __init__(
        self,
        task: Task,
        read: Sequence[Cell],
        written: Sequence[Cell],
        engine: Engine,
        constants: Constants,
        *,
        on_device: bool = False,
    ) -> None:
        self.inputs, self.read = list(task.fed), list(read)
        self.code, lifted = code_for(task, engine, constants, to_host=not on_device)
        self._gpu = engine if isinstance(engine, Accelerator) else None
        self._constants = lifted if self._gpu is None else list(map(self._gpu.put, lifted))
        self._keys = [(i, cell) for i, cell in enumerate(read) if isinstance(cell, RandomKey)]
        self._kept_keys = [key for _, key in self._keys if key.is_kept]
        self._fetched, self._changed = task.fetched, [*written, *self._kept_keys]
        self._turn = Turn.joined(cell.turn for cell in self._changed) if self._changed else None
        self._is_pure = not (read or written or lifted)

    def run(self, given: Iterable[Any], stored: Mapping[Cell, Array] | None = None) -> list[Any]:
        """`given` has an array for each input, or `ABSENT`. `stored` has arrays to use for some of the cells."""
        arrays, shapes = [], []
        for array, node in zip(given, self.inputs):  # noqa: B905
            if type(array) is not np.ndarray or array.dtype is not node.dtype or ~array.flags.num & DENSE_AND_ALIGNED:
                array = None if array is ABSENT else self._converted(array, node)
            arrays.append(array)
            shapes.append(None if array is None else array.shape)
        runner = self.code.runner(*shapes)
        return runner(arrays) if self._is_pure else self._run(runner, arrays, stored)

    def unchecked(self) -> Runner:
        """`run` for dense arrays of just the types of the inputs."""
        runner = self.code.runner(*(x.shape for x in self.inputs))
        return runner if self._is_pure else functools.partial(self._run, runner)

    def stored(self) -> list[Any]:
        """What a run would now get for each cell that it reads."""
        for key in self._kept_keys:
            key.follow_seed()
        values = cells.read(self.read, self._gpu)
        for i, key in self._keys:
            if not key.is_kept:
                values[i] = cells.new_key()
        return values

    def _converted(self, array: Any, node: Node) -> Any:
        if self._gpu is None or gpu_of(array) is None or (array := self._gpu.put(array)).dtype != node.dtype:
            array = cast_within_kind(array, node.dtype, f"the input {node.attrs['name']!r}")
        return array.reshape(1) if node.shape == (1,) and not array.shape else array

    def _run(self, runner: Runner, arrays: Sequence[Any], stored: Mapping[Cell, Array] | None = None) -> list[Any]:
        if self._turn is None:
            return self._step(runner, arrays, stored)
        return self._turn.take(self._step, runner, arrays, stored)

    def _step(self, runner: Runner, arrays: Sequence[Any], stored: Mapping[Cell, Array] | None) -> list[Any]:
        values = self.stored() if self.read else []
        if stored:
            values = [stored.get(cell, value) for cell, value in zip(self.read, values, strict=True)]
        results = runner([*arrays, *values, *self._constants])
        if self._changed:
            new: list[Any] = results[self._fetched :]
            if self._gpu is not None:
                new = [OnGpu(self._gpu, array) for array in new]
            cells.commit(self._changed, [*new, *(key.following() for key in self._kept_keys)])
            del results[self._fetched :]
        return results
