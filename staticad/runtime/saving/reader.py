"""From the content of a file to a source graph, of which every node has been checked."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from staticad.frontend.inputs import input_node
from staticad.frontend.tracing import FLAG
from staticad.ir import (
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    Attrs,
    Node,
    Requirement,
    Size,
    Source,
    TensorType,
    placeholder,
    sizes,
)
from staticad.runtime.saving import limits, vocabulary
from staticad.runtime.saving.archive import cause, fields, typed
from staticad.runtime.saving.attributes import Decoder
from staticad.runtime.saving.checks import require
from staticad.runtime.saving.scopes import Scopes

LEAVES: dict[str, dict[str, type]] = {
    "leaf.input": {"name": str, "shape": list, "dtype": dict},
    "leaf.binder": {"type": dict},
    "leaf.is_training": {},
    "leaf.random_key": {"value": str},
    "leaf.state": {"name": str, "value": str},
    "leaf.parameter": {"name": str, "value": str, "trainable": bool},
}


class Stored(NamedTuple):
    """A random key has no `name`, and only a parameter is `trainable` or not."""

    value: Array
    name: str | None
    trainable: bool | None


class Reader:
    """Reading makes nodes and nothing else, so a file that is refused leaves no trace."""

    def __init__(self, content: Mapping[str, Any], take: Callable[[str], Array]) -> None:
        self.nodes: list[Node] = []
        self.inputs: dict[str, Node] = {}
        self.stored: dict[Node, Stored] = {}
        self.is_training: Node | None = None
        self.variables: dict[Node, str] = {}
        self.cuts: set[Node] = set()
        self._binders: set[Node] = set()
        self._symbols: set[str] = set()
        self._decode = Decoder(take, self._symbols)

        content = fields(content, "the program", {"nodes": list, "feeds": list, "fetches": list}, assumed=list)
        self._entries, values = content["nodes"], 0
        limits.VALUES.check(len(self._entries))
        for number, entry in enumerate(self._entries):
            with self._blaming(number):
                self._add(entry)
                limits.VALUES.check(values := values + max(len(self.nodes[-1].types), 1))
        self.exact: dict[Node, Node] = {}
        self._check_scopes()
        self.feeds, self.fetches = (list(map(self._node, content[key])) for key in ("feeds", "fetches"))
        self.assumed = [self._assumption(item) for item in content.get("assumed", ())]
        require(Counter(self.feeds) == Counter(self.inputs.values()), "the feeds must be the inputs, each once")
        named = {*self.variables, *(node for node, stored in self.stored.items() if stored.name is not None)}
        require(named.issuperset(self.fetches), "a fetch must be a variable, a parameter or a state")

    @contextmanager
    def _blaming(self, number: int) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            entry = self._entries[number] if isinstance(self._entries[number], dict) else {}
            where = f" from {entry['source']!r:.100}" if "source" in entry else ""
            raise ValueError(f"node {number}, {entry.get('op')!r:.100}{where}: {cause(error)}") from error

    def _node(self, number: Any) -> Node:
        require(0 <= typed(number, int, "a node's number") < len(self.nodes), f"node {number} does not come earlier")
        node: Node = self.nodes[number]
        return node

    def _assumption(self, item: Any) -> Requirement:
        match self._decode(item):
            case (int() | Size() as left, Size() as right, bool(equal)):
                return Requirement(left, right, equal)
        raise ValueError("an assumption must be two sizes and whether they are equal")

    def _add(self, entry: Any) -> None:
        entry = fields(
            entry,
            "a node",
            {"op": str},
            operands=list,
            attrs=dict,
            source=list,
            variable=str,
            stop_gradient=bool,
            exact=int,
        )
        node = self._leaf(entry) if entry["op"] in LEAVES else self._operation(entry)
        for type in node.types:
            _check_type(type)
        self.nodes.append(node)
        if entry["op"] == "leaf.input":
            require(entry.get("variable") == node.attrs["name"], "an input must be a variable of its own name")
        elif "variable" in entry:
            require(entry["op"] not in LEAVES and not node.op.multiple_results, "it cannot be a variable")
        if "variable" in entry:
            self.variables[node] = entry["variable"]
        if entry.get("stop_gradient"):
            require("variable" in entry, "only a variable can stop a gradient")
            self.cuts.add(node)

    def _operation(self, entry: Mapping[str, Any]) -> Node:
        word = vocabulary.words().get(entry["op"])
        if word is None:
            raise ValueError("this staticad does not know the op; the file may need a newer one")
        operands = tuple(map(self._node, entry.get("operands", ())))
        attrs = {name: self._decode(value) for name, value in entry.get("attrs", {}).items()}
        word.validate(operands, attrs)
        with np.errstate(all="ignore"):
            return Node(word.op, operands, attrs, _source(entry["source"]) if "source" in entry else None)

    def _leaf(self, entry: Mapping[str, Any]) -> Node:
        require(not entry.get("operands"), "it takes no operands")
        kind = entry["op"]
        attrs = fields(entry.get("attrs", {}), "its attributes", LEAVES[kind])
        if kind == "leaf.input":
            return self._input(attrs)
        if kind == "leaf.binder":
            node = placeholder(typed(self._decode(attrs["type"]), TensorType, "its type"))
            self._binders.add(node)
        elif kind == "leaf.is_training":
            require(self.is_training is None, "a program has only one")
            node = self.is_training = placeholder(FLAG, "is_training")
        else:
            value = self._decode.array(attrs["value"])
            node = placeholder(TensorType(value.shape, value.dtype), attrs.get("name", "random_key"))
            if "name" not in attrs:
                require(node.type == ((), INT64) and value >= 0, "a key must be one int64 that is not negative")
            self.stored[node] = Stored(value, attrs.get("name"), attrs.get("trainable"))
        return node

    def _input(self, attrs: Attrs) -> Node:
        name, shape, dtype = attrs["name"], self._decode(attrs["shape"]), self._decode(attrs["dtype"])
        require(name and name not in self.inputs, "an input needs a name of its own")
        require(all(n is None or (type(n) is int and n >= 0) for n in shape), "a length must be a count or null")
        require(isinstance(dtype, np.dtype), "its dtype is not one")
        limits.AXES.check(len(shape))
        node = self.inputs[name] = input_node(name, shape, dtype)
        self._symbols |= sizes.symbols(node.shape)
        return node

    def _check_scopes(self) -> None:
        scopes = Scopes(self._binders)
        for number, node in enumerate(self.nodes):
            with self._blaming(number):
                scopes.declare(node)
        for number, node in enumerate(self.nodes):
            with self._blaming(number):
                scopes.visit(node)
                require(node not in self.variables or scopes.is_closed(node), "it has no value outside its block")
        for number, (node, entry) in enumerate(zip(self.nodes, self._entries, strict=True)):
            if "exact" in entry:
                with self._blaming(number):
                    exact = self.exact[node] = self._node(entry["exact"])
                    fits = node in self.variables and node.dtype == FLOAT32 and exact.types == ((node.shape, FLOAT64),)
                    require(
                        fits and not exact.op.multiple_results and scopes.is_closed(exact), "`exact` does not fit it"
                    )


def _source(value: list[Any]) -> Source:
    match value:
        case [str(file), int(line)] if os.path.basename(file) == file:
            return Source(file, line)
    raise ValueError("its source must be a file's name, without a directory, and a line")


def _check_type(type: TensorType) -> None:
    limits.AXES.check(len(type.shape))
    fixed = [n for n in type.shape if not isinstance(n, Size)]
    require(all(isinstance(n, int) and n >= 0 for n in fixed), "a length is negative or not whole")
    limits.ELEMENTS.check(math.prod(n or 1 for n in fixed))
    limits.SIZE_WEIGHT.check(max((n.weight for n in type.shape if isinstance(n, Size)), default=0))
