"""Recording a Python function as a sub-graph of a Program."""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from staticad import prims, tree
from staticad.engines import off_gpu
from staticad.frontend.cells import Cell, RandomKey
from staticad.frontend.frames import Frame
from staticad.frontend.handles import Handle
from staticad.frontend.inputs import to_tensor
from staticad.frontend.program import Program, program_guard
from staticad.frontend.shapes import UnknownSize
from staticad.frontend.sparse import SparseMatrix, handle_for
from staticad.frontend.variable import Variable, at_user_line, record
from staticad.ir import (
    BOOL,
    INPUT,
    Body,
    Node,
    TensorType,
    depending_on,
    derive_from,
    placeholder,
    substituted,
    toposort,
)
from staticad.ops import arithmetic
from staticad.transforms import blocks
from staticad.transforms.requests import Request, copy_of

FLAG = TensorType((), BOOL)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, Handle | UnknownSize | numbers.Number | np.generic) or hasattr(leaf, "__array__")


def node_of(program: Program, leaf: Any) -> Node:
    """A leaf of a tree, in `program`. Python's floats are float64."""
    if isinstance(leaf, Node):
        return leaf
    if isinstance(leaf, Handle):
        return program._operand(leaf)
    if not is_array(leaf):
        raise TypeError(f"expected an array or a number, got {type(leaf).__name__}")
    with program_guard(program):
        node: Node = to_tensor(leaf if isinstance(leaf, UnknownSize) else np.asarray(off_gpu(leaf)))._node
    return node


def variable(program: Program, node: Node) -> Variable:
    """A new Variable for `node`, which may have one already."""
    return record(program, copy_of(node) if node in program._variables or node.op is INPUT else node)


@dataclass(frozen=True)
class Layout:
    """A tree without its arrays. `others` are its remaining leaves, such as strings, by position."""

    structure: Any
    others: Mapping[int, Any]

    @classmethod
    def split(cls, value: Any) -> tuple[list[Any], Layout]:
        leaves, structure = tree.flatten(value)
        others = {i: leaf for i, leaf in enumerate(leaves) if not is_array(leaf)}
        return [leaf for i, leaf in enumerate(leaves) if i not in others], cls(structure, others)

    def filled(self, arrays: Sequence[Any]) -> Any:
        leaves = list(arrays)
        for i, other in self.others.items():
            leaves.insert(i, other)
        return self.structure.unflatten(leaves)


class Recording:
    """A function's frame. The Variables made in it end with it, so that one that escapes is an error."""

    def __init__(self, program: Program, frame: Frame) -> None:
        self.program, self.frame = program, frame
        self.token = placeholder(FLAG)  # All that the function makes is newer than this.
        self.cuts: set[Node] = set()

    @contextmanager
    def open(self) -> Iterator[None]:
        program, known = self.program, len(self.program._variables)
        program._frames.append(self.frame)
        try:
            with program_guard(program):
                yield
        finally:
            program._frames.pop()
            newest = itertools.islice(reversed(program._variables.items()), len(program._variables) - known)
            for node, handle in list(newest):
                if handle._cell is None and node not in program._inputs.values():
                    del program._variables[node]
                    if node in program._cuts:
                        program._cuts.remove(node)
                        self.cuts.add(node)

    def outputs(
        self, nodes: Sequence[Node], carried: Mapping[Node, Node] | None = None, *, lazy: bool = False
    ) -> list[Node]:
        """`nodes` with `carried` replaced and the cuts made. If `lazy`, they read outer values through gates."""
        if not (carried or lazy or self.cuts):
            return list(nodes)
        start, new = self.token.serial, dict(carried or {})
        # An enclosing frame makes its entry for a state when that is first read, which may be in this one.
        entries = {x for frame in self.program._frames for x in frame.entries.values()}

        def is_outer(x: Node) -> bool:
            return x.serial <= start or x in entries or x in self.program._cells

        gate = functools.cache(lambda x: prims.gate.twin.bind(x, self.token))

        def operand(x: Node) -> Node:
            return gate(x) if lazy and is_outer(x) else new.get(x, x)

        for node in toposort(nodes, lambda x: () if is_outer(x) else x.inputs):
            if node.op is INPUT or node in new or is_outer(node):
                continue
            derive_from(node)
            # What a derivative is by, and what it is cut at, must stay the very same nodes.
            named = node.op.named(node) if isinstance(node.op, Request) else ()
            built = node.with_inputs([new.get(x, x) if i in named else operand(x) for i, x in enumerate(node.inputs)])
            new[node] = arithmetic.detach.record({"x": built}) if node in self.cuts else built
        return [operand(y) for y in nodes]


@contextmanager
def transforming(program: Program) -> Iterator[None]:
    program._transforms += 1
    try:
        with program_guard(program):
            yield
    finally:
        program._transforms -= 1


def describe(structure: Any, nodes: Sequence[Node]) -> str:
    """A tree, with the type of each leaf."""
    return repr(structure.unflatten(_Shown(str(x.type)) for x in nodes))


class _Shown(str):
    __repr__ = str.__str__


def commit(program: Program, cells: Sequence[Cell], nodes: Sequence[Node]) -> None:
    for cell, node in zip(cells, nodes, strict=True):
        program._write(cell, variable(program, node))


@dataclass(frozen=True)
class Traced:
    """A function's graph, which can be put into any Program if it `is_closed`: if it read no outer Variable.

    `cells` gives the stored values that it read, by their nodes. Its outputs end with those of the `written`.
    """

    body: Body
    layout: Layout
    cells: Mapping[Node, Cell]
    written: Sequence[Cell]
    is_training: Node
    start: int
    is_closed: bool

    @classmethod
    def of(cls, program: Program, function: Callable[..., Any], types: Sequence[TensorType], what: str) -> Traced:
        recording = Recording(program, Frame(isolated=True))
        inputs = [placeholder(type) for type in types]
        with recording.open():
            with at_user_line(what):
                arguments = [variable(program, x) for x in inputs]
            leaves, layout = Layout.split(function(*arguments))
            with at_user_line(what):
                outputs = [program._adopt(y) if isinstance(y, SparseMatrix) else node_of(program, y) for y in leaves]
                outputs += recording.frame.writes.values()
        with at_user_line(what):
            outputs = recording.outputs(outputs)
        start = recording.token.serial
        read = toposort(outputs, lambda x: x.inputs if x.serial > start else ())
        cells = {x: program._cells[x] for x in sorted(read, key=lambda x: x.serial) if x in program._cells}
        is_closed = all(x in cells or (x.serial > start and x not in program._inputs.values()) for x in read)
        written = list(recording.frame.written)
        return cls(Body(inputs, outputs), layout, cells, written, program._is_training.node, start, is_closed)

    def supplied(self, program: Program) -> list[Node]:
        """What `program` has now for each of `cells`. Random keys are new."""

        def value(node: Node, cell: Cell) -> Node:
            if node is self.is_training:
                return program._read(program._is_training)
            return program._random_key() if isinstance(cell, RandomKey) else program._value_of(cell)

        return list(itertools.starmap(value, self.cells.items()))

    def inline(
        self, program: Program, arguments: Sequence[Any], stored: Sequence[Any] | None = None, *, writes: bool = True
    ) -> Any:
        """The function's result for `arguments`. `stored` replaces the current values of `cells`."""
        with at_user_line("jit"):
            values = self.supplied(program) if stored is None else stored
            given = [node_of(program, x) for x in (*arguments, *values)]
            new = dict(zip((*self.body.binders, *self.cells), given, strict=True))
            nested = blocks.binders_of(depending_on(new, self.body.outputs, self.start))
            nodes = substituted(self.body.outputs, new | {x: placeholder(x.type) for x in nested}, self.start)
            count = len(nodes) - len(self.written)
            if writes:
                commit(program, self.written, nodes[count:])
            return self.layout.filled([handle_for(program, node) for node in nodes[:count]])
