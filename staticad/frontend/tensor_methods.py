"""The methods of a Tensor that are Paddle's functions or NumPy's methods, and the choice where both have a name."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from staticad import ops
from staticad.frontend import further_arguments, tensor_names
from staticad.frontend.array_methods import METHODS
from staticad.frontend.calls import lift
from staticad.lazy import lacking
from staticad.ops.promotion import Dialect

_PADDLES_METHODS = {
    name: further_arguments.FUNCTIONS.get(name) or lift(op)
    for name, op in ops.ORIGINALS.items()
    if ("tensor" in op.namespaces or "linalg" in op.namespaces)
    and next(iter(op.signature.parameters.values())).annotation in ("Node", "Operand")
}
_PADDLES_METHODS |= {
    alias: _PADDLES_METHODS[name]
    for alias, name in tensor_names.ALIASES.items()
    if name in _PADDLES_METHODS and alias not in METHODS
}


_signature = functools.cache(inspect.signature)


def _takes(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Where Paddle has a flag or an axis in second place, NumPy may have a dtype, a word or an array."""
    try:
        given = _signature(function).bind(*args, **kwargs).arguments
    except TypeError:
        return False
    return not any(isinstance(given.get(name), int) for name in ("dtype", "kind", "order", "out"))


def _shared_method(name: str) -> Callable[..., Any]:
    """A call that only one of the two libraries would take means what it means there."""
    numpys, is_shared = METHODS[name], name in _PADDLES_METHODS or name in tensor_names.METHOD_HOMES

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        for_paddle = {"keepdim" if key == "keepdims" else key: value for key, value in kwargs.items()}
        for_numpy = {"keepdims" if key == "keepdim" else key: value for key, value in kwargs.items()}
        fits_numpy = not is_shared or _takes(numpys, (self, *args), for_numpy)
        if not is_shared or (fits_numpy and self._dialect is Dialect.NUMPY):
            return self._numpy_method(name, *args, **for_numpy)
        paddles = _PADDLES_METHODS.get(name) or tensor_names.loaded_method(name)
        has_more_forms = name == "reshape" or (name == "transpose" and len(args) != 2)
        if fits_numpy and (has_more_forms or not _takes(paddles, (self, *args), for_paddle)):
            return numpys(self, *args, **for_numpy)
        return paddles(self, *args, **for_paddle)

    method.__name__, method.__doc__ = name, _PADDLES_METHODS.get(name, numpys).__doc__
    return method


class _Absent:
    """In place of a method of Paddle's that is not built. A `__getattr__` would slow down every other attribute."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        return lacking("staticad.Tensor")(self._name)


def named_methods() -> dict[str, Any]:
    """The attributes of the class, by name."""
    methods: dict[str, Any] = {name: _Absent(name) for name in tensor_names.ABSENT_METHODS.split()}
    methods |= {name: tensor_names.MethodOnDemand(name) for name in tensor_names.METHOD_HOMES}
    return methods | _PADDLES_METHODS | {name: _shared_method(name) for name in METHODS}
