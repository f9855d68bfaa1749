"""From the part of a Program that some fetches need to the content of a file."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from staticad import prims
from staticad.frontend.cells import RandomKey
from staticad.frontend.program import Program
from staticad.frontend.states import Parameter
from staticad.ir import INPUT, Array, Node, Size, sizes, toposort
from staticad.ops import Original
from staticad.runtime.saving import arguments, vocabulary
from staticad.runtime.saving.attributes import Encoder


def write_program(
    program: Program, feeds: Sequence[Node], fetches: Sequence[Node]
) -> tuple[dict[str, Any], dict[str, Array]]:
    # In the order of their creation, on which the order of sums in a derivative depends.
    needed, top = set(toposort([*feeds, *fetches])), program.frames[0]
    # A weak Variable keeps its name where only its exact node is read.
    weak = [node for node, handle in top.handles.items() if handle._value.exact in needed]
    nodes = sorted(toposort([*feeds, *fetches, *weak]), key=lambda node: node.serial)
    places, encode, entries = {node: i for i, node in enumerate(nodes)}, Encoder(), []
    for node in nodes:
        try:
            entry = _leaf(program, node, encode) if node.op is INPUT else _operation(node, places, encode)
        except ValueError as error:
            raise ValueError(f"{node.op.name} cannot be saved: {error}\n  {node.source}") from None
        if node in top.handles and node not in program.cells:
            entry["variable"] = top.handles[node].name
            if node in top.cuts:
                entry["stop_gradient"] = True
            exact = top.handles[node]._value.exact
            if exact is not node and exact in places:
                entry["exact"] = places[exact]
        entries.append(entry)
    for name, node in program.inputs.items():
        if node not in feeds and (node in places or sizes.symbols(node.shape) & encode.symbols):
            raise ValueError(f"fetch_vars need the input {name!r}, which is not among feed_vars")
    content = {"nodes": entries, "feeds": [places[x] for x in feeds], "fetches": [places[y] for y in fetches]}
    fed = sizes.symbols(n for x in feeds for n in x.shape)
    if assumed := [encode(tuple(need)) for need in program.assumed if sizes.symbols(need[:2]) <= fed]:
        content["assumed"] = assumed
    return content, encode.arrays


def _leaf(program: Program, node: Node, encode: Encoder) -> dict[str, Any]:
    name, cell = node.attrs["name"], program.cells.get(node)
    if program.inputs.get(name) is node:
        shape = [None if isinstance(n, Size) else n for n in node.shape]
        return {"op": "leaf.input", "attrs": {"name": name, "shape": shape, "dtype": encode(node.dtype)}}
    if cell is None:
        return {"op": "leaf.binder", "attrs": {"type": encode(node.type)}}
    if cell is program.is_training:
        return {"op": "leaf.is_training"}
    if isinstance(cell, RandomKey):
        cell.follow_seed()
    value, handle = encode.array(cell.array), program.frames[0].handles.get(node)
    if isinstance(cell, RandomKey):
        return {"op": "leaf.random_key", "attrs": {"value": value}}
    if isinstance(handle, Parameter):
        attrs = {"name": cell.name, "value": value, "trainable": bool(handle.trainable)}
        return {"op": "leaf.parameter", "attrs": attrs}
    return {"op": "leaf.state", "attrs": {"name": cell.name, "value": value}}


def _operation(node: Node, places: dict[Node, int], encode: Encoder) -> dict[str, Any]:
    if node.op is prims.py_func.twin:
        raise ValueError("it calls Python, and a file holds no code")
    if node.attrs.get("ranks") is not None:
        raise ValueError("it spans the ranks of this MPI job")
    if node.op not in vocabulary.names():
        raise ValueError("the format has no name for it")
    attrs = arguments.canonical(node.op, node.attrs) if isinstance(node.op, Original) else node.attrs
    entry = {
        "op": vocabulary.names()[node.op],
        "operands": [places[x] for x in node.inputs],
        "attrs": {name: encode(value) for name, value in attrs.items()},
    }
    if node.source is not None:  # The directory would say who saved the file and where.
        entry["source"] = [os.path.basename(node.source.file), node.source.line]
    return entry
