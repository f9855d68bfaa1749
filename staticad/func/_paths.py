"""The names that a piece of code reads, with the attributes and items that it goes on to read of them."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import Any, NamedTuple

_NO_KEY = object()


class Path(NamedTuple):
    """Such as `rate`, `self.training` or `options["rate"]`."""

    is_global: bool
    name: str
    steps: list[tuple[bool, Any]]  # Whether it is an attribute or else an item, and its name or key.


@functools.lru_cache(1024)
def paths_in(code: CodeType) -> tuple[list[Path], set[str]]:
    """Those of its nested functions too; and the outer names that it assigns to."""
    paths: list[Path] = []
    steps, key, stored = None, _NO_KEY, set()
    for instruction in dis.get_instructions(code):
        op, argument = instruction.opname, instruction.argval
        if op == "STORE_GLOBAL" or (op == "STORE_DEREF" and argument in code.co_freevars):
            stored.add(argument)
        if op in ("LOAD_GLOBAL", "LOAD_DEREF") or "LOAD_FAST" in op:
            names = argument if isinstance(argument, tuple) else (argument,)
            paths += [Path(op == "LOAD_GLOBAL", name, []) for name in names]
            steps, key = paths[-1].steps, _NO_KEY
        elif steps is None or op == "EXTENDED_ARG":
            continue
        elif key is _NO_KEY and op in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append((True, argument))
        elif key is _NO_KEY and op in ("LOAD_CONST", "LOAD_SMALL_INT"):
            key = argument
            if steps[-1:] == [(True, "get")]:
                steps[-1], steps = (False, key), None
        elif key is not _NO_KEY and (op == "BINARY_SUBSCR" or instruction.argrepr == "[]"):
            steps.append((False, key))
            key = _NO_KEY
        else:
            steps = None
    for inner_paths, inner_stored in (paths_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)):
        paths += inner_paths
        stored |= inner_stored - set(code.co_cellvars)
    return paths, stored
