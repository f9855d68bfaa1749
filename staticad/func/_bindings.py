"""What a function reads from outside itself, so that `jit` notices when any of it is bound to something else.

The bytecode shows each path that starts at a global, a closed-over name or a known argument, such as `rate`,
`self.training` or `options["rate"]`. Each step of a path is watched, and the functions at the ends are followed.
"""

from __future__ import annotations

import dis
import functools
import inspect
import operator
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from staticad.frontend.cells import Cell
from staticad.frontend.settings import SETTINGS
from staticad.frontend.trace import Handle
from staticad.nn import Layer

_LONGEST_WATCHED = 256  # Items of a list or a dict that is read as a whole. Each adds to the time of a call.
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MISSING = object()
_UNBOUND = (AttributeError, LookupError, TypeError, ValueError)


class _Path(NamedTuple):
    is_global: bool
    name: str
    steps: list[tuple[bool, Any]]  # Whether it is an attribute or else an item, and its name or key.


@functools.lru_cache(1024)
def _paths(code: types.CodeType) -> list[_Path]:
    paths: list[_Path] = []
    steps, key = None, _MISSING
    for instruction in dis.get_instructions(code):
        op, argument = instruction.opname, instruction.argval
        if op == "EXTENDED_ARG":
            continue
        if op in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in op:
            names = argument if isinstance(argument, tuple) else (argument,)
            paths += [_Path(op == "LOAD_GLOBAL", name, []) for name in names]
            steps, key = paths[-1].steps, _MISSING
        elif steps is not None and key is _MISSING and op in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append((True, argument))
        elif steps is not None and key is _MISSING and op in ("LOAD_CONST", "LOAD_SMALL_INT"):
            key = argument
        elif steps is not None and key is not _MISSING and (op == "BINARY_SUBSCR" or instruction.argrepr == "[]"):
            steps.append((False, key))
            key = _MISSING
        else:
            steps = None
    nested = (path for inner in code.co_consts if isinstance(inner, types.CodeType) for path in _paths(inner))
    return [*paths, *nested]


def _package(thing: Any) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


class Bindings:
    """Found before the function is traced, and settled afterwards."""

    def __init__(self, function: Any, static: Mapping[Any, Any], objects: Iterable[Any]) -> None:
        """`static` has arguments of the function, by position or by name. `objects` are others that it may call."""
        self._watched: dict[Any, tuple[Callable[[], Any], Any]] = {}
        self._seen: dict[Any, Any] = {}
        self._own = _package(function)
        self._pending: list[tuple[Any, Mapping[Any, Any]]] = [(function, static), *((x, {}) for x in objects)]
        self._watch(getattr, SETTINGS, "default_dtype")
        while self._pending:
            self._follow(*self._pending.pop())

    def settle(self, peeked: Mapping[Cell, Any]) -> None:
        """What changed while the function was traced is its own doing, as a count of its calls would be."""
        watched = [(read, value) for read, value in self._watched.values() if _read(read) is value]
        watched += [(functools.partial(getattr, cell, "held"), held) for cell, held in peeked.items()]
        self._reads, self._values = zip(*watched, strict=True)
        del self._watched, self._seen

    def hold(self) -> bool:
        try:
            return all(map(operator.is_, map(operator.call, self._reads), self._values))
        except _UNBOUND:
            return False

    def _watch(self, get: Callable[..., Any], holder: Any, *key: Any) -> Any:
        read = functools.partial(get, holder, *key)
        value = _read(read)
        if value is not _MISSING and not isinstance(value, types.ModuleType):
            self._watched[get, id(holder), *key] = read, value
        return value

    def _follow(self, thing: Any, known: Mapping[Any, Any]) -> None:
        identity = (id(thing), *((name, id(value)) for name, value in known.items()))
        if identity in self._seen or isinstance(thing, Handle | type):
            return
        self._seen[identity] = thing, known  # Held, so that no other object gets the same id.
        if isinstance(thing, types.FunctionType):
            self._scan(thing, known)
        elif isinstance(thing, types.MethodType):
            self._pending.append((thing.__func__, _after([thing.__self__], known)))
        elif isinstance(thing, functools.partial):
            self._pending.append((thing.func, {**thing.keywords, **_after(thing.args, known)}))
        elif isinstance(thing, list | tuple | dict):
            self._pending += [(item, {}) for item in self._items(thing)]
        elif isinstance(call := inspect.getattr_static(type(thing), "__call__", None), types.FunctionType):
            self._pending.append((call, _after([thing], known)))
        if isinstance(thing, Layer):
            self._pending += [(layer, {}) for layer in thing.sublayers()]
        if callable(thing) and (wrapped := inspect.getattr_static(thing, "__wrapped__", None)):
            self._pending.append((wrapped, known))

    def _items(self, container: Any) -> Iterator[Any]:
        if len(container) > _LONGEST_WATCHED:
            return iter(())
        if isinstance(container, tuple):
            return iter(container)
        kind: Any = dict if isinstance(container, dict) else list
        self._watch(len, container)
        keys = list(container) if kind is dict else range(len(container))
        return (self._watch(kind.__getitem__, container, key) for key in keys)

    def _is_foreign(self, file: str | None, package: str) -> bool:
        return package not in ("staticad", self._own) and (file is None or file.startswith(_INSTALLED))

    def _scan(self, function: types.FunctionType, known: Mapping[Any, Any]) -> None:
        """Of staticad's own functions, only what they were given can change."""
        code, package = function.__code__, function.__globals__.get("__name__", "").partition(".")[0]
        if self._is_foreign(code.co_filename, package):
            return
        parameters = code.co_varnames[: code.co_argcount]
        given = dict(zip(reversed(parameters), reversed(function.__defaults__ or ()), strict=False))
        given |= {parameters[n] if n in range(len(parameters)) else n: value for n, value in known.items()}
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for is_global, name, steps in _paths(code):
            if is_global:
                value = _MISSING if package == "staticad" else self._watch(operator.getitem, function.__globals__, name)
            elif name not in cells:
                value = given.get(name, _MISSING)
            elif package == "staticad":
                value = _read(functools.partial(getattr, cells[name], "cell_contents"))
            else:
                value = self._watch(getattr, cells[name], "cell_contents")
            for is_attribute, key in steps:
                inner = self._attribute(value, key) if is_attribute else self._item(value, key)
                if inner is _MISSING:  # A method such as `values`, whose object is then read as a whole.
                    break
                value = inner
            self._pending.append((value, {}))

    def _item(self, holder: Any, key: Any) -> Any:
        is_plain = type(holder) in (list, tuple) or (isinstance(holder, dict) and key in holder)
        return self._watch(operator.getitem, holder, key) if is_plain and not isinstance(key, slice) else _MISSING

    def _attribute(self, holder: Any, name: str) -> Any:
        """No code of the holder's is run to find it. A method or a property is followed, and gives None."""
        if isinstance(holder, types.ModuleType):
            package = holder.__name__.partition(".")[0]
            is_users = package != "staticad" and not self._is_foreign(vars(holder).get("__file__"), package)
            return self._watch(operator.getitem, vars(holder), name) if is_users else _MISSING
        if isinstance(holder, Handle) or holder is _MISSING:
            return _MISSING
        found = inspect.getattr_static(holder, name, _MISSING)
        if name in getattr(holder, "__dict__", ()) and not isinstance(holder, type):
            return self._watch(operator.getitem, vars(holder), name)
        if isinstance(found, property | types.FunctionType):
            self._pending.append((getattr(found, "fget", found), {} if isinstance(holder, type) else {0: holder}))
            return None
        if isinstance(found, staticmethod | classmethod):
            return getattr(holder, name)
        is_computed = hasattr(type(found), "__get__") and not isinstance(found, types.MemberDescriptorType)
        return _MISSING if found is _MISSING or is_computed else self._watch(getattr, holder, name)


def _after(first: Iterable[Any], known: Mapping[Any, Any]) -> dict[Any, Any]:
    """The known arguments of a call that has these `first` ones put before the others."""
    given = dict(enumerate(first))
    return given | {n + len(given) if isinstance(n, int) else n: value for n, value in known.items()}


def _read(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except _UNBOUND:
        return _MISSING
