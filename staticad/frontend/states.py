"""States and parameters: the arrays that users keep between runs."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from staticad.frontend import cells
from staticad.frontend.arrays import numeric
from staticad.frontend.cells import GLOBAL_SCOPE, Cell
from staticad.frontend.conversion import value_of
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_startup_program, trace_for
from staticad.frontend.settings import unique_name
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.values import Kind, Value, constant
from staticad.frontend.variable import Tensor
from staticad.ir import Array
from staticad.transforms.requests import copy_of


class _StateArray(np.ndarray[Any, Any]):
    """The `value` of a state outside a trace: a copy that passes an assignment to its elements on to the state."""

    _on_assignment: Callable[[], None] | None = None

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, _StateArray) and np.may_share_memory(self, source):
            self._on_assignment = source._on_assignment

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, value)
        if self._on_assignment is not None:
            self._on_assignment()

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class State(Tensor):
    """An array that keeps its value between runs and calls, and that the startup program resets.

    Its shape and dtype are fixed. It can be used like a Variable, or through `value`.
    """

    _cell: Cell

    def __init__(self, value: Any, name: str | None = None) -> None:
        name = name or unique_name("state")
        self._hold(value if isinstance(value, Cell) else Cell(name, numeric(value)), name)
        default_startup_program().resets.add(self._cell)
        GLOBAL_SCOPE[self._cell] = None

    def _hold(self, cell: Cell, name: str) -> None:
        self._cell = cell
        super().__init__(Value(cell.node, Kind.VARIABLE), name, None)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other, name = copy.copy(self), unique_name(f"{self._name}.copy")
        other._hold(Cell(name, self._cell.array), name)
        return other

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._hold(self._cell, self._name)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_value"}

    @property
    def value(self) -> Any:
        """The current value as an array of its own; or in a Program or a traced function, a Variable for it.

        An assignment to it, or to its elements, changes the state. In a Program or a traced function that is seen by
        later reads, and takes effect once each run or call has succeeded.
        """
        trace = trace_for()
        return self._plain_value() if trace is None else self._traced_value(trace)

    @value.setter
    def value(self, value: Any) -> None:
        trace = trace_for([value])
        if trace is None:
            self.set_value(value)
            return
        with at_user_line(f"the value of {self.name!r}"):
            is_traced = isinstance(value, Handle)
            new = value_of(trace, value) if is_traced else Value(constant(self._cell.checked(value)), Kind.ARRAY)
            if new.node.shape != self._node.shape or not np.can_cast(new.node.dtype, self.dtype, "same_kind"):
                raise ValueError(f"it is {self._node.type}, and cannot be assigned {new.node.type}")
            trace.own(self)
            trace.write(self._cell, copy_of(new.at(self.dtype)))

    def _plain_value(self) -> Array:
        seen, elements = self._cell.held, self.numpy()

        def pass_on() -> None:
            nonlocal seen
            if self._cell.held is seen:  # Otherwise it is an old value, which the state has let go.
                self.value = elements
                seen = self._cell.held

        array = elements.view(_StateArray)
        array._on_assignment = pass_on
        return array

    def _traced_value(self, trace: Trace) -> Any:
        with at_user_line(f"the value of {self.name!r}"):
            trace.own(self)
            seen = trace.latest(self._cell)
            variable = trace.new_handle(Value(copy_of(seen), trace.kind))

        def pass_on(changed: Any) -> None:
            nonlocal seen
            if trace.latest(self._cell) is seen:
                self.value = changed
                seen = trace.latest(self._cell)

        variable._on_assignment = pass_on
        return variable

    def _latest(self, trace: Trace) -> Any:
        """Itself, or its value after the steps that a Program's ops do not see."""
        return self if trace.latest(self._cell) is trace.read(self._cell) else self.value

    def __setitem__(self, index: Any, value: Any) -> None:
        self.value[index] = value

    def numpy(self) -> Array:
        """A copy of the current value."""
        if (trace := trace_for()) is not None and len(trace.frames) > 1:
            trace.peeked.setdefault(self._cell, self._cell.held)
        return self._cell.array.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if (trace := trace_for()) is not None and trace.kind is Kind.ARRAY:
            with at_user_line(f"the value of {self.name!r}"):
                raise TypeError("NumPy would take it for a constant; use staticad's ops, or numpy() if it is one")
        return np.asarray(self.numpy(), dtype)

    def set_value(self, value: Any) -> None:
        """Replace the current value by one of the same shape."""
        if (trace := trace_for([value])) is not None and len(trace.frames) > 1:
            self.value = value  # Otherwise only the call that traces the function would do it.
        else:
            cells.assign({self._cell: self._cell.checked(value)})


class Parameter(State):
    """A trainable array. It owns its value from creation, and can be used in any number of Programs.

    An optimizer multiplies its learning rate by `optimize_attr["learning_rate"]`.
    """

    def __init__(self, value: Any, name: str | None = None, *, trainable: bool = True) -> None:
        super().__init__(value, name)
        self.trainable, self.optimize_attr = trainable, {"learning_rate": 1.0}

    @property
    def stop_gradient(self) -> bool:
        """The opposite of `trainable`: if true, optimizers leave it alone."""
        return not self.trainable

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        self.trainable = not value
