"""An optimizer as a pure function over trees. Its state has a tree like the parameters' for each slot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from staticad import tree
from staticad.frontend.calls import apply
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import setting
from staticad.frontend.states import Parameter
from staticad.ir import DType
from staticad.ops import arithmetic, creation
from staticad.optimizer._options import Group
from staticad.optimizer._rule import Rule, Slot, Step, gradient_for
from staticad.optimizer.lr import LRScheduler


@dataclass(eq=False)
class Leaf:
    """What stands for a parameter toward a rule and a user's functions. Its name is its path, such as `body.0.w`."""

    name: str
    shape: list[Any]
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)


def _leaf(what: str, path: Sequence[Any], value: Any) -> Leaf:
    name = ".".join(map(str, path))
    array = value if hasattr(value, "dtype") else np.asarray(value)
    with at_user_line(what):
        if array.dtype.kind not in "fc":
            is_layer = hasattr(value, "named_parameters")
            found = "a Layer; pass dict(layer.named_parameters())" if is_layer else f"{array.dtype}; pass 3.0 for 3"
            raise TypeError(f"parameters must be floats, but {name or 'this one'} is {found}")
        # The array that an update gives for it would lose them.
        if isinstance(value, Parameter) and (option := _own_option(value)):
            raise ValueError(
                f"{name!r} has {option}={getattr(value, option)}, which a tree of arrays cannot carry; use"
                " apply_gradients, leave it out of the tree, or pass its value and list its path in a group"
            )
    return Leaf(name, list(array.shape), array.dtype)


def _own_option(parameter: Parameter) -> str | None:
    usual = {"trainable": True, "need_clip": True, "regularizer": None, "optimize_attr": {"learning_rate": 1}}
    return next((name for name, value in usual.items() if setting(parameter, name) != value), None)


class _Layout:
    """The leaves of `params`, and the group and the slots of each that is trained."""

    def __init__(self, what: str, rule: Rule, params: Any) -> None:
        self._what = what
        self.values, self._structure = tree.flatten(params)
        self.leaves = [_leaf(what, path, x) for path, x in zip(self._structure.paths(), self.values, strict=True)]
        groups = rule._groups.of(self.leaves)
        self.groups: dict[int, Group] = {i: groups[i] for i in self._trained(rule)}
        self.slots: dict[int, list[Slot]] = {i: rule._slots(group.options) for i, group in self.groups.items()}
        self.slot_names = sorted({slot.name for slots in self.slots.values() for slot in slots})

    def _trained(self, rule: Rule) -> list[int]:
        """A plain list of Parameters is for Programs, and says nothing of a tree."""
        listed, paths = rule._groups.listed or [], [leaf.name for leaf in self.leaves]
        names = {member for member in listed if isinstance(member, str)}
        if not (names or rule._groups.are_given):
            return list(range(len(paths)))
        with at_user_line(self._what):
            if absent := [member for member in listed if not isinstance(member, str) or member not in paths]:
                raise ValueError(f"the optimizer lists {absent[0]!r}, but a tree has paths: here {', '.join(paths)}")
        return [i for i, path in enumerate(paths) if path in names]

    def parted(self, other: Any, name: str) -> list[Any]:
        """What `other` has at the place of each leaf."""
        with at_user_line(self._what):
            try:
                return list(self._structure.flatten_up_to(other))
            except ValueError as error:
                raise ValueError(f"{name} must have the structure of the parameters: {error}") from None

    def joined(self, values: Sequence[Any]) -> Any:
        return self._structure.unflatten(values)


def first_state(rule: Rule, schedule: LRScheduler | None, params: Any) -> dict[str, Any]:
    layout = _Layout("init", rule, params)
    kept: dict[str, list[Any]] = {name: [None] * len(layout.leaves) for name in layout.slot_names}
    for i, slots in layout.slots.items():
        leaf = layout.leaves[i]
        for slot in slots:
            kept[slot.name][i] = apply(creation.full, slot.shape_for(leaf), slot.start_for(leaf), slot.dtype_for(leaf))
    state = {"step": np.zeros((), np.int64)}
    if schedule is not None and not schedule._takes_feedback():
        state["epoch"] = np.array(setting(schedule, "last_epoch"), np.float64)
    return state | {name: layout.joined(values) for name, values in kept.items()}


def updated(rule: Rule, schedule: LRScheduler | None, rate: Any, grads: Any, state: Any, params: Any) -> Any:
    """The new parameters and state. `rate` holds unless there is a `schedule` that goes by the count alone."""
    layout = _Layout("update", rule, params)
    counters = ["step"] if schedule is None or schedule._takes_feedback() else ["step", "epoch"]
    with at_user_line("update"):
        if not isinstance(state, Mapping) or state.keys() != {*counters, *layout.slot_names}:
            raise TypeError("the arguments are (grads, state, params), with a state from this optimizer's init(params)")
    advanced = {name: state[name] + 1 for name in counters}
    if schedule is not None and "epoch" in counters:
        rate = schedule._traced_rate(_as(state["epoch"], np.float64))
    count, rate = _as(advanced["step"], np.float64), _as(rate, np.float64)

    given = layout.parted(grads, "the gradients")
    kept = {name: layout.parted(state[name], f"the state's {name!r}") for name in layout.slot_names}
    steps: dict[int, Step] = {}
    for i, slots in layout.slots.items():
        if given[i] is not None:
            leaf = layout.leaves[i]
            grad = gradient_for("update", leaf, apply(arithmetic.assign, given[i]))
            own = [_kept_for(leaf, slot, kept[slot.name][i]) for slot in slots]
            steps[i] = Step(leaf, _as(layout.values[i], leaf.dtype), grad, own, count, rate)

    values = list(layout.values)
    for i, (value, *own) in zip(steps, rule._taken([*steps.values()], [layout.groups[i] for i in steps]), strict=True):
        values[i] = value
        for slot, array in zip(layout.slots[i], own, strict=True):
            kept[slot.name][i] = array
    return layout.joined(values), advanced | {name: layout.joined(arrays) for name, arrays in kept.items()}


def _as(x: Any, dtype: Any) -> Any:
    return apply(arithmetic.cast, x, dtype)


def _kept_for(leaf: Leaf, slot: Slot, array: Any) -> Any:
    with at_user_line("update"):
        if list(getattr(array, "shape", [None])) != slot.shape_for(leaf):
            raise ValueError(f"the state's {slot.name!r} does not fit {leaf.name!r}; make the state by init(params)")
    return _as(array, slot.dtype_for(leaf))
