"""Shapes as users see them."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.values import Kind, Value
from staticad.ir import FLOAT64, INT64, Dim, DType, Requirement, Size, sizes


def _arithmetic(function: Callable[[Any, Any], Any], *, swap: bool = False, exact: bool = True) -> Callable[..., Any]:
    def method(self: UnknownSize, other: Any) -> Any:
        if exact and isinstance(other, numbers.Integral | UnknownSize):
            pair: tuple[Any, Any] = self._size, other._size if isinstance(other, UnknownSize) else int(other)
            return shown_length(function(*(pair[::-1] if swap else pair)), self._owner)
        if not isinstance(other, numbers.Number | UnknownSize) and not type(other).__module__.startswith("numpy"):
            return NotImplemented
        value = self._traced(FLOAT64)
        return function(other, value) if swap else function(value, other)

    return method


def _modulo(a: Dim, b: Dim) -> Dim:
    return a - a // b * b


def _is_array(x: Any) -> bool:
    return hasattr(x, "__array_function__")  # NumPy's scalars have none.


# On scalars, these ufuncs mean what Python's operators do, so that a length stays a length.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "negative": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


class UnknownSize:
    """A length that only the feed decides. It prints as and equals -1, but stays exact in arithmetic.

    It is no `int`, because Python would then silently compute `1.0 / n` with -1.
    """

    def __init__(self, size: Size, owner: Handle) -> None:
        self._size, self._owner = size, owner

    def _trace(self) -> Trace:
        return trace_for([self._owner]) or default_main_program()

    def _traced(self, dtype: DType = INT64) -> Any:
        """A weak number. What is computed from it has Paddle's meanings only if the array that it measures has."""
        kind = Kind.VARIABLE if self._owner._value.kind is Kind.VARIABLE else Kind.NUMBER
        with at_user_line("shape"):
            node = Value.of_size(self._size).at(dtype)
            return self._trace().new_handle(Value(node, kind, node))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        """To NumPy's and SciPy's ufuncs, it is a traced integer."""
        if any(isinstance(x, Handle) for x in inputs):
            return NotImplemented
        is_operator = method == "__call__" and not kwargs and ufunc.__name__ in _OPERATORS
        if is_operator and not any(map(_is_array, inputs)):
            return _OPERATORS[ufunc.__name__](*(x.item() if hasattr(x, "item") else x for x in inputs))
        return getattr(ufunc, method)(*(x._traced() if isinstance(x, UnknownSize) else x for x in inputs), **kwargs)

    def __repr__(self) -> str:
        return "-1"

    def __eq__(self, other: object) -> bool:
        """As in Paddle, it equals -1 and any unknown length, and no other number. Feeds are then held to that."""
        if _is_array(other):
            return NotImplemented
        if isinstance(other, UnknownSize):
            is_equal, need = True, Requirement(self._size, other._size)
        elif isinstance(other, numbers.Real) and float(other).is_integer() and float(other) >= 0:
            gap = self._size - int(float(other))
            is_equal, need = False, Requirement(1, sizes.maximum(gap, -gap), equal=False)
        else:
            return isinstance(other, numbers.Real) and float(other) == -1
        if is_equal and sizes.differ(need.left, need.right):
            return False
        with at_user_line("=="):
            self._trace().assume(need, Value.of_size(self._size).node)
        return is_equal

    def __hash__(self) -> int:
        return hash(-1)

    def __neg__(self) -> Any:
        return shown_length(-self._size, self._owner)

    def __abs__(self) -> Any:
        return shown_length(sizes.maximum(self._size, -self._size), self._owner)

    def _refuse(self, *_: Any) -> NoReturn:
        raise TypeError(
            f"{self._size} is known only when the program runs: it can be used in shapes, indices and"
            " arithmetic, but not as a Python number. Give the input a fixed size if you need one"
        )

    def _compare(self, other: Any) -> Any:
        return NotImplemented if _is_array(other) else self._refuse()

    __index__ = __int__ = __float__ = __bool__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _compare
    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, swap=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, swap=True)
    __mod__, __rmod__ = _arithmetic(_modulo), _arithmetic(_modulo, swap=True)
    __truediv__ = _arithmetic(operator.truediv, exact=False)
    __rtruediv__ = _arithmetic(operator.truediv, exact=False, swap=True)
    __pow__, __rpow__ = _arithmetic(operator.pow, exact=False), _arithmetic(operator.pow, exact=False, swap=True)


def shown_length(length: Dim, owner: Handle) -> Any:
    return UnknownSize(length, owner) if isinstance(length, Size) else length


class ShapeList(list[Any]):
    """A list of lengths that also equals and joins a tuple of them, as NumPy's code and Paddle's both expect."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | tuple) or len(self) != len(other):
            return False
        # The known lengths go first, since they may settle it.
        pairs = sorted(zip(self, other, strict=True), key=lambda pair: UnknownSize in map(type, pair))
        return all(a == b for a, b in pairs)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self))

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return ShapeList(part) if isinstance(index, slice) else part

    def __add__(self, other: Any) -> ShapeList:
        return ShapeList([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Any) -> ShapeList:
        return ShapeList([*other, *self]) if isinstance(other, list | tuple) else NotImplemented
