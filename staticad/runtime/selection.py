"""The Program, the inputs and the fetches that a caller names."""

from __future__ import annotations

from typing import Any

from staticad.frontend.handles import Handle
from staticad.frontend.program import Program, default_main_program
from staticad.ir import Node


def checked_program(program: Program | None) -> Program:
    if isinstance(program, Program):
        return program
    if program is not None:
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    return default_main_program()


def nodes_of(program: Program, items: Any) -> list[Node]:
    """A bare item counts as a list of one, and one level of nested lists is flattened."""
    nodes = []
    for item in items if isinstance(items, (list, tuple)) else () if items is None else (items,):
        if isinstance(item, Handle):  # The common case, on the path of every run.
            nodes.append(program._adopt(item))
            continue
        for part in item if isinstance(item, (list, tuple)) else (item,):
            handle = program.global_block().var(part) if isinstance(part, str) else part
            if not isinstance(handle, Handle):
                hint = "; index it, as in J[:]" if type(part).__name__ in ("Jacobian", "Hessian") else ""
                raise TypeError(f"expected a Variable or its name, got {type(part).__name__}{hint}")
            nodes.append(program._adopt(handle))
    return nodes


def input_names(program: Program, items: Any) -> list[str]:
    names: list[str] = []
    for node in nodes_of(program, items):
        name = program._variables[node].name
        if program._inputs.get(name) is not node or name in names:
            raise ValueError(f"inputs must be distinct Variables made by data(), but {name!r} is not")
        names.append(name)
    return names
