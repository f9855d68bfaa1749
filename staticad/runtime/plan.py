"""Everything that is done once for a Program and a list of fetches, and the little left for each run."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from staticad.engines import Accelerator, Engine, Runner, gpu_of
from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.cells import RandomKey
from staticad.frontend.program import Program
from staticad.frontend.sparse import require_room_for_dense
from staticad.ir import INPUT, Array, Graph, Node, TensorType, sizes, toposort
from staticad.runtime.blame import checking
from staticad.runtime.feeds import SizeBinder, missing
from staticad.runtime.residency import cells_on, fetching
from staticad.runtime.results import with_matrices
from staticad.runtime.tapes import compile_with_tapes
from staticad.transforms import requests
from staticad.transforms.control import is_tape
from staticad.transforms.lower import lower
from staticad.transforms.sizing import rename_sizes, requirements, symbols_in

_DENSE_AND_ALIGNED = 0x101  # NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_ALIGNED
_REMEMBERED_SHAPES = 256
_ABSENT: Any = object()  # In place of an input that is not fed.
_ALWAYS_ABSENT = itertools.repeat(_ABSENT)


class Plan:
    def __init__(
        self,
        program: Program,
        fetches: Sequence[Node],
        engine: Engine,
        *,
        check_nan: bool = False,
        return_numpy: bool = True,
    ) -> None:
        self._gpu = engine if isinstance(engine, Accelerator) else None
        source = toposort(_targets(program, fetches))
        self._binder = SizeBinder(dict(program._inputs), requirements(source))
        graph = _lowered(program, fetches, engine, {})
        # As they were declared, which is how most callers of `as_function` list them.
        fed = sorted((x for x in graph.inputs if x not in program._cells), key=lambda x: x.serial)
        stored = [x for x in graph.inputs if x in program._cells]

        self._needed = {x.attrs["name"]: x for x in fed}
        # These can be left out. If they are fed they are checked, and may supply a size.
        mentioned = {x.attrs["name"] for x in source if x.op is INPUT and program._inputs.get(x.attrs["name"]) is x}
        optional = (mentioned | self._binder.owners(symbols_in(source))) - self._needed.keys()
        inputs = self._needed | {name: program._inputs[name] for name in sorted(optional)}
        self._input_names, self._inputs = list(inputs), list(inputs.values())
        self._has_optional = bool(optional)
        self._read = cells_on(engine, (program._cells[x] for x in stored))
        self._keys = [cell for x in stored if isinstance(cell := program._cells[x], RandomKey)]
        self._written = cells_on(engine, (program._cells[x] for x in program._updates))

        graph = _with_aliases_merged(Graph((*fed, *stored), graph.outputs), self._binder)
        self._symbols = {symbol for symbol in symbols_in(graph.all_nodes()) if not is_tape(symbol)}
        self._fetches, self._jacobians = fetches, [node for node in source if node.op is requests.jacobian]
        self._executable = fetching(compile_with_tapes(graph, engine), engine, len(fetches) * return_numpy)
        self._checked_graph = graph if check_nan else None
        self._names = [
            *(repr(program._variables[node].name) for node in fetches),
            *(f"the new value of {program._cells[x].name!r}" for x in program._updates),
        ]
        self._runner = functools.lru_cache(_REMEMBERED_SHAPES)(self._specialize)

    def _specialize(self, *shapes: tuple[int, ...] | None) -> Runner:
        fed = {name: shape for name, shape in zip(self._input_names, shapes, strict=True) if shape is not None}
        lengths = self._binder.bind(fed, self._symbols)
        for node in self._jacobians:
            require_room_for_dense(
                TensorType(tuple(sizes.substitute(n, lengths) for n in node.type.shape), node.type.dtype)
            )
        runner = self._executable.specialize(lengths)
        if self._checked_graph is not None:
            runner = checking(runner, self._checked_graph, lengths, self._names)
        return with_matrices(runner, self._fetches)

    def run(self, feed: Mapping[str, Any]) -> list[Array]:
        return self._run(map(feed.get, self._input_names, _ALWAYS_ABSENT))

    def as_function(self, names: Sequence[str]) -> Callable[..., tuple[Array, ...]]:
        """`run`, with an argument for each of the input `names`."""
        for name, node in self._needed.items():
            if name not in names:
                raise missing(name, node)
        count, in_order = len(names), list(names) == self._input_names
        places = [names.index(name) if name in names else count for name in self._input_names]

        def compiled(*arrays: Any) -> tuple[Array, ...]:
            if len(arrays) != count:
                raise TypeError(f"expected {count} arrays, for {', '.join(names)}; got {len(arrays)}")
            return tuple(self._run(arrays if in_order else map((*arrays, _ABSENT).__getitem__, places)))

        return compiled

    def _run(self, given: Iterable[Any]) -> list[Array]:
        arrays, shapes = [], []
        for array, node in zip(given, self._inputs):  # noqa: B905
            if type(array) is not np.ndarray or array.dtype is not node.dtype or ~array.flags.num & _DENSE_AND_ALIGNED:
                array = self._converted(array, node)
            arrays.append(array)
            shapes.append(None if array is None else array.shape)
        if self._read or self._has_optional:
            arrays[len(self._needed) :] = [cell.array for cell in self._read]
        results = self._runner(*shapes)(arrays)
        for key in self._keys:
            key.advance()
        if self._written:
            for cell, value in zip(self._written, results[-len(self._written) :], strict=True):
                cell.array = value
            del results[-len(self._written) :]
        return results

    def _converted(self, array: Array, node: Node) -> Array | None:
        name = node.attrs["name"]
        if array is _ABSENT:
            if name in self._needed:
                raise missing(name, node)
            return None
        if self._gpu is None or gpu_of(array) is None or (array := self._gpu.put(array)).dtype != node.dtype:
            array = cast_within_kind(array, node.dtype, f"the input {name!r}")
        return array.reshape(1) if node.shape == (1,) and not array.shape else array


def _targets(program: Program, fetches: Sequence[Node]) -> list[Node]:
    return [*(program._updates.get(node, node) for node in fetches), *program._updates.values()]


def _lowered(program: Program, fetches: Sequence[Node], engine: Engine, notes: dict[Node, str]) -> Graph:
    """A Variable built since `orig2prim` has no derived node, so then the source graph is lowered afresh."""
    derived, targets = program._derived, _targets(program, fetches)
    if derived and all(node in derived for node in targets):
        notes.update(program._notes)
        targets = [derived[node] for node in targets]
    return Graph.of(lower(targets, optimize=engine.optimizes, prim=bool(derived), notes=notes))


def _with_aliases_merged(graph: Graph, binder: SizeBinder) -> Graph:
    return rename_sizes(graph, binder.aliases) if binder.aliases else graph


def lowered_graph(program: Program, fetches: Sequence[Node], engine: Engine, notes: dict[Node, str]) -> Graph:
    """The graph that a plan would compile. `notes` is told how each derivative was expanded."""
    binder = SizeBinder(program._inputs, requirements(toposort(_targets(program, fetches))))
    return _with_aliases_merged(_lowered(program, fetches, engine, notes), binder)
