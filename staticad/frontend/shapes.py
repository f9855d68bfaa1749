"""Shapes as users see them."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from staticad.ir import Dim, Size


def _arithmetic(function: Callable[[Any, Any], Any], *, swap: bool = False, exact: bool = True) -> Callable[..., Any]:
    def method(self: UnknownSize, other: Any) -> Any:
        if exact and isinstance(other, numbers.Integral | UnknownSize):
            pair: tuple[Any, Any] = self._size, other._size if isinstance(other, UnknownSize) else int(other)
            return shown_length(function(*(pair[::-1] if swap else pair)), self._as_variable)
        if not isinstance(other, numbers.Real | UnknownSize) and not type(other).__module__.startswith("numpy"):
            return NotImplemented
        value = self._as_variable(self._size)
        return function(other, value) if swap else function(value, other)

    return method


def _modulo(a: Dim, b: Dim) -> Dim:
    return a - a // b * b


class UnknownSize:
    """A length that only the feed decides. It prints as and equals -1, but stays exact in arithmetic.

    It is no `int`, because Python would then silently compute `1.0 / n` with -1.
    """

    __array_ufunc__ = None

    def __init__(self, size: Size, as_variable: Callable[[Size], Any]) -> None:
        self._size, self._as_variable = size, as_variable

    def __repr__(self) -> str:
        return "-1"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UnknownSize) or (isinstance(other, numbers.Real) and float(other) == -1)

    def __hash__(self) -> int:
        return hash(-1)

    def __neg__(self) -> Any:
        return shown_length(-self._size, self._as_variable)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"{self._size} is known only when the program runs: it can be used in shapes, indices and"
            " arithmetic, but not as a Python number. Give the input a fixed size if you need one"
        )

    __index__ = __int__ = __float__ = __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swap=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, swap=True)
    __mod__, __rmod__ = _arithmetic(_modulo), _arithmetic(_modulo, swap=True)
    __truediv__ = _arithmetic(operator.truediv, exact=False)
    __rtruediv__ = _arithmetic(operator.truediv, exact=False, swap=True)
    __pow__, __rpow__ = _arithmetic(operator.pow, exact=False), _arithmetic(operator.pow, exact=False, swap=True)


def shown_length(length: Dim, as_variable: Callable[[Size], Any]) -> Any:
    return UnknownSize(length, as_variable) if isinstance(length, Size) else length


class ShapeList(list[Any]):
    """A list of lengths that also equals the tuple of them, as scripts for either version of Paddle expect."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other
