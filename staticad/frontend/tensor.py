"""The attributes and operators that Variables, states and traced arrays share."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from staticad.frontend.array_methods import METHODS
from staticad.frontend.calls import apply
from staticad.frontend.lines import is_own, user_line
from staticad.frontend.program import trace_for
from staticad.frontend.protocols import Dispatching, is_sparse, mirror_of, sparse_operation
from staticad.frontend.shapes import ShapeList, shown_length
from staticad.frontend.tensor_methods import named_methods
from staticad.frontend.trace import Handle
from staticad.ir import Array, DType, sizes
from staticad.ops import Original, arithmetic, indexing, linalg, logic
from staticad.ops.promotion import Dialect


def _operator(op: Original[..., Any], ufunc: str, *, swap: bool = False) -> Callable[..., Any]:
    def method(self: Tensor, *others: Any) -> Any:
        if op in (logic.equal, logic.not_equal) and (others[0] is None or isinstance(others[0], str)):
            return NotImplemented
        operands = (*others, self) if swap else (self, *others)
        if others and is_sparse(others[0]):
            return sparse_operation(ufunc, *operands)
        if others and getattr(type(others[0]), "__array_ufunc__", True) is None:  # It asks NumPy to give way.
            return NotImplemented
        return self._operate(op, ufunc, operands)

    return method


def _both_ways(op: Original[..., Any], ufunc: str = "") -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(op, ufunc or op.name), _operator(op, ufunc or op.name, swap=True)


def _shift(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda self, other: mirror_of(ufunc)(self, other), lambda self, other: mirror_of(ufunc)(other, self)


class Tensor(Handle, Dispatching):
    """Every op whose first argument is an array is a method, and so are NumPy's. Where they clash, its dialect wins."""

    _dialect: ClassVar[Dialect] = Dialect.PADDLE
    persistable = False  # Whether it keeps its value between runs.
    __pandas_priority__ = 5000  # Above a DataFrame's, so that pandas' operators give way.

    @property
    def shape(self) -> list[Any]:
        """The length of each axis. An unknown one reads -1, but can be used in shapes and in arithmetic."""
        return ShapeList(shown_length(n, self) for n in self._node.shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self._node.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._node.ndim

    @property
    def size(self) -> Any:
        """The number of elements."""
        return shown_length(sizes.product(self._node.shape), self)

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Any:
        """The bytes that all elements take."""
        return self.size * self.itemsize

    @property
    def T(self) -> Any:
        """The same with all axes reversed."""
        return self._numpy_method("transpose")

    @property
    def mT(self) -> Any:
        """The same with the last two axes swapped."""
        return self.swapaxes(-1, -2)

    @property
    def device(self) -> str:
        """Code that is written to the array API standard asks for this. Where a program runs is settled later."""
        return "cpu"

    def to_device(self, device: Any, /, *, stream: None = None) -> Any:
        """Itself, for the one `device` that there is."""
        np.empty(0, device=device)
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d array has no len()")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return apply(indexing.getitem, self, with_masks_now(index), dialect=self._dialect)

    def _value_now(self, *, steers: bool = True) -> Array | None:
        self._require_open(TypeError)
        trace = trace_for([self])
        return None if trace is None else trace.value_now(self, steers=steers)

    def __bool__(self) -> bool:
        self._require_open(TypeError)
        # Our own functions take shortcuts, as at `gamma == 0`, which would drop the derivative by a traced option.
        if not is_own(sys._getframe(1)) and (value := self._value_now()) is not None:
            return bool(value)
        raise TypeError(
            f"{self.name!r} has no value until the program runs, so Python's if, while, and, or and not cannot"
            f" use it; choose between values with where(condition, a, b) or static.nn.cond, loop with"
            f" static.nn.while_loop, write np.maximum, np.minimum and np.sort for max, min and sorted, or under jit"
            f" make the argument static\n  {user_line()}"
        )

    def _operate(self, op: Original[..., Any], ufunc: str, operands: Sequence[Any]) -> Any:
        return apply(op, *operands)

    def _numpy_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return METHODS[name](self, *args, **kwargs)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __hash__ = object.__hash__
    __neg__, __pos__ = _operator(arithmetic.neg, "negative"), _operator(arithmetic.assign, "positive")
    __abs__, __invert__ = _operator(arithmetic.abs, "absolute"), _operator(logic.bitwise_not, "invert")
    __add__, __radd__ = _both_ways(arithmetic.add)
    __sub__, __rsub__ = _both_ways(arithmetic.subtract)
    __mul__, __rmul__ = _both_ways(arithmetic.multiply)
    __truediv__, __rtruediv__ = _both_ways(arithmetic.divide)
    __floordiv__, __rfloordiv__ = _both_ways(arithmetic.floor_divide)
    __mod__, __rmod__ = _both_ways(arithmetic.remainder)
    __pow__, __rpow__ = _both_ways(arithmetic.pow, "power")
    __matmul__, __rmatmul__ = _both_ways(linalg.matmul)
    __and__, __rand__ = _both_ways(logic.bitwise_and)
    __or__, __ror__ = _both_ways(logic.bitwise_or)
    __xor__, __rxor__ = _both_ways(logic.bitwise_xor)
    __lshift__, __rlshift__ = _shift(np.left_shift)
    __rshift__, __rrshift__ = _shift(np.right_shift)
    __eq__, __ne__ = _operator(logic.equal, "equal"), _operator(logic.not_equal, "not_equal")
    __lt__, __le__ = _operator(logic.less_than, "less"), _operator(logic.less_equal, "less_equal")
    __gt__, __ge__ = _operator(logic.greater_than, "greater"), _operator(logic.greater_equal, "greater_equal")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


for _name, _method in named_methods().items():
    setattr(Tensor, _name, _method)


def with_masks_now(index: Any) -> Any:
    """The index with its computed masks as plain ones, where they have values: under a derivative alone."""
    if type(index) is tuple:
        return tuple(map(with_masks_now, index))
    is_mask = isinstance(index, Tensor) and index._cell is None and index.dtype.kind == "b" and index.ndim
    return index if not is_mask or (value := index._value_now()) is None else value
