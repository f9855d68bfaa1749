"""Subclasses of SciPy's classes whose objects take traced values, as data or later as arguments.

An object made of plain data is SciPy's in all else. One made of traced data has only a *state*: a named tuple of arrays
and options. The methods of that tuple are the bodies of the object's mirrored methods, in both cases.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from staticad.frontend.lines import at_user_line
from staticad.lazy import once
from staticad.numpy._known import unwrapped
from staticad.numpy._mirror import Mirror, is_traced


class _Recipe(NamedTuple):
    state: Any  # The class of states. Its `of` takes one from SciPy's object.
    build: Callable[..., Any] | None  # The body of the constructor, which gives a state.


_RECIPES: dict[type, _Recipe] = {}


def constructs(theirs: type, state: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare the function that makes a `state` of the arguments of the class `theirs`."""

    def declare(build: Callable[..., Any]) -> Callable[..., Any]:
        _RECIPES[theirs] = _Recipe(state, build)
        return build

    return declare


def evaluates(theirs: type, state: type) -> None:
    """Declare a class whose objects are made of plain data only, but take traced arguments."""
    _RECIPES[theirs] = _Recipe(state, None)


def named_mirror(name: str, theirs: Callable[..., Any], body: Callable[..., Any] | None) -> Mirror:
    mirror = Mirror(theirs, body)
    mirror.__name__ = mirror.__qualname__ = name
    return mirror


def _call_plainly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*unwrapped(args), **{name: unwrapped(value) for name, value in kwargs.items()})


class _Mirrored:
    _theirs: Any
    _recipe: _Recipe
    _traced: Any = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        plain = functools.partial(self._theirs.__init__, self)
        vars(self)["_traced"] = named_mirror(self._theirs.__name__, plain, self._recipe.build)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if self._traced is not None and name in self._traced._fields:
            return getattr(self._traced, name)
        made_of = "" if self._traced is None else " made of traced values"
        raise AttributeError(f"{type(self).__name__}{made_of} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if self._traced is not None and name in self._traced._fields:
            with at_user_line(type(self).__name__):
                raise TypeError(f"{name} cannot be changed in an object made of traced values; make a new one")
        super().__setattr__(name, value)

    def _dispatch(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        theirs, state_class = getattr(self._theirs, name), self._recipe.state
        body = vars(state_class).get(name) if state_class else None
        title = self._theirs.__name__ + ("" if name == "__call__" else f".{name}")
        if self._traced is None and not is_traced(args, list(kwargs.values())):
            # SciPy's methods call each other, and expect NumPy's own arrays from those that are not built.
            return Mirror(theirs)(self, *args, **kwargs) if body else _call_plainly(theirs, self, *args, **kwargs)
        state = self._traced or (state_class.of(self) if body else None)
        mirror = named_mirror(title, lambda _, *args, **kwargs: theirs(self, *args, **kwargs), body)
        result = mirror(state, *args, **kwargs)
        if type(result) is not state_class:
            return result
        derived = object.__new__(type(self))
        vars(derived)["_traced"] = result
        return derived


def _method(theirs: type, name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(theirs, name))
    def method(self: _Mirrored, *args: Any, **kwargs: Any) -> Any:
        return self._dispatch(name, args, kwargs)

    return method


def adopting(theirs: Callable[..., Any], module: str) -> Mirror:
    """For a function of SciPy's that is not built and returns an object, which can then take traced arguments."""

    @functools.wraps(theirs)
    def make(*args: Any, **kwargs: Any) -> Any:
        made = theirs(*args, **kwargs)
        made.__class__ = mirrored_class(type(made), module)
        return made

    return Mirror(make)


@once
def mirrored_class(theirs: type, module: str) -> type:
    """A class that is not built refuses traced data, but takes traced arguments if a base class is built."""
    inherited = next((_RECIPES[base].state for base in theirs.__mro__ if base in _RECIPES), None)
    names = [name for name in dir(theirs) if name == "__call__" or not name.startswith("_")]
    methods = {
        name: _method(theirs, name) for name in names if inspect.isfunction(inspect.getattr_static(theirs, name))
    }
    own = {"_theirs": theirs, "_recipe": _RECIPES.get(theirs, _Recipe(inherited, None))}
    return type(
        theirs.__name__, (_Mirrored, theirs), {**methods, **own, "__module__": module, "__doc__": theirs.__doc__}
    )
