"""What users see of one op of a Program."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from staticad.ir import Node
from staticad.ops import Original


@dataclass(frozen=True)
class Operator:
    """One op of a Program. Primitives' types end in `_p`."""

    type: str
    input_arg_names: list[str]
    output_arg_names: list[str]
    _arguments: Mapping[str, list[str]] = field(repr=False)

    def input(self, name: str) -> list[str]:
        """The names of the Variables given as the argument `name`, such as `"X"`. A primitive's have no names."""
        if name.lower() not in self._arguments:
            raise ValueError(f"{self.type} has no input called {name!r}; input_arg_names lists all of its inputs")
        return list(self._arguments[name.lower()])

    def output(self, name: str) -> list[str]:
        """The names of the results, which are all filed under `"Out"`."""
        if name.lower() != "out":
            raise ValueError(f"{self.type} has no output called {name!r}, only 'Out'")
        return list(self.output_arg_names)


def operator_of(node: Node, names: Mapping[Node, str], outputs: list[str]) -> Operator:
    given = node.op.arguments(node.inputs, node.attrs) if isinstance(node.op, Original) else {}
    arguments = {}
    for name, value in given.items():
        if operands := [names[x] for x in (value if isinstance(value, tuple) else [value]) if isinstance(x, Node)]:
            arguments[name] = operands
    return Operator(node.op.name, [names[x] for x in node.inputs], outputs, arguments)
