"""What the transforms of functions share: each is also a decorator with options, and what it gives can be pickled."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from staticad.frontend.lines import at_user_line

Function: TypeAlias = Callable[..., Any]

_INNER = ".__wrapped__"


class _Recipe(NamedTuple):
    transform: Function
    f: Function
    args: Sequence[Any]
    options: Mapping[str, Any]


class Transformed(functools.partial[Any]):
    """A function that a transform made. It is a `partial` because that passes a call on without running Python."""

    __slots__ = ("_recipe",)
    _recipe: _Recipe

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"{self._recipe.transform.__name__}({self._recipe.f!r})"

    def __reduce__(self) -> Any:
        """Compiled code stays behind. A name in `__main__` may mean nothing to the process that loads it."""
        holders = _holders_of(self)
        is_named = bool(holders) and holders[0] is self
        if is_named and self.__module__ != "__main__":
            return vars(self)["__qualname__"]
        f = self._recipe.f
        # A decorator has taken the function's name, by which pickle would look for it.
        if isinstance(f, types.FunctionType) and f in holders:
            f.__qualname__ = _name_of(f) + _INNER * holders.index(f)
        return _rebuilt, (self._recipe, is_named)


def _name_of(f: Function) -> str:
    return str(getattr(f, "__qualname__", "")).replace(_INNER, "")


def _holders_of(f: Function) -> list[Any]:
    """What the name of `f` is bound to, then what that wraps, and so on."""
    found: Any = sys.modules.get(getattr(f, "__module__", ""))
    for part in _name_of(f).split("."):
        found = getattr(found, part, None)
    holders = []
    while callable(found):
        holders.append(found)
        found = getattr(found, "__wrapped__", None)
    return holders


def _rebuilt(recipe: _Recipe, is_named: bool) -> Any:
    """If this process has the function under its name, that one is taken, with all that it has compiled."""
    holders = _holders_of(recipe.f) if is_named else []
    if holders and holders[-1] is inspect.unwrap(recipe.f):
        return holders[0]
    return recipe.transform(recipe.f, *recipe.args, **recipe.options)


def awaiting_function(make: Function, *args: Any, **options: Any) -> Function:
    """The decorator that calls `make` with a function and these options."""
    with at_user_line(make.__name__):
        inspect.signature(make).bind(None, *args, **options)
    return lambda f: make(f, *args, **options)


def transform(make: Function) -> Function:
    """Declare the transform `make(f, *options)`."""

    @functools.wraps(make)
    def public(f: Any = None, *args: Any, **options: Any) -> Any:
        if f is None:
            return awaiting_function(public, *args, **options)
        made = make(f, *args, **options)
        result = made if isinstance(made, Transformed) else Transformed(made)
        result._recipe = _Recipe(public, f, args, options)
        vars(result)["__name__"] = make.__name__  # Unless `f` has one.
        return functools.update_wrapper(result, f, updated=())

    return public
