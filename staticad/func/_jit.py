"""Tracing a function once for each signature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from staticad import tree
from staticad.frontend.handles import Handle
from staticad.frontend.inputs import data
from staticad.frontend.program import Program, in_dynamic_mode
from staticad.frontend.sparse import SparseMatrix, handle_for
from staticad.frontend.states import State
from staticad.frontend.tracing import Layout, Traced, node_of, transforming
from staticad.frontend.variable import Variable, at_user_line
from staticad.func._arguments import checked_function, positions
from staticad.func._switches import JIT_IS_OFF
from staticad.ir import sizes
from staticad.nn import Layer
from staticad.runtime.staging import Compiled, as_argument, as_array, program_of, trace

_REMEMBERED = 1024


def _is_python_float(leaf: Any) -> bool:
    return type(leaf) is float or (type(leaf) is Variable and leaf._node in leaf._program._numbers)


class _Call:
    """A call's arguments, parted into the `leaves` to trace and the `static` rest."""

    def __init__(
        self, args: Sequence[Any], kwargs: dict[str, Any], numbers: Sequence[int] = (), names: Iterable[str] = ()
    ) -> None:
        chosen = {n % len(args) for n in numbers if -len(args) <= n < len(args)}
        self._given: dict[Any, Any] = {n: args[n] for n in sorted(chosen)} | {
            k: kwargs[k] for k in names if k in kwargs
        }
        if self._given:
            args = tuple(None if n in chosen else x for n, x in enumerate(args))
            kwargs = {k: x for k, x in kwargs.items() if k not in self._given}
        self.leaves, self._structure = tree.flatten((args, kwargs))
        # Layers and states stay themselves, as their values are read at every call anyway.
        self._objects = {i: x for i, x in enumerate(self.leaves) if isinstance(x, State | Layer)}
        if self._objects:
            self.leaves = [x for i, x in enumerate(self.leaves) if i not in self._objects]

    def static(self) -> Any:
        numbers = tuple(map(_is_python_float, self.leaves))
        if not self._given and not self._objects:
            return self._structure, numbers
        with at_user_line("jit"):
            for name, value in self._given.items():
                if isinstance(value, Handle) and not isinstance(value, State):
                    raise TypeError(f"the static argument {name!r} is a traced value; leave it out of static_argnums")
                try:
                    hash(value)
                except TypeError:
                    raise TypeError(
                        f"the static argument {name!r} must be hashable, got {type(value).__name__}"
                    ) from None
        # A state's `==` builds an op, so it is compared through its cell.
        items = (*self._given.items(), *self._objects.items())
        return self._structure, numbers, *((k, type(x), x._cell if isinstance(x, State) else x) for k, x in items)

    def apply(self, function: Callable[..., Any], variables: Sequence[Any]) -> Any:
        leaves = list(variables)
        for given, x in zip(self.leaves, variables, strict=True):
            if _is_python_float(given):
                x._program._numbers.add(x._node)
        for i, x in self._objects.items():
            leaves.insert(i, x)
        args, kwargs = self._structure.unflatten(leaves)
        args = [self._given.get(n, x) for n, x in enumerate(args)]
        return function(*args, **kwargs, **{k: x for k, x in self._given.items() if isinstance(k, str)})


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
    adapts: bool = False,
    what: str = "jit",
) -> Callable[..., Any]:
    traces: dict[Hashable, Traced] = {}
    codes: dict[Hashable, Compiled] = {}

    def remember(table: dict[Hashable, Any], key: Hashable, value: Any) -> None:
        if len(table) >= _REMEMBERED:
            table.clear()
        table[key] = value

    def inlined(program: Program, call: _Call) -> Any:
        with at_user_line(what):
            nodes = [node_of(program, x) for x in call.leaves]
        key = (call.static(), *(x.type for x in nodes))
        traced = traces.get(key)
        if traced is None:
            with transforming(program):
                traced = Traced.of(program, lambda *xs: call.apply(function, xs), [x.type for x in nodes], what)
            # Unknown sizes are named after one Program's inputs.
            if traced.is_closed and not sizes.symbols(n for x in nodes for n in x.shape):
                remember(traces, key, traced)
        return traced.inline(program, nodes)

    def general(args: tuple[Any, ...], kwargs: dict[str, Any], shortcut: Hashable = None) -> Any:
        call = _Call(args, kwargs, numbers, names)
        program = program_of(call.leaves)
        if program is not None:
            return inlined(program, call)
        arrays = [as_argument(what, x) for x in call.leaves]
        placed = (call.static(), *[(x.shape, x.dtype, type(x) is np.ndarray or x.__dlpack_device__()) for x in arrays])
        code = codes.get(placed)
        if code is None:
            key = (placed[0], *[(x.shape, x.dtype) for x in arrays])  # One trace serves every device.
            if key not in traces:
                remember(traces, key, trace(what, lambda _, *xs: call.apply(function, xs), arrays))
            remember(codes, placed, code := Compiled(traces[key], arrays, adapts=adapts))
        if shortcut is not None and all(x is y for x, y in zip(arrays, args, strict=True)):
            remember(codes, shortcut, code)
        return code(arrays)

    def compiled(*args: Any, **kwargs: Any) -> Any:
        if is_off is not None and is_off.get():
            return function(*args, **kwargs)
        if kwargs or numbers or not in_dynamic_mode():
            return general(args, kwargs)
        facts: list[Any] = []  # Plain arrays in plain positions are the common case, and need no tree.
        for x in args:
            if type(x) is not np.ndarray:
                return general(args, kwargs)
            facts += x.shape, x.dtype, x.flags.num
        code = codes.get(shortcut := tuple(facts))
        return general(args, kwargs, shortcut) if code is None else code(args)

    return compiled


def jit(
    f: Callable[..., Any] | None = None,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """`f`, traced once for each signature and compiled. Without `f`, a decorator.

    A signature is the structure, shapes and dtypes of the arguments, and the values of the static ones. What
    `f` closes over is fixed by the trace, except for states, which are read and written at every call.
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
        examples: list[Any] = [x if isinstance(x, Handle) else as_array("make_program", x) for x in call.leaves]
        with transforming(program):
            inputs = [data(f"arg_{i}", x.shape, x.dtype) for i, x in enumerate(examples)]
            outputs, _ = Layout.split(call.apply(f, inputs))
            with at_user_line("make_program"):
                for i, y in enumerate(outputs):
                    node = y._node if isinstance(y, SparseMatrix) else node_of(program, y)
                    handle_for(program, node)._name = f"out_{i}"
        return program

    return traced
