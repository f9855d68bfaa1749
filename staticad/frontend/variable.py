"""Variables, and the methods and operators that they share with states and traced arrays."""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from staticad import ops
from staticad.frontend import further_arguments, tensor_names
from staticad.frontend.array_methods import METHODS
from staticad.frontend.calls import apply, lift
from staticad.frontend.lines import at_user_line, foreign_caller, is_own, user_line
from staticad.frontend.program import trace_for
from staticad.frontend.protocols import Dispatching, deferral_of_scipy, is_sparse, mirror_of, sparse_operation
from staticad.frontend.shapes import ShapeList, shown_length
from staticad.frontend.trace import Frame, Handle
from staticad.frontend.values import Kind
from staticad.ir import Array, DType, Node, sizes
from staticad.lazy import lacking
from staticad.ops import Original, arithmetic, indexing, linalg, logic, updating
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


def with_masks_now(index: Any) -> Any:
    """The index with its computed masks as plain ones, where they have values: under a derivative alone."""
    if type(index) is tuple:
        return tuple(map(with_masks_now, index))
    is_mask = isinstance(index, Variable) and index.dtype.kind == "b" and index.ndim
    return index if not is_mask or (value := index._value_now()) is None else value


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

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Any:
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


for _name in tensor_names.ABSENT_METHODS.split():
    setattr(Tensor, _name, _Absent(_name))
for _name in tensor_names.METHOD_HOMES:
    setattr(Tensor, _name, tensor_names.MethodOnDemand(_name))
for _name in _PADDLES_METHODS | METHODS:
    setattr(Tensor, _name, _shared_method(_name) if _name in METHODS else _PADDLES_METHODS[_name])


class Variable(Tensor, kinds=(Kind.VARIABLE,)):
    """A value in a Program. It has a shape and a dtype, and gets its elements when the Program runs."""

    _frame: Frame
    _on_assignment: Callable[[Any], None] | None = None  # Set on the target of `state.value[i] = x`.

    @property
    def stop_gradient(self) -> bool:
        """If true, a derivative taken from now on treats it as a constant, unless it is by this very Variable."""
        return self._node in self._cuts()

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        (self._cuts().update if value else self._cuts().difference_update)(self._value.nodes)

    def _cuts(self) -> set[Node]:
        """Under the guard of a clone, they are the clone's."""
        top = (trace_for([self]) or self._frame.trace).frames[0]
        return top.cuts if self._node in top.handles else self._frame.cuts

    def __setitem__(self, index: Any, value: Any) -> None:
        """From now on this Variable names the changed value. What was computed from it before stays as it was."""
        self._become(apply(updating.setitem, self, index, value))
        if self._on_assignment is not None:
            self._on_assignment(self)

    def _become(self, other: Variable) -> None:
        """Take over the value and the name of `other`, and leave the old ones to a new handle."""
        trace = other._frame.trace
        own, *inner = trace.frames[trace.frames.index(self._frame) if self._frame in trace.frames else 0 :]
        with at_user_line("assignment"):
            if any(frame.index is not None for frame in inner):
                raise ValueError(
                    f"{self.name!r} was made outside this loop or map, whose body is traced only once, so the write"
                    " would be lost; carry the array through the loop or return it, or write to a copy"
                )
        trace.declare(type(self)(self._value, self._name, own))
        self._value, self._name = other._value._replace(kind=self._value.kind), other._name
        self._is_written = True
        self._frame = next((frame for frame in reversed(inner) if not frame.is_plain), own)
        trace.declare(self)

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        if (deferral := deferral_of_scipy()) is not None:
            return deferral
        if self.dtype.kind in "ib" and (value := self._value_now()) is not None:  # These have no derivative to drop.
            return np.array(value, *args[:1])
        return self.numpy()

    def numpy(self, *args: Any, **kwargs: Any) -> NoReturn:
        """An error, since it has no value yet."""
        self._require_open(TypeError)
        if caller := foreign_caller():
            raise TypeError(
                f"{self.name!r} has no value until the program runs, but {caller} needs one; import staticad.numpy"
                " and staticad.scipy in place of NumPy and SciPy. If you did, it is not built for traced values: write"
                f" it with the functions that are, or call it through static.py_func\n  {user_line()}"
            )
        remedy = (
            "import staticad.numpy and staticad.scipy in place of NumPy, SciPy and math; write x.astype(float) for"
            " float(x) or np.float64(x), array @ x for array.dot(x), and to_tensor(array)[index] to index an array"
            " by it"
            if len(self._frame.trace.frames) > 1
            else "fetch it with Executor.run"
        )
        if self.dtype.kind == "i" and len(self._frame.trace.frames) > 1:
            remedy = (
                "to index a list, or an array that was made outside the function, write to_tensor(array)[index];"
                " for range or a shape, use func.fori_loop or make the argument static; and import staticad.numpy and"
                " staticad.scipy in place of NumPy, SciPy and math"
            )
        raise TypeError(f"{self.name!r} has no value until the program runs; {remedy}\n  {user_line()}")

    def __format__(self, spec: str) -> str:
        """Text drops no derivative, so it shows the value where there is one."""
        if self._frame.is_open and (value := self._value_now(steers=False)) is not None:
            return format(value[()], spec)
        if spec:
            raise TypeError(f"{self.name!r} has no value until the program runs; use static.Print\n  {user_line()}")
        return repr(self)

    def __int__(self) -> int:
        """Unlike `float`, it drops no derivative."""
        value = self._value_now()
        return int(self.numpy() if value is None else value)

    def __index__(self) -> int:
        value = self._value_now() if self.dtype.kind == "i" and not self.ndim else None
        return int(self.numpy() if value is None else value)

    __float__ = __complex__ = item = tolist = numpy
