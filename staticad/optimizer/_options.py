"""An optimizer's options, which groups of parameters can override."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from staticad.frontend.options import checked, require_defaults
from staticad.frontend.states import Parameter
from staticad.frontend.trace import Handle
from staticad.regularizer import WeightDecayRegularizer

Check = Callable[[str, Any], Any]  # From an option's name and what was given, to the value that is kept.

fraction: Check = functools.partial(checked, below=1)


def flag(name: str, value: Any) -> bool:
    return bool(value)


def function(name: str, value: Any) -> Any:
    if value is not None and not callable(value):
        raise TypeError(f"{name} must be a function or None, got {type(value).__name__}")
    return value


def switched_off(name: str, value: Any) -> bool:
    require_defaults("staticad", {name: value}, {name: False})
    return False


def _penalty(name: str, value: Any) -> Any:
    return value if isinstance(value, WeightDecayRegularizer | None) else checked(name, value)


def _clip(name: str, value: Any) -> Any:
    if value is not None and (isinstance(value, type) or not callable(value)):
        raise TypeError(f"{name} must be an object such as nn.ClipGradByGlobalNorm(1.0), got {value!r}")
    return value


# Any other option is a number that is not negative.
CHECKS: Mapping[str, Check] = {
    "weight_decay": _penalty,
    "grad_clip": _clip,
    "beta1": fraction,
    "beta2": fraction,
    "rho": fraction,
}


class Group(NamedTuple):
    """Parameters that share their options and are clipped together. A `factor` replaces their own on the rate."""

    options: SimpleNamespace
    factor: float | None = None


class Groups:
    """The `parameters` of an optimizer: None for all; or Parameters and names; or dicts of those with options."""

    def __init__(self, parameters: Iterable[Any] | None, options: Mapping[str, Any], checks: Mapping[str, Check]):
        self._checks = checks
        self.default = Group(self._checked(options))
        self.listed: list[Any] | None = None
        self._grouped: list[tuple[Any, Group]] = []
        if parameters is None:
            return
        if isinstance(parameters, Handle | Mapping | str):
            raise TypeError(f"parameters must be a list of parameters or of groups, got {type(parameters).__name__}")
        self.listed = []
        for item in parameters:
            if isinstance(item, Mapping):
                self._add_group(dict(item))
            else:
                self.listed.append(item)

    def _checked(self, options: Mapping[str, Any]) -> SimpleNamespace:
        return SimpleNamespace(**{name: self._checks.get(name, checked)(name, x) for name, x in options.items()})

    def _add_group(self, given: dict[str, Any]) -> None:
        if "params" not in given:
            raise ValueError(f"a group must list its parameters under 'params', got the keys {list(given)}")
        members, factor = given.pop("params"), given.pop("learning_rate", None)
        given.pop("name", None)
        defaults = vars(self.default.options)
        if unknown := [name for name in given if name not in defaults]:
            raise TypeError(f"a group has no option {unknown[0]!r}; it takes learning_rate, {', '.join(defaults)}")
        group = Group(self._checked(defaults | given), None if factor is None else checked("learning_rate", factor))
        members = [members] if isinstance(members, Parameter | str) else list(members)
        taken = {_key(member) for member, _ in self._grouped}
        for member in members:
            if not isinstance(member, Parameter | str):
                raise TypeError(f"a group holds parameters or their names, got {member!r}")
            if _key(member) in taken:
                raise ValueError(f"{getattr(member, 'name', member)!r} is in more than one group")
            self._grouped.append((member, group))
        assert self.listed is not None
        self.listed += members

    @property
    def are_given(self) -> bool:
        return bool(self._grouped)

    def of(self, parameters: Sequence[Any]) -> list[Group]:
        """The group of each parameter, or of each leaf of a tree."""
        known = {_key(member): group for member, group in self._grouped}
        return [known.get(_key(p)) or known.get(p.name, self.default) for p in parameters]


def _key(member: Any) -> Any:
    return member._cell if isinstance(member, Parameter) else member
