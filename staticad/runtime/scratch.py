"""A Trace for a call on plain arrays that is made of many ops, or whose results are asked for one by one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.engines import Engine
from staticad.frontend.cells import Cell, RandomKey, new_key
from staticad.frontend.trace import Trace
from staticad.ir import Array, Node, placeholder, toposort
from staticad.runtime.code import Constants
from staticad.runtime.compiled import Compiled
from staticad.runtime.staging import as_array, default_engine, example_of
from staticad.runtime.task import Task


class Scratch(Trace):
    def __init__(self) -> None:
        super().__init__()
        self._fed: dict[Node, Array] = {}
        self._stored: dict[Cell, Array] = {}

    def standing_for(self, what: str, plain: Any) -> Any:
        """A traced array for a copy of `plain`."""
        array = as_array(what, plain).copy()
        example = example_of(plain, array)
        node = placeholder(example.node.type, f"argument {len(self._fed)}")
        self._fed[node] = array
        return self.new_handle(example.holding(node))

    def finish(self) -> None:
        """Fix the states and the draws that all results will see, and then make the writes to states."""
        self._stored = {cell: new_key() if isinstance(cell, RandomKey) else cell.array for cell in self.cells.values()}
        if writes := self.frames[0].writes:
            self._run(list(writes.values()), list(writes), default_engine())

    def computed(self, nodes: Sequence[Node], engine: Engine | None = None) -> list[Any]:
        return self._run(nodes, [], engine or default_engine())

    def _run(self, outputs: Sequence[Node], written: Sequence[Cell], engine: Engine) -> list[Any]:
        stored = [x for x in toposort(outputs) if x in self.cells]
        task = Task(list(self._fed), stored, outputs, len(outputs) - len(written), ranks=self.ranks)
        compiled = Compiled(task, [self.cells[x] for x in stored], written, engine, Constants.STEADY)
        return compiled.run(list(self._fed.values()), self._stored)
