"""Room for the histories of loops whose length only the run decides.

An engine plans all memory before it runs, so a tape's capacity is a symbolic size like any other. A run
that fills a tape stops, and starts again with twice the room, which later runs keep.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from staticad.engines import Engine, Executable, Runner
from staticad.ir import Array, Graph, sizes
from staticad.memory import require_memory
from staticad.transforms.control import TapeFull, is_tape
from staticad.transforms.sizing import symbols_in

_FIRST_CAPACITY = 64


def compile_with_tapes(graph: Graph, engine: Engine) -> Executable:
    tapes = set(filter(is_tape, symbols_in(graph.all_nodes())))
    return _Growing(graph, engine, tapes) if tapes else engine.compile(graph)


class _Growing:
    def __init__(self, graph: Graph, engine: Engine, tapes: set[str]) -> None:
        self._executable, self._first = engine.compile(graph), dict.fromkeys(tapes, _FIRST_CAPACITY)
        stacks = [type for node in graph.all_nodes() if node.attrs.get("tape") for type in node.types]
        self._bytes = sizes.total(sizes.product(shape) * dtype.itemsize for shape, dtype in stacks)

    def specialize(self, sizes: Mapping[str, int]) -> Runner:
        latest = self._sized({**sizes, **self._first})

        def run(arrays: Sequence[Array]) -> list[Array]:
            nonlocal latest
            lengths, runner = latest
            while True:
                try:
                    results = runner(arrays)
                except TapeFull as full:
                    lengths, runner = self._sized({**lengths, full.symbol: 2 * lengths[full.symbol]})
                else:
                    latest = lengths, runner
                    return results

        return run

    def _sized(self, lengths: Mapping[str, int]) -> tuple[Mapping[str, int], Runner]:
        hint = f"; it has passed {max(lengths[tape] for tape in self._first) // 2:,} steps. Does the loop end?"
        require_memory(sizes.evaluate(self._bytes, lengths), "the tape of a while_loop", hint)
        return lengths, self._executable.specialize(lengths)
