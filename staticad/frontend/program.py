"""The Program: a mutable record of an immutable graph, and the guard that selects the one being built."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from staticad.frontend.cells import Cell, RandomKey
from staticad.frontend.frames import Frame
from staticad.frontend.handles import Handle
from staticad.frontend.listing import Operator, as_listed, operator_of
from staticad.frontend.settings import SETTINGS
from staticad.ir import INPUT, Builder, Node, building, result, rewrite, toposort
from staticad.ir.dot import to_dot, to_svg
from staticad.ir.printer import listing, value_names
from staticad.ops import auxiliary
from staticad.transforms.lower import lower_except, raise_except
from staticad.transforms.requests import copy_of

_MOST_DRAWN = 1000  # Lines of DOT. Beyond that a notebook would wait long for a picture that no one can read.


class Program:
    """A computation, built under `program_guard` and run by an `Executor`. `print` lists it."""

    _is_scratch = False  # Whether it is there only to trace a function, whose every call draws its own keys.
    _first_number = 0  # In the names of new Variables. A loaded program starts above those that it came with.

    def __init__(self) -> None:
        self._variables: dict[Node, Handle] = {}
        self._inputs: dict[str, Node] = {}
        self._cells: dict[Node, Cell] = {}
        self._cuts: set[Node] = set()
        self._updates: dict[Node, Node] = {}  # A cell's node, and its value after a run.
        self._resets: weakref.WeakSet[Cell] = weakref.WeakSet()  # What it resets, as a startup program.
        self._derived: dict[Node, Node] = {}  # After `orig2prim`, what is listed and run for each Variable.
        self._notes: dict[Node, str] = {}  # How `orig2prim` expanded each derivative.
        self._is_training = Cell("is_training", np.array(True))
        self._frames = [Frame(isolated=True)]
        self._numbers: set[Node] = set()  # Python's floats that `jit` traces. Like those, they have no precision.
        self._transforms = 0  # How many of `func`'s transforms are tracing into it.
        self._plans: dict[tuple[Any, ...], Any] = {}  # The Executor's. They live as long as the Program.

    def global_block(self) -> Block:
        """The ops and variables of the program."""
        return Block(self)

    def block(self, index: int) -> Block:
        """The block at `index`. There is only block 0."""
        return self.blocks[index]

    @property
    def blocks(self) -> list[Block]:
        """The one block, in a list."""
        return [Block(self)]

    def all_parameters(self) -> list[Any]:
        """The parameters that the program uses."""
        return [handle for handle in self._variables.values() if handle._cell and hasattr(handle, "trainable")]

    def clone(self, for_test: bool = False) -> Program:
        """A Program with the same Variables and parameters.

        With `for_test`, it updates none of them, drops nothing out, and normalizes by running statistics.
        """
        other = Program()
        for name in ("_variables", "_inputs", "_cells", "_cuts", "_updates", "_resets", "_derived", "_notes"):
            setattr(other, name, getattr(self, name).copy())
        other._first_number = self._first_number
        other._frames = [Frame(isolated=True, values=self._frames[0].values.copy())]
        other._is_training = Cell("is_training", self._is_training.array & (not for_test))
        other._is_training.node = self._is_training.node
        if self._is_training.node in self._cells:
            other._read(other._is_training)
        if for_test:
            other._updates.clear()
        return other

    def state_dict(self, mode: str = "all") -> dict[str, Any]:
        """A copy of each value that outlives a run, by name.

        `mode` is `"param"` for the parameters alone, `"opt"` for the rest, such as an optimizer's state, or `"all"`.
        """
        if mode not in ("all", "param", "opt"):
            raise ValueError(f"mode must be 'all', 'param' or 'opt', got {mode!r}")
        parameters = {handle.name for handle in self.all_parameters()}
        return {
            name: cell.array.copy()
            for name, cell in self._cells_by_name().items()
            if mode in ("all", "param" if name in parameters else "opt")
        }

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Set the values that `state_dict` names. If one is unknown or does not fit, none is changed."""
        cells = self._cells_by_name()
        if unknown := [name for name in state_dict if name not in cells]:
            raise KeyError(
                f"the program stores nothing called {', '.join(map(str, unknown))}; a model gets the same names"
                " each time if it is built under utils.unique_name.guard()"
            )
        for name, array in [(name, cells[name].checked(value)) for name, value in state_dict.items()]:
            cells[name].array = array

    def _cells_by_name(self) -> dict[str, Cell]:
        cells: dict[str, Cell] = {}
        for cell in self._cells.values():
            if cell is not self._is_training and cells.setdefault(cell.name, cell) is not cell:
                raise ValueError(f"the program stores two values called {cell.name!r}; give them different names")
        return cells

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Program cannot be pickled or deep-copied; use clone()")

    def __str__(self) -> str:
        nodes, names, current = self._listed()
        shown = value_names(nodes, names)
        updates = [f"update {shown[target]} = {shown[current[value]]}" for target, value in self._updates.items()]
        return "\n".join([*listing(nodes, names), *updates])

    def to_dot(self) -> str:
        """A picture of the ops that `print` lists, in Graphviz's DOT language. A notebook draws it by itself."""
        nodes, names, current = self._listed()
        return to_dot(nodes, names, {target: current[value] for target, value in self._updates.items()})

    def _repr_svg_(self) -> str | None:
        dot = self.to_dot()
        return to_svg(dot) if dot.count("\n") <= _MOST_DRAWN else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """What a notebook shows where there is no picture."""
        printer.text(str(self))

    def _new_name(self, stem: str) -> str:
        return f"{stem}_{self._first_number + len(self._variables)}.tmp"

    def _adopt(self, handle: Handle) -> Node:
        """The node of `handle`, which must be one of this Program's or a parameter."""
        if handle._node not in self._variables:
            if handle._program is not None and handle._node not in handle._program._variables:
                raise escaped(handle)
            if handle._cell is None:
                raise ValueError(
                    f"{handle.name!r} is a Variable of another Program; build it again under this Program's guard"
                )
            self._variables[handle._node], self._cells[handle._node] = handle, handle._cell
        return handle._node

    def _read(self, cell: Cell) -> Node:
        self._cells[cell.node] = cell
        return cell.node

    def _operand(self, handle: Handle) -> Node:
        node = self._adopt(handle)
        if handle._is_sparse:
            raise TypeError("a sparse matrix can only be fetched, or returned through jit; its `values` are a Variable")
        return node if handle._cell is None else self._value_of(handle._cell)

    def _open_frames(self) -> list[Frame]:
        return self._frames[max(i for i, frame in enumerate(self._frames) if frame.isolated) :]

    def _value_of(self, cell: Cell) -> Node:
        """Each frame reads through a node of its own, which a loop can turn into a carry."""
        node = self._read(cell)
        for frame in self._open_frames():
            if not frame.isolated and cell not in frame.values:
                frame.entries[cell] = frame.values[cell] = copy_of(node)
            node = frame.values.get(cell, node)
        return node

    def _write(self, cell: Cell, value: Handle) -> None:
        """Later reads see `value`, and the run stores it."""
        self._value_of(cell)
        frame = self._frames[-1]
        frame.values[cell], frame.written[cell] = self._adopt(value), None
        if len(self._frames) == 1:
            self._updates[cell.node] = value._node
            self._plans.clear()

    def _update(self, target: Handle, value: Handle) -> None:
        """The run stores `value`. Outside a traced function, later reads still see the value from before."""
        node = self._adopt(target)
        if len(self._frames) > 1:
            self._write(self._cells[node], value)
        else:
            self._updates[node] = self._adopt(value)
            self._plans.clear()

    def _after_updates(self, handle: Handle) -> Handle:
        node = self._adopt(handle)
        return handle if len(self._frames) > 1 else self._variables[self._updates.get(node, node)]

    def _random_key(self) -> Node:
        cell = RandomKey(drawn=not self._is_scratch)
        default_startup_program()._resets.add(cell)
        key = self._read(cell)
        for frame in self._open_frames():
            if frame.index is not None:
                key = auxiliary.fold_in.record({"key": key, "number": frame.index})
        return key

    def _to_primitives(self, kept_types: Collection[str]) -> None:
        self._derived = lower_except(list(self._variables), kept_types, self._notes)
        self._plans.clear()

    def _to_originals(self, kept_types: Collection[str]) -> None:
        raised = raise_except(list(self._derived.values()), kept_types)
        self._derived = {node: raised[derived] for node, derived in self._derived.items()}
        self._plans.clear()

    def _listed(self) -> tuple[list[Node], dict[Node, str], dict[Node, Node]]:
        """The nodes to list, their names, and each Variable's among them."""
        derived = self._derived
        with building(Builder()):
            current = rewrite(
                toposort(self._variables, lambda node: () if node in derived else node.inputs),
                lambda node, operands: derived.get(node) or as_listed(node, operands),
            )
        names = {current[node]: handle.name for node, handle in reversed(self._variables.items())}
        return toposort(current[node] for node in self._variables), names, current


def escaped(handle: Handle) -> ValueError:
    return ValueError(
        f"{handle.name!r} has escaped from the traced function that made it, and has no value outside; return it"
        " from the function (with has_aux, for a derivative), or assign it to the value of an nn.State"
    )


class Block:
    """A view of a Program's ops and variables."""

    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    def ops(self) -> list[Operator]:
        """The operators, in an order in which they can run. Inputs and parameters are not among them."""
        nodes, given, _ = self.program._listed()
        names = value_names(nodes, given)
        outputs = {node: [] if node.op.multiple_results else [names[node]] for node in nodes}
        for node in nodes:
            if node.op is result:
                outputs[node.inputs[0]].append(names[node])
        listed = [node for node in nodes if node.op not in (INPUT, result)]
        return [operator_of(node, names, outputs[node]) for node in listed]

    @property
    def vars(self) -> dict[str, Any]:
        """The inputs, parameters and other Variables, by name."""
        return {handle.name: handle for handle in self.program._variables.values()}

    def var(self, name: str) -> Any:
        """The Variable called `name`."""
        for handle in self.program._variables.values():
            if handle.name == name:
                return handle
        raise ValueError(f"the program has no variable called {name!r}")


_DEFAULTS = (Program(), Program())
_guarded: ContextVar[tuple[Program, Program] | None] = ContextVar("guarded", default=None)


def default_main_program() -> Program:
    """The Program that new ops go to."""
    return (_guarded.get() or _DEFAULTS)[0]


def default_startup_program() -> Program:
    """The Program that resets the parameters created from now on."""
    return (_guarded.get() or _DEFAULTS)[1]


@contextmanager
def program_guard(main_program: Program, startup_program: Program | None = None) -> Iterator[None]:
    """Within the `with` block, and in this thread alone, make these the default programs."""
    for program in (main_program, startup_program or main_program):
        if not isinstance(program, Program):
            raise TypeError(f"program_guard takes Programs, got {type(program).__name__}")
    token = _guarded.set((main_program, startup_program or default_startup_program()))
    try:
        yield
    finally:
        _guarded.reset(token)


def in_dynamic_mode() -> bool:
    """Whether an op on plain arrays is computed at once: outside every guard, and without `enable_static`."""
    return _guarded.get() is None and not SETTINGS.static


def program_for(handles: Iterable[Handle]) -> Program | None:
    """The Program to which an op on `handles` belongs, or None if it is to be computed at once."""
    if _guarded.get() is None:
        for handle in handles:
            if handle._program is not None:
                return handle._program
    return None if in_dynamic_mode() else default_main_program()
