"""The States in which an optimizer keeps its slots and counts between the steps of a Program."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad.frontend import cells
from staticad.frontend.settings import unique_name
from staticad.frontend.states import Parameter, State
from staticad.ir import Array
from staticad.optimizer._rule import Slot


class Kept(NamedTuple):
    parameter: Parameter
    counter: State | None
    slots: dict[str, State]

    def by_key(self) -> Iterator[tuple[str, State]]:
        """The keys are those of a state dict."""
        counts = {} if self.counter is None else {"step": self.counter}
        for name, state in (self.slots | counts).items():
            yield f"{self.parameter.name}.{name}", state


class Accumulators:
    """Makes a parameter's States at its first step. Values that are restored before then wait for it."""

    def __init__(self, name: str, *, counts: bool) -> None:
        self._name, self._counts = name, counts
        self._kept: list[Kept] = []
        self._waiting: dict[str, Array] = {}

    def of(self, parameters: Sequence[Parameter], slots: Sequence[Sequence[Slot]]) -> list[Kept]:
        known = {kept.parameter._cell: kept for kept in self._kept}
        # Parameters that start together share a count, so that its powers are computed once.
        counts = {0.0: self._new_count()} if self._counts else {}
        made: list[Kept] = []
        restored: dict[cells.Cell, Array] = {}
        for parameter, own in zip(parameters, slots, strict=True):
            kept = known.get(parameter._cell)
            if kept is None:
                count = None
                if self._counts:
                    taken = float(self._waiting.get(f"{parameter.name}.step", 0))
                    if taken not in counts:
                        counts[taken] = self._new_count()
                    count = counts[taken]
                made.append(kept := Kept(parameter, count, self._new_slots(parameter, own)))
            elif any(kept.slots[slot.name].dtype != slot.dtype_for(parameter) for slot in own):
                # `Layer.to` has converted the parameter.
                old, kept = kept, kept._replace(slots=self._new_slots(parameter, own))
                restored |= {new._cell: new._cell.checked(old.slots[x]._cell.array) for x, new in kept.slots.items()}
            known[parameter._cell] = kept
        wanted = {key: state._cell for kept in made for key, state in kept.by_key()}
        left = {key: value for key, value in self._waiting.items() if key not in wanted}
        if left:
            _require_all(wanted, self._waiting)
        restored |= {cell: cell.checked(self._waiting[key]) for key, cell in wanted.items() if key in self._waiting}
        if restored:
            cells.assign(restored)
        self._kept, self._waiting = list(known.values()), left
        return [known[parameter._cell] for parameter in parameters]

    def _new_count(self) -> State:
        return State(np.zeros(()), unique_name(f"{self._name}.step"))

    def _new_slots(self, parameter: Parameter, slots: Sequence[Slot]) -> dict[str, State]:
        states = {}
        for slot in slots:
            start = np.full(slot.shape_for(parameter), slot.start_for(parameter), slot.dtype_for(parameter))
            states[slot.name] = State(start, f"{self._name}.{parameter.name}.{slot.name}")
        return states

    def _by_key(self) -> dict[str, State]:
        states: dict[str, State] = {}
        for kept in self._kept:
            for key, state in kept.by_key():
                if states.setdefault(key, state) is not state:
                    raise ValueError(f"two parameters are called {kept.parameter.name!r}; give them different names")
        return states

    def values(self) -> dict[str, Array]:
        states = self._by_key()
        arrays = cells.read([state._cell for state in states.values()])
        return {key: x.copy() for key, x in (self._waiting | dict(zip(states, arrays, strict=True))).items()}

    def matched(self, values: Mapping[str, Any]) -> dict[cells.Cell, Array]:
        """The value for each State that there is. A dict from before any step sets them back to their start."""
        stored = {key: state._cell for key, state in self._by_key().items()}
        if not values:
            return {cell: cell.initial for cell in stored.values()}
        _require_all(stored, values)
        return {cell: cell.checked(values[key]) for key, cell in stored.items()}

    def keep_unmatched(self, values: Mapping[str, Any]) -> None:
        stored = self._by_key()
        self._waiting = {key: np.array(value) for key, value in values.items() if key not in stored}


def _require_all(wanted: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    if absent := [key for key in wanted if key not in values]:
        raise KeyError(
            f"the optimizer's state dict has no value for {absent[0]!r}, but keys such as {next(iter(values))!r}; a"
            " model gets the same names each time if it is built under utils.unique_name.guard()"
        )
