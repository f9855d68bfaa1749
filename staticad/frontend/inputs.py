"""The ways in which values enter a Program: fed inputs, constants and parameters."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from staticad.frontend import conversion
from staticad.frontend.handles import GLOBAL_SCOPE, Cell, Handle
from staticad.frontend.program import default_main_program, default_startup_program, program_for, program_guard
from staticad.frontend.settings import SETTINGS, unique_name
from staticad.frontend.shapes import UnknownSize
from staticad.frontend.variable import Tensor, Variable, apply, at_user_line, record
from staticad.ir import Array, DType, Node, TensorType, as_dtype, placeholder, sizes
from staticad.ops import arithmetic, shapes


def data(name: str, shape: Sequence[Any], dtype: Any = None, lod_level: int = 0) -> Variable:
    """Declare an input, to be fed under `name`. A length of None or -1 may differ from run to run."""
    program = default_main_program()

    def length(n: Any) -> int | None:
        if n is None or n == -1:
            return None
        if operator.index(n) < 0:
            raise ValueError(f"shape {list(shape)} has a negative length")
        return operator.index(n)

    with at_user_line("data"):
        if not isinstance(name, str) or not name:
            raise TypeError(f"the name must be a string that is not empty, got {name!r}")
        if name in program._inputs:
            raise ValueError(f"the program has an input called {name!r} already; use another name or a new Program")
        if not isinstance(shape, list | tuple | np.ndarray):
            raise TypeError(f"the shape must be a list of lengths, got {shape!r}")
        node = input_node(name, list(map(length, shape)), SETTINGS.default_dtype if dtype is None else as_dtype(dtype))
    variable = program._variables[node] = Variable(node, name, program)
    program._inputs[name] = node
    variable.stop_gradient = True
    return variable


def input_node(name: str, shape: Sequence[int | None], dtype: DType) -> Node:
    lengths = (sizes.symbol(f"{name}.shape[{axis}]") if n is None else n for axis, n in enumerate(shape))
    return placeholder(TensorType(tuple(lengths), dtype), name)


def to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> Any:
    """A constant that holds a copy of `data`. Python floats take the default dtype; an array keeps its own."""
    if isinstance(data, UnknownSize):
        return apply(arithmetic.cast, data, dtype or "int64")
    if isinstance(data, Handle):
        return apply(arithmetic.assign, data) if dtype is None else apply(arithmetic.cast, data, dtype)
    if any(isinstance(item, Handle) for item in conversion.leaves(data)):
        return apply(shapes.stack, [to_tensor(item, dtype) for item in data])
    with at_user_line("to_tensor"):
        array = np.array(data, None if dtype is None else as_dtype(dtype))
        if dtype is None and array.dtype.kind == "f" and not isinstance(data, np.ndarray | np.generic):
            array = array.astype(SETTINGS.default_dtype)
        node, program = conversion.constant(array), program_for([])
        return array if program is None else record(program, node)


class State(Tensor):
    """An array that keeps its value between runs and calls, and that the startup program resets.

    Its shape and dtype are fixed. It can be used like a Variable, or through `value`.
    """

    _cell: Cell

    def __init__(self, value: Any, name: str | None = None) -> None:
        name = name or unique_name("state")
        cell = value if isinstance(value, Cell) else Cell(name, np.asarray(value))
        super().__init__(cell.node, name, None, cell)
        default_startup_program()._resets.add(cell)
        GLOBAL_SCOPE[cell] = None

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = copy.copy(self)
        other._name = unique_name(f"{self._name}.copy")
        other._cell = Cell(other._name, self._cell.array)
        other._node = other._cell.node
        return other

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _node=state["_cell"].node)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_node"}

    @property
    def value(self) -> Any:
        """A copy of the current value; or in a Program or a traced function, a Variable for it.

        There, an assignment is seen by later reads, and takes effect once each run or call has succeeded.
        """
        program = program_for([])
        return self.numpy() if program is None else apply(arithmetic.assign, program._after_updates(self))

    @value.setter
    def value(self, value: Any) -> None:
        program = program_for([value] if isinstance(value, Handle) else [])
        if program is None:
            self.set_value(value)
            return
        with at_user_line(f"the value of {self.name!r}"), program_guard(program):
            if not isinstance(value, Handle):
                value = to_tensor(self._cell.checked(value))
            new, old = value._node.type, self._node.type
            if new.shape != old.shape or not np.can_cast(new.dtype, old.dtype, "same_kind"):
                raise ValueError(f"it is {old}, and cannot be assigned {new}")
            program._adopt(self)
            program._write(self._cell, apply(arithmetic.cast, value, old.dtype))

    def numpy(self) -> Array:
        """A copy of the current value."""
        return self._cell.array.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def set_value(self, value: Any) -> None:
        """Replace the current value by one of the same shape."""
        self._cell.assign(value)


class Parameter(State):
    """A trainable array. It owns its value from creation, and can be used in any number of Programs."""

    def __init__(self, value: Any, name: str | None = None, *, trainable: bool = True) -> None:
        super().__init__(value, name)
        self.trainable = trainable

    @property
    def stop_gradient(self) -> bool:
        """The opposite of `trainable`: if true, optimizers leave it alone."""
        return not self.trainable

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        self.trainable = not value
