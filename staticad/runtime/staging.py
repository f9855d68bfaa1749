"""Running a traced function on plain arrays."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import tree
from staticad.engines import Accelerator, Engine, Runner, accelerator, get_engine, gpu_of, off_gpu
from staticad.frontend.arrays import is_masked
from staticad.frontend.cells import RandomKey, new_key
from staticad.frontend.handles import Handle
from staticad.frontend.program import Program, program_for
from staticad.frontend.states import State
from staticad.frontend.tracing import Traced, is_array, node_of, transforming, variable
from staticad.frontend.variable import at_user_line
from staticad.ir import Array, Graph, Literal, TensorType, as_dtype
from staticad.runtime.residency import cells_on, fetched
from staticad.runtime.results import with_matrices
from staticad.runtime.skeleton import Skeleton
from staticad.runtime.tapes import compile_with_tapes
from staticad.transforms.lower import lower

_REMEMBERED = 256
_LARGEST_SEED = 4096


class _Code(NamedTuple):
    fixed: dict[int, Literal]  # The values that are compiled in. The others are inputs.
    runner: Runner


_codes: OrderedDict[Any, _Code] = OrderedDict()
_lock = threading.Lock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _is_structural(array: Array) -> bool:
    """Numbers, indices, masks and seeds, which the compiler can do more with than with data."""
    if not array.ndim or array.dtype.kind != "f":
        return True
    return array.size <= _LARGEST_SEED and bool(((array == 0) | (array == 1)).all())


def _code_for(skeleton: Skeleton, engine: Engine, *, adapts: bool) -> _Code:
    """Data are inputs from the start. If it `adapts`, so is any other value once it has been seen to change."""
    fixed = {i: x for i, x in enumerate(skeleton.values) if _is_structural(x.array)}
    key = (engine, skeleton.key, adapts or tuple(fixed.values()))
    with _lock:
        code = _codes.pop(key, None)
    if code is not None:
        fixed = {i: x for i, x in code.fixed.items() if x == skeleton.values[i]}
    if code is None or len(fixed) < len(code.fixed):
        graph = skeleton.graph(set(range(len(skeleton.values))) - fixed.keys())
        lowered = Graph(graph.inputs, tuple(lower(graph.outputs, optimize=engine.optimizes)))
        code = _Code(fixed, compile_with_tapes(lowered, engine).specialize({}))
    with _lock:
        _codes[key] = code
        if len(_codes) > _REMEMBERED:
            _codes.popitem(last=False)
    return code


class Compiled:
    """A closed trace, called on dense arrays of its types. It reads and writes its states at every call.

    If one of the `examples` of its arguments is on a GPU, it runs there and leaves its results there.
    """

    def __init__(self, traced: Traced, examples: Sequence[Array], *, adapts: bool) -> None:
        gpu = next((gpu for gpu in map(gpu_of, examples) if gpu is not None), None)
        engine = get_engine(os.environ.get("STATICAD_ENGINE") or "native") if gpu is None else accelerator(gpu)
        skeleton = Skeleton([*traced.body.binders, *traced.cells], traced.body.outputs)
        code = _code_for(skeleton, engine, adapts=adapts)
        runner, self._constants = code.runner, skeleton.arrays(set(range(len(skeleton.values))) - code.fixed.keys())
        if isinstance(engine, Accelerator):
            self._constants = list(map(engine.put, self._constants))
            if gpu is None:
                runner = fetched(runner, engine, len(traced.body.outputs) - len(traced.written))
        self._runner = with_matrices(runner, traced.body.outputs)
        self._cells = [x if isinstance(x, RandomKey) else cells_on(engine, [x])[0] for x in traced.cells.values()]
        self._written, self._filled = cells_on(engine, traced.written), traced.layout.filled

    def stored(self) -> list[Array]:
        return [new_key() if isinstance(cell, RandomKey) else cell.array for cell in self._cells]

    def __call__(self, arrays: Sequence[Array], stored: Sequence[Array] | None = None) -> Any:
        if self._cells or self._constants:
            arrays = [*arrays, *(self.stored() if stored is None else stored), *self._constants]
        results = self._runner(arrays)
        for cell in reversed(self._written):
            cell.array = results.pop()
        return self._filled(results)


def as_array(what: str, leaf: Any) -> Array:
    """A leaf of a tree as a dense array. Python's floats are float64, and its integers int64."""
    array: Array = leaf
    if type(leaf) is not np.ndarray:
        array = np.asarray(leaf._cell.array if isinstance(leaf, State) else off_gpu(leaf) if is_array(leaf) else None)
    if array.dtype.char not in "?ilqfd" or not array.dtype.isnative or is_masked(leaf):
        with at_user_line(what):
            if array.dtype.kind == "O" or is_masked(leaf):
                hint = "; name it in static_argnums, or close over it" * (what == "jit")
                raise TypeError(f"expected an array or a number, got {type(leaf).__name__}{hint}")
            array = array.astype(as_dtype(array.dtype))
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def as_argument(what: str, leaf: Any) -> Array:
    """As `as_array`, except that an array on a GPU stays there."""
    if type(leaf) is np.ndarray or (gpu := gpu_of(leaf)) is None:
        return as_array(what, leaf)
    array: Array = accelerator(gpu).put(leaf)
    with at_user_line(what):
        as_dtype(array.dtype)
    return array


def trace(what: str, function: Callable[..., Any], arrays: Sequence[Array]) -> Traced:
    """`function(program, *variables)` in a Program of its own."""
    program = Program()
    program._is_scratch = True
    with transforming(program):
        types = [TensorType(x.shape, as_dtype(x.dtype)) for x in arrays]
        return Traced.of(program, lambda *xs: function(program, *xs), types, what)


def program_of(leaves: Sequence[Any]) -> Program | None:
    return program_for(x for x in leaves if isinstance(x, Handle))


def staged(what: str, function: Callable[..., Any], *trees: Any, beside: Any = None) -> Any:
    """`function(program, *trees)` with Variables for leaves: in the Program being built, or else compiled and run.

    `beside` are further arguments, which are passed on as they are but may show that there is a Program.
    """
    leaves, structure = tree.flatten(trees)

    def flat(program: Program, *xs: Any) -> Any:
        return function(program, *structure.unflatten(xs))

    program = program_of([*leaves, *tree.leaves(beside)])
    if program is None:
        arrays = [as_argument(what, leaf) for leaf in leaves]
        return Compiled(trace(what, flat, arrays), arrays, adapts=True)(arrays)
    with at_user_line(what):
        variables = [variable(program, node_of(program, leaf)) for leaf in leaves]
    with transforming(program):
        return flat(program, *variables)
