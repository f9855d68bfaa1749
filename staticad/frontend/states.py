"""States and parameters: the arrays that users keep between runs."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np

from staticad.frontend.cells import GLOBAL_SCOPE, Cell
from staticad.frontend.handles import Handle
from staticad.frontend.inputs import to_tensor
from staticad.frontend.program import default_startup_program, program_for, program_guard
from staticad.frontend.settings import unique_name
from staticad.frontend.variable import Tensor, apply, at_user_line
from staticad.ir import Array
from staticad.ops import arithmetic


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
