"""Tracing a function once for each signature."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from staticad import tree
from staticad.engines import Runner
from staticad.engines.guards import PLAIN_GUARDS, Guards, Read, is_dense_array
from staticad.frontend.inputs import data
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import Program, dynamic_mode_reads, program_guard, trace_for
from staticad.frontend.protocols import is_sparse
from staticad.frontend.sparse_matrix import Flavour, SparseMatrix, taken_apart
from staticad.frontend.states import Holder, State
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.tracing import Traced
from staticad.frontend.trees import Values
from staticad.frontend.values import Kind, Value
from staticad.func._arguments import checked_function, positions
from staticad.func._bindings import Bindings
from staticad.func._switches import JIT_IS_OFF
from staticad.ir import sizes
from staticad.ir.types import DTYPES
from staticad.prims.matrices.patterns import Pattern
from staticad.runtime.code import Constants
from staticad.runtime.skeleton import frozen
from staticad.runtime.staging import as_argument, as_array, compiled_for, example_of, gpu_among

_REMEMBERED = 1024
_ALWAYS_FITTING = frozenset([float, complex, bool, *(dtype.type for dtype in DTYPES)])  # Unlike Python's integers.
_VARIANTS = 4  # Traces of one signature, as for a model whose mode is switched back and forth.


class _Call:
    """A call's arguments, parted into the `leaves` to trace and the `static` rest, by position or by name."""

    def __init__(
        self, args: Sequence[Any], kwargs: dict[str, Any], numbers: Sequence[int] = (), names: Iterable[str] = ()
    ) -> None:
        chosen = {n % len(args) for n in numbers if -len(args) <= n < len(args)}
        self.static: dict[Any, Any] = {n: args[n] for n in sorted(chosen)} | {
            k: kwargs[k] for k in names if k in kwargs
        }
        if self.static:
            args = tuple(None if n in chosen else x for n, x in enumerate(args))
            kwargs = {k: x for k, x in kwargs.items() if k not in self.static}
        nodes: list[Any] = []
        self.leaves, self._structure = tree.flatten((args, kwargs), nodes.append)  # type: ignore[arg-type]
        # Structures are equal whatever the order of a dict's keys, but the function sees that order.
        types = set(map(type, nodes))
        dicts = {cls for cls in types if issubclass(cls, dict)}
        self._orders = [(*node, *map(type, node)) for node in nodes if type(node) in dicts and node]
        # Layers and states stay themselves, as their values are read at every call anyway.
        self.objects: dict[int, Any] = {}
        if any(issubclass(cls, (State, Holder)) for cls in types):
            self.objects = {i: x for i, x in enumerate(self.leaves) if isinstance(x, (State, Holder))}
            self.leaves = [x for i, x in enumerate(self.leaves) if i not in self.objects]
        # The values of a sparse matrix are traced, and the rest of it is static.
        self._sparse: dict[int, tuple[Pattern, Flavour]] = {}
        for i, x in enumerate(self.leaves) if any(hasattr(cls, "nnz") for cls in types) else ():
            if is_sparse(x):
                with at_user_line("jit"):
                    self.leaves[i], pattern, flavour = taken_apart(x)
                self._sparse[i] = pattern, flavour

    @property
    def form(self) -> Hashable:
        """All of the signature but the leaves."""
        if not (self.static or self.objects or self._sparse):
            return self._structure, *self._orders
        # A state's `==` builds an op, so it is compared through its cell.
        objects = [(i, x._cell if isinstance(x, State) else x) for i, x in self.objects.items()]
        return self._structure, *self._orders, *objects, *self._sparse.items(), *map(_static_key, self.static.items())

    @property
    def is_flat(self) -> bool:
        """Whether the positional arguments are just the leaves."""
        is_plain = not (self.static or self.objects or self._sparse)
        return is_plain and self._structure == _flat_structure(len(self.leaves))

    def signature(self, arrays: Sequence[Any], kinds: Sequence[Kind], weak: Sequence[bool]) -> tuple[Any, ...]:
        """`arrays` may be nodes."""
        return self.form, *kinds, *weak, *(fact for x in arrays for fact in (x.shape, x.dtype))

    def apply(self, function: Callable[..., Any], handles: Sequence[Any]) -> Any:
        leaves = list(handles)
        for i, (pattern, flavour) in self._sparse.items():
            leaves[i] = SparseMatrix.of(pattern, leaves[i], flavour)
        for i, x in self.objects.items():
            leaves.insert(i, x)
        args, kwargs = self._structure.unflatten(leaves)
        args = [self.static.get(n, x) for n, x in enumerate(args)]
        return function(*args, **kwargs, **{k: x for k, x in self.static.items() if isinstance(k, str)})


@functools.lru_cache(_REMEMBERED)
def _flat_structure(count: int) -> Any:
    return tree.flatten(((0,) * count, {}))[1]


def _static_key(item: tuple[Any, Any]) -> Hashable:
    name, value = item
    if isinstance(value, State):
        return name, value._cell
    if isinstance(value, Handle) or not _is_hashable(value):
        with at_user_line("jit"):
            if isinstance(value, Handle):
                raise TypeError(f"the static argument {name!r} is a traced value; leave it out of static_argnums")
            raise TypeError(f"the static argument {name!r} must be hashable, got {type(value).__name__}")
    return name, frozen(value)


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


def _never() -> bool:
    return False


@dataclasses.dataclass(slots=True)
class _Entry:
    """What is kept for one signature. One trace serves every device.

    While it `is_ready()`, `fill(run(leaves))` is all that a call on the host has to do.
    """

    traced: Traced
    bindings: Bindings
    constants: Constants
    runners: dict[int | None, tuple[Runner, Guards]] = dataclasses.field(default_factory=dict)
    is_ready: Callable[[], bool] = _never
    run: Runner = dataclasses.field(init=False)
    fill: Callable[[list[Any]], Any] = dataclasses.field(init=False)

    def compiled(self, gpu: int | None) -> tuple[Runner, Guards]:
        if gpu not in self.runners:
            made = compiled_for(self.traced, gpu, self.constants)
            self.runners[gpu] = made.unchecked(), made.guards
        return self.runners[gpu]

    def make_ready(self, kinds: Sequence[Kind], switches: Mapping[Read, Any], what: str) -> None:
        """It is so while the bindings stay, and the `switches` have these values."""
        runner, guards = self.compiled(None)
        numbers = [i for i, kind in enumerate(kinds) if kind is not Kind.ARRAY]

        def with_numbers(leaves: Sequence[Any]) -> list[Any]:
            arrays = list(leaves)
            for i in numbers:
                x = arrays[i]
                arrays[i] = np.asarray(x) if type(x) in _ALWAYS_FITTING else as_array(what, x)
            return runner(arrays)

        self.run, self.fill = with_numbers if numbers else runner, self.traced.result.filler()
        self.is_ready = self.bindings.watching(guards, switches) or _never


def _is_plain(leaf: Any) -> bool:
    """Whether `Guards.signature` tells all that tracing would see of it, and it can be passed on with little ado."""
    if type(leaf) is np.ndarray:
        return is_dense_array(leaf) and leaf.dtype in DTYPES
    return type(leaf) is int or type(leaf) in _ALWAYS_FITTING


def _static_parameters(function: Any, argnums: Any, argnames: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """An argument that is static by position is so by name too, and the other way round."""
    numbers, names = positions("static_argnums", argnums), (argnames,) if isinstance(argnames, str) else tuple(argnames)
    try:
        parameters = list(inspect.signature(function).parameters.values()) if numbers or names else []
    except (TypeError, ValueError):
        return numbers, names
    either = {n: p.name for n, p in enumerate(parameters) if p.kind is p.POSITIONAL_OR_KEYWORD}
    if parameters and all(p.kind is not p.VAR_POSITIONAL for p in parameters):
        for n in numbers:
            if not -len(parameters) <= n < len(parameters):
                raise ValueError(f"static_argnums has {n}, but the function takes {len(parameters)} arguments")
    return (
        (*numbers, *(n for n, name in either.items() if name in names)),
        (*names, *(name for n, name in either.items() if n in numbers)),
    )


def cached(
    function: Callable[..., Any],
    numbers: Sequence[int] = (),
    names: Sequence[str] = (),
    *,
    is_off: ContextVar[bool] | None = JIT_IS_OFF,
    is_fixed: bool = False,
    what: str = "jit",
) -> Callable[..., Any]:
    """`is_fixed` is for a function that is made anew for each use, and reads no name that could be bound again."""

    switches = dynamic_mode_reads()
    if is_off is not None:
        switches[functools.partial(is_off.get)] = False
    signature_of = PLAIN_GUARDS.signature  # Until there is an engine, which may have a quicker one.
    known: dict[Hashable, list[_Entry]] = {}  # Some of the slots again, by keys that are quicker to find.

    @functools.lru_cache(_REMEMBERED)
    def slot_for(*signature: Any) -> list[_Entry]:
        return []

    def current(slot: list[_Entry]) -> _Entry | None:
        for entry in slot:
            if entry.bindings.hold():
                return entry
        return None

    def traced_anew(slot: list[_Entry], trace: Trace, call: _Call, examples: Sequence[Value]) -> _Entry:
        bindings = Bindings(None if is_fixed else function, call.static, call.objects.values())
        outer, trace.watcher = trace.watcher, bindings
        try:
            traced = Traced.of(trace, lambda *xs: bindings.call(call.apply, function, xs), examples, what)
        finally:
            trace.watcher = outer
        # A name that has changed once may do so at every call, and that should not compile each time.
        entry = _Entry(traced, bindings, Constants.STEADY if slot or is_fixed else Constants.STRUCTURAL)
        # Unknown sizes are named after one Program's inputs.
        if traced.is_closed and not sizes.symbols(n for x in examples for n in x.node.shape):
            slot[:] = [entry, *slot][:_VARIANTS]
        return entry

    def remember(call: _Call, slot: list[_Entry], entry: _Entry, kinds: Sequence[Kind]) -> None:
        nonlocal signature_of
        entry.make_ready(kinds, switches, what)
        signature_of = entry.compiled(None)[1].signature
        if len(known) >= _REMEMBERED:
            known.clear()
        signature = signature_of(call.leaves)
        known[call.form, signature] = slot
        if call.is_flat:
            known[signature] = slot

    def general(call: _Call) -> Any:
        trace = trace_for(call.leaves)
        if trace is not None:
            with at_user_line(what):
                examples = Values.of(trace, call.leaves).leaves
            nodes = [x.node for x in examples]
            slot = slot_for(*call.signature(nodes, [x.kind for x in examples], [x.is_weak for x in examples]))
            entry = current(slot) or traced_anew(slot, trace, call, examples)
            if trace.watcher is not None:
                entry.bindings.pass_on(trace.watcher)
            return entry.traced.inline(trace, nodes)
        arrays, kinds = [as_argument(what, x) for x in call.leaves], list(map(Kind.of, call.leaves))
        slot = slot_for(*call.signature(arrays, kinds, [kind is Kind.NUMBER for kind in kinds]))
        entry = current(slot) or traced_anew(slot, Trace(), call, list(map(example_of, call.leaves, arrays)))
        gpu = gpu_among(arrays)
        runner, _ = entry.compiled(gpu)
        if all(map(_is_plain, call.leaves)):
            remember(call, slot, entry, kinds)
        return entry.traced.result.filled(runner(arrays))

    def compiled(*args: Any, **kwargs: Any) -> Any:
        if not kwargs:  # Plain arrays and numbers in plain positions are the common case, and need no tree.
            for entry in known.get(signature_of(args), ()):
                if entry.is_ready():
                    return entry.fill(entry.run(args))
        if is_off is not None and is_off.get():
            return function(*args, **kwargs)
        call = _Call(args, kwargs, numbers, names)
        for entry in known.get((call.form, signature_of(call.leaves)), ()):
            if entry.is_ready():
                return entry.fill(entry.run(call.leaves))
        return general(call)

    return compiled


def jit(
    f: Callable[..., Any] | None = None,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """`f`, traced once for each signature and compiled. Without `f`, a decorator.

    A signature is the structure, shapes and dtypes of the arguments, and the values of the static ones. `f` is
    traced again when a name that it reads is bound to something else. States are read and written at every call.
    """
    if f is None:
        return functools.partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    with at_user_line("jit"):
        numbers, names = _static_parameters(checked_function(f), static_argnums, static_argnames)
    return functools.wraps(f, updated=())(cached(f, numbers, names))


def make_program(f: Callable[..., Any], static_argnums: int | Iterable[int] = ()) -> Callable[..., Program]:
    """A function that gives the Program of `f` for example arguments, to print or to run.

    Its inputs, one for each leaf, are named `arg_0`, `arg_1`, ..., and its results `out_0`, `out_1`, ...
    """
    numbers = positions("static_argnums", static_argnums)

    def traced(*args: Any, **kwargs: Any) -> Program:
        program, call = Program(), _Call(args, kwargs, numbers)
        arrays: list[Any] = [x if isinstance(x, Handle) else as_array("make_program", x) for x in call.leaves]
        with program_guard(program):
            inputs = [data(f"arg_{i}", x.shape, x.dtype)._node for i, x in enumerate(arrays)]
        likes = [
            x._value if isinstance(x, Handle) else example_of(leaf, x)
            for leaf, x in zip(call.leaves, arrays, strict=True)
        ]
        examples = [like.holding(x) for like, x in zip(likes, inputs, strict=True)]
        made = Traced.of(Trace(), lambda *xs: call.apply(f, xs), examples, "make_program")
        with program_guard(program):
            outputs = [y for y in tree.leaves(made.inline(program, inputs)) if isinstance(y, Handle)]
        for i, y in enumerate(outputs):
            y._name = f"out_{i}"
            program.declare(y)
        return program

    return traced
