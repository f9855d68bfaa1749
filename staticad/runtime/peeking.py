"""The values of a function while it is traced for one call, so that Python's own `if` and `while` can use them.

Nothing is computed until Python asks. The trace then holds the path that was taken, and serves that call alone.
"""

from __future__ import annotations

from collections.abc import Sequence

from staticad.engines import Engine, get_engine, off_gpu
from staticad.frontend import cells
from staticad.frontend.cells import Cell, RandomKey
from staticad.frontend.trace import Trace
from staticad.ir import INPUT, Array, Builder, Node, building, depending_on, derive_from, placeholder, toposort
from staticad.ops import auxiliary
from staticad.runtime.code import Constants
from staticad.runtime.compiled import Compiled
from staticad.runtime.task import Task
from staticad.transforms.blocks import Block
from staticad.transforms.requests import Request


class Peeker:
    """It keeps what it computes, so each test of a loop costs one step. The run must use the keys it has `drawn`."""

    def __init__(self, trace: Trace, engine: Engine) -> None:
        self._trace, self._engine = trace, engine
        self.known, self._stand_ins = trace.peeked.values, trace.peeked.stand_ins
        self.drawn: dict[Cell, Array] = {}

    def __call__(self, wanted: Node) -> Array | None:
        if wanted not in self.known:
            nodes, between = self._needed(wanted)
            if not all(x not in between and self._is_found(x) for x in nodes if x in self._stand_ins):
                return None
            self._compute(wanted, nodes, between)
        value: Array = off_gpu(self.known[wanted])
        return value

    def _is_found(self, stand_in: Node) -> bool:
        other = self._stand_ins[stand_in]
        if other is not None and (value := self(other)) is not None:
            self.known[stand_in] = value
        return stand_in in self.known

    def _needed(self, wanted: Node) -> tuple[list[Node], set[Node]]:
        """The nodes back to known ones; and those that are to be built again, as a derivative goes through them."""
        between: set[Node] = set()

        def operands(x: Node) -> Sequence[Node]:
            return () if (x in self.known or x in self._stand_ins) and x not in between else x.inputs

        while True:
            nodes = toposort([wanted], operands)
            count = len(between)
            for node in nodes:
                if isinstance(node.op, Request):
                    between.update(depending_on([node.inputs[i] for i in node.op.named(node)], node.inputs))
            if len(between) == count:
                return nodes, between

    def _compute(self, wanted: Node, nodes: Sequence[Node], between: set[Node]) -> None:
        new, given = dict[Node, Node](), dict[Node, Array]()
        with building(Builder()):
            for node in nodes:
                if node in self._trace.cells and node not in self.known:
                    self.known[node] = self._stored(self._trace.cells[node])
                if node in self.known and node not in between:
                    new[node] = placeholder(node.type, str(len(given)))
                    given[new[node]] = off_gpu(self.known[node])
                elif node.op is not INPUT:
                    derive_from(node)
                    new[node] = node.with_inputs([new.get(x, x) for x in node.inputs])
        held = (x for x in nodes if self._trace.has_handle(x) and x.op is not auxiliary.as_sparse)
        kept = [x for x in dict.fromkeys([*held, wanted]) if x not in self.known]
        if not kept:
            return
        # Most tests need a few ops, which are not worth compiling.
        engine = self._engine if any(isinstance(x.op, Block) for x in nodes) else get_engine("numpy")
        task = Task(list(given), [], [new[x] for x in kept], len(kept))
        values = Compiled(task, [], [], engine, Constants.STEADY).unchecked()(list(given.values()))
        self.known.update(zip(kept, values, strict=True))

    def _stored(self, cell: Cell) -> Array:
        return self.drawn.setdefault(cell, cells.new_key()) if isinstance(cell, RandomKey) else cell.array
