"""Running compiled code: the inputs are checked, the states read, and all that changed is committed at once."""

from __future__ import annotations

import enum
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from staticad.engines import Accelerator, Engine, Runner, gpu_of
from staticad.engines.guards import guards_of, is_dense_array
from staticad.frontend import cells
from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.cells import Cell, OnGpu, RandomKey
from staticad.frontend.turns import Turn
from staticad.ir import Array, Node
from staticad.runtime.code import Constants, code_for
from staticad.runtime.task import Task

_REMEMBERED_SIGNATURES = 256


class _Absent(enum.Enum):
    ABSENT = enum.auto()


ABSENT = _Absent.ABSENT  # In place of an input that is not fed.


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
        self._constants = tuple(lifted if self._gpu is None else map(self._gpu.put, lifted))
        self._keys = [(i, cell) for i, cell in enumerate(read) if isinstance(cell, RandomKey)]
        self._kept_keys = [key for _, key in self._keys if key.is_kept]
        self._fetched, self._changed = task.fetched, [*written, *self._kept_keys]
        self._turn = Turn.joined(cell.turn for cell in self._changed) if self._changed else None
        self.guards = guards_of(engine)
        self._signature = self.guards.signature
        self._known: dict[Hashable, Runner] = {}  # By the signatures of inputs that needed no conversion.

    def run(self, given: Sequence[Any], stored: Mapping[Cell, Array] | None = None) -> list[Any]:
        """`given` has an array for each input, or `ABSENT`. `stored` has arrays to use for some of the cells."""
        signature = self._signature(given)
        runner = self._known.get(signature)
        if runner is not None and not stored:
            return runner(given)
        arrays, shapes, is_ready = [], [], not stored
        for array, node in zip(given, self.inputs):  # noqa: B905
            if array is not ABSENT and not (is_dense_array(array) and array.dtype == node.dtype):
                array, is_ready = self._converted(array, node), False
            arrays.append(array)
            shapes.append(None if array is ABSENT else array.shape)
        runner = self._completed(self.code.runner(*shapes), stored)
        if is_ready:
            if len(self._known) >= _REMEMBERED_SIGNATURES:
                self._known.clear()
            self._known[signature] = runner
        return runner(arrays)

    def unchecked(self, stored: Mapping[Cell, Array] | None = None) -> Runner:
        """`run` for dense arrays of just the types of the inputs."""
        return self._completed(self.code.runner(*(x.shape for x in self.inputs)), stored)

    def _completed(self, runner: Runner, stored: Mapping[Cell, Array] | None = None) -> Runner:
        """A function of the fed inputs alone."""
        if self._turn is not None:
            return functools.partial(self._turn.take, self._step, runner, stored)
        if self.read:
            return functools.partial(self._step, runner, stored)
        constants = self._constants
        return (lambda arrays: runner((*arrays, *constants))) if constants else runner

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

    def _step(self, runner: Runner, stored: Mapping[Cell, Array] | None, arrays: Sequence[Any]) -> list[Any]:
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
