"""What a graph requires of its symbolic sizes, and merging the sizes that it requires to be equal."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from staticad.ir import INPUT, Attrs, Dim, Graph, Node, Requirement, Size, TensorType, derive_from, placeholder, sizes
from staticad.ir.partition import Partition
from staticad.ops import map_nested

_MAY_HOLD_SIZES = (Size, tuple, list, slice)


def requirements(nodes: Iterable[Node]) -> dict[Requirement, Node]:
    """Each requirement that is not certain to hold, with the first node that has it."""
    found: dict[Requirement, Node] = {}
    unknown_lengths = functools.cache(_unknown_lengths)
    for node in nodes:
        own = unknown_lengths(node)
        if own or _attribute_sizes(node) or any(map(unknown_lengths, node.inputs)):
            for need in [*node.op.requirements(node), *(Requirement(0, n, equal=False) for n in own)]:
                if not (need.left == need.right if need.equal else sizes.at_most(need.left, need.right)):
                    found.setdefault(need, node)
    return found


def _unknown_lengths(node: Node) -> list[Size]:
    return [n for type in node.types for n in type.shape if isinstance(n, Size)]


def _attribute_sizes(node: Node) -> list[Size]:
    found: list[Size] = []
    if node.op is not INPUT:
        for value in node.attrs.values():
            if isinstance(value, _MAY_HOLD_SIZES):
                _map_sizes(found.append, value)
    return found


def attribute_symbols(node: Node) -> set[str]:
    """The unknowns that `node` mentions in its attributes."""
    return sizes.symbols(_attribute_sizes(node))


def symbols_in(nodes: Iterable[Node]) -> set[str]:
    return sizes.symbols({n for node in nodes for n in (*_attribute_sizes(node), *_unknown_lengths(node))})


def _map_sizes(function: Callable[[Size], Any], value: Any) -> Any:
    def leaf(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(*(leaf(bound) for bound in (item.start, item.stop, item.step)))
        return function(item) if isinstance(item, Size) else item

    return map_nested(leaf, value)


def substitute_attrs(attrs: Attrs, values: Mapping[str, Dim]) -> dict[str, Any]:
    return {key: _map_sizes(lambda size: sizes.substitute(size, values), value) for key, value in attrs.items()}


def equal_symbols(needs: Iterable[Requirement]) -> dict[str, Size]:
    """For each unknown that has to equal an alphabetically earlier one, the earliest such."""
    groups: Partition[str] = Partition()
    joined: set[str] = set()
    for left, right, equal in needs:
        if equal and all(isinstance(n, Size) and n == sizes.symbol(str(n)) for n in (left, right)):
            groups.join(str(left), str(right))
            joined.update((str(left), str(right)))
    earliest: dict[str, str] = {}
    firsts = {name: earliest.setdefault(groups.find(name), name) for name in sorted(joined)}
    return {name: sizes.symbol(first) for name, first in firsts.items() if name != first}


def rename_sizes(graph: Graph, values: Mapping[str, Dim]) -> Graph:
    """The graph with unknowns replaced throughout, in its inputs too."""
    new = {
        x: placeholder(TensorType(tuple(sizes.substitute(n, values) for n in x.shape), x.dtype), x.attrs["name"])
        for x in graph.inputs
    }
    for node in graph.nodes:
        if node.op is not INPUT:
            derive_from(node)
            attrs = substitute_attrs(node.attrs, values)
            if "bodies" in attrs:
                attrs["bodies"] = tuple(rename_sizes(body, values) for body in attrs["bodies"])
            new[node] = node.op.bind(*(new[x] for x in node.inputs), **attrs)
    return Graph(tuple(new[x] for x in graph.inputs), tuple(new[y] for y in graph.outputs))
