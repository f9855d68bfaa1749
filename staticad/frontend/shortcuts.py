"""Recording a call again without working it out. A Python loop makes the same few calls thousands of times."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from types import EllipsisType, NoneType
from typing import Any

from staticad.frontend.lines import user_line
from staticad.frontend.settings import SETTINGS
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.values import Value
from staticad.ir import Node, Op

_MOST_REMEMBERED, _MOST_ITEMS = 4096, 64
_LITERAL = frozenset([int, bool, str, NoneType, EllipsisType])


class _Unusual(Exception):
    """How a call with this argument is recorded may depend on more than its type."""


_outcomes: dict[Hashable, Value] = {}  # Without their operands, so that they keep no graph alive.


class Shortcut:
    """For calls whose arrays are all traced floats that are not weak, and whose other arguments are literals."""

    __slots__ = ("_key", "_op", "_operands", "_trace")

    def __init__(self, trace: Trace, op: Op, args: Sequence[Any], dialect: Hashable) -> None:
        self._trace, self._op = trace, op
        self._operands: list[Node] = []
        try:
            self._key: Hashable = (op, dialect, trace.kind, SETTINGS.default_dtype, *map(self._form, args))
        except (_Unusual, TypeError, ValueError):  # The long way meets an error again, and names the user's line.
            self._key = None

    def _form(self, x: Any) -> Any:
        cls = type(x)
        if isinstance(x, Handle):
            if x._frame not in self._trace.frames or x._cell is not None:
                raise _Unusual
            node, kind, exact = x._operand()
            if exact is not None or node.dtype.kind != "f":
                raise _Unusual
            self._operands.append(node)
            return kind, node.types
        if cls in _LITERAL:
            return cls, x
        if cls is float:
            return x.hex()  # Python takes 0.0 and -0.0 to be equal.
        if cls is slice:
            return cls, self._form(x.start), self._form(x.stop), self._form(x.step)
        if cls in (list, tuple) and len(x) <= _MOST_ITEMS:
            return cls, *map(self._form, x)
        raise _Unusual

    def taken(self, what: str) -> Any:
        """A handle on the call's result if one like it has been seen, and else None."""
        outcome = _outcomes.get(self._key)
        if outcome is None:
            return None
        if self._trace.watcher is not None:
            self._trace.watcher.note_callers()
        node = Node(self._op, tuple(self._operands), outcome.node.attrs, user_line(what), outcome.node.types)
        return self._trace.new_handle(Value(node, outcome.kind), self._op.name)

    def learn(self, result: Value) -> None:
        """Unless it took more than one node on the very operands."""
        node, operands = result.node, tuple(self._operands)
        is_direct = node.op is self._op and node.inputs == operands and 0 < len(operands) == len(set(operands))
        if self._key is not None and is_direct and not result.is_weak:
            if len(_outcomes) >= _MOST_REMEMBERED:
                _outcomes.clear()
            _outcomes[self._key] = Value(Node(node.op, (), node.attrs, types=node.types), result.kind)
