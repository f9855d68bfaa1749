"""Variables, and the one mechanism by which every op is applied to them or to plain arrays."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from staticad import ops
from staticad.engines import NumpyEngine
from staticad.frontend import conversion
from staticad.frontend.handles import Handle
from staticad.frontend.program import Program, default_main_program, escaped, program_for
from staticad.frontend.shapes import ShapeList, UnknownSize, shown_length
from staticad.ir import Builder, DType, Graph, Node, Size, building, results, sizes
from staticad.ops import Original, arithmetic, indexing, linalg, logic, shapes, updating
from staticad.transforms.lower import lower

_PYTHON_ARITHMETIC = ("add", "subtract", "multiply", "divide", "neg", "pow", "abs", "floor_divide", "remainder")


@contextmanager
def at_user_line(what: str) -> Iterator[None]:
    """Stamp new nodes with the user's line, and name `what` and that line in any error about the arguments."""
    source = conversion.user_line(what)
    try:
        with building(Builder(source)):
            yield
    except (ValueError, TypeError, IndexError) as error:
        # The frames below here are the library's, and say nothing that the message does not.
        raise type(error)(f"{what}: {error}\n  {source}") from None


def record(program: Program, node: Node, op_name: str | None = None) -> Variable:
    variable = Variable(node, program._new_name(op_name or node.op.name), program)
    program._variables[node] = variable
    return variable


def apply(op: Original[..., Any], *args: Any, on_behalf_of: str = "", **kwargs: Any) -> Any:
    """Record `op` in the Program of its arguments. If there is none, compute it and return NumPy arrays."""
    with at_user_line(on_behalf_of or op.name):
        given = op.signature.bind(*args, **kwargs).arguments
        everything = list(conversion.leaves(list(given.values())))
        program = program_for(x for x in everything if isinstance(x, Handle))
        if program is None and any(isinstance(x, UnknownSize) for x in everything):
            raise ValueError("an unknown size can be used only under the guard of its Program")
        converter = conversion.Converter(program, everything)
        arguments = converter.arguments(op, given)
        nodes = results(op.record(arguments))
        if converter.lost_precision(op, nodes):
            nodes = results(op.record(converter.widened(op, arguments)))
        if program is not None and converter.has_numbers_only and op.name in _PYTHON_ARITHMETIC:
            program._numbers.update(nodes)
        values: list[Any] = _evaluate(nodes) if program is None else [record(program, node, op.name) for node in nodes]
    return values if op.multiple_results else values[0]


def _evaluate(nodes: Sequence[Node]) -> list[Any]:
    return NumpyEngine().compile(Graph.of(lower(nodes, optimize=False))).specialize({})([])


def lift(op: Original[..., Any]) -> Callable[..., Any]:
    """The public function for `op`, with its signature and Paddle's `name`, which is accepted and ignored."""

    def function(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        # np.sum(variable) and the like call the method, and pass None for the options they were not given.
        return apply(op, *args, **{k: v for k, v in kwargs.items() if v is not None or k not in ("out", "dtype")})

    shown = [
        p.replace(annotation=p.empty)
        for p in op.signature.parameters.values()
        if p.annotation not in conversion.SUPPLIED
    ]
    name = inspect.Parameter("name", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(function)["__signature__"] = inspect.Signature([*shown, name])
    function.__name__ = function.__qualname__ = op.name
    function.__doc__ = op.body.__doc__
    return function


def lifted(namespace: str) -> dict[str, Callable[..., Any]]:
    return {op.name: lift(op) for op in ops.ORIGINALS if namespace in op.namespaces}


def _operator(op: Original[..., Any], *, swap: bool = False) -> Callable[..., Any]:
    def method(self: Tensor, *others: Any) -> Any:
        if op in (logic.equal, logic.not_equal) and (others[0] is None or isinstance(others[0], str)):
            return NotImplemented
        return apply(op, *others, self) if swap else apply(op, self, *others)

    return method


_UFUNC_NAMES = {
    "absolute": "abs", "fabs": "abs", "negative": "neg", "positive": "assign", "power": "pow", "less": "less_than",
    "greater": "greater_than", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "arctan2": "atan2",
    "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh", "rint": "round",
    "invert": "bitwise_not", "expit": "sigmoid",
}  # fmt: skip
_TENSOR_OPS = {op.name: op for op in ops.ORIGINALS if "tensor" in op.namespaces}


class Tensor(Handle):
    """What Variables and parameters share. Every op whose first argument is an array is also a method."""

    @property
    def shape(self) -> list[Any]:
        """The length of each axis. An unknown one reads -1, but can be used in shapes and in arithmetic."""
        return ShapeList(shown_length(n, self._size_as_variable) for n in self._node.shape)

    def _size_as_variable(self, size: Size) -> Variable:
        with at_user_line("shape"):
            return record(program_for([self]) or default_main_program(), conversion.size_as_float(size))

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
        return shown_length(sizes.product(self._node.shape), self._size_as_variable)

    @property
    def T(self) -> Any:
        """The same with all axes reversed."""
        return apply(shapes.transpose, self, range(self.ndim)[::-1])

    def astype(self, dtype: Any) -> Any:
        """The same values as `dtype`."""
        return apply(arithmetic.cast, self, dtype)

    def reshape(self, *shape: Any) -> Any:
        """The same elements in a new shape, given as a list or length by length."""
        return apply(shapes.reshape, self, shape[0] if len(shape) == 1 else shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def __iter__(self) -> Iterator[Any]:
        return iter(list(apply(shapes.unstack, self)))

    def __len__(self) -> int:
        if self._program is None or not self._program._transforms or not self.ndim:
            raise TypeError("a Variable has no len(); use shape[0]")
        return operator.index(self.shape[0])

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self.name!r} has no value until the program runs, so Python's if, while, and, or and not cannot"
            f" use it; choose between values with where(condition, a, b) or static.nn.cond, loop with"
            f" static.nn.while_loop, or under jit make the argument static\n  {conversion.user_line()}"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        op = _TENSOR_OPS.get(_UFUNC_NAMES.get(ufunc.__name__, ufunc.__name__))
        if op is None or method != "__call__" or kwargs:
            raise TypeError(f"numpy.{ufunc.__name__} cannot be applied to a Variable this way; use staticad's own ops")
        return apply(op, *inputs)

    __hash__ = object.__hash__
    __getitem__ = _operator(indexing.getitem)
    __neg__, __pos__, __abs__ = _operator(arithmetic.neg), _operator(arithmetic.assign), _operator(arithmetic.abs)
    __add__, __radd__ = _operator(arithmetic.add), _operator(arithmetic.add, swap=True)
    __sub__, __rsub__ = _operator(arithmetic.subtract), _operator(arithmetic.subtract, swap=True)
    __mul__, __rmul__ = _operator(arithmetic.multiply), _operator(arithmetic.multiply, swap=True)
    __truediv__, __rtruediv__ = _operator(arithmetic.divide), _operator(arithmetic.divide, swap=True)
    __floordiv__, __rfloordiv__ = _operator(arithmetic.floor_divide), _operator(arithmetic.floor_divide, swap=True)
    __mod__, __rmod__ = _operator(arithmetic.remainder), _operator(arithmetic.remainder, swap=True)
    __pow__, __rpow__ = _operator(arithmetic.pow), _operator(arithmetic.pow, swap=True)
    __matmul__, __rmatmul__ = _operator(linalg.matmul), _operator(linalg.matmul, swap=True)
    __eq__, __ne__ = _operator(logic.equal), _operator(logic.not_equal)
    __lt__, __le__ = _operator(logic.less_than), _operator(logic.less_equal)
    __gt__, __ge__ = _operator(logic.greater_than), _operator(logic.greater_equal)
    __and__ = __rand__ = _operator(logic.bitwise_and)
    __or__ = __ror__ = _operator(logic.bitwise_or)
    __xor__ = __rxor__ = _operator(logic.bitwise_xor)
    __invert__ = _operator(logic.bitwise_not)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


for _name, _op in _TENSOR_OPS.items():
    if next(iter(_op.signature.parameters.values())).annotation in ("Node", "Operand") and not hasattr(Tensor, _name):
        setattr(Tensor, _name, lift(_op))


class Variable(Tensor):
    """A value in a Program. It has a shape and a dtype, and gets its elements when the Program runs."""

    _program: Program

    @property
    def stop_gradient(self) -> bool:
        """If true, a derivative taken from now on treats it as a constant, unless it is by this very Variable."""
        return self._node in self._program._cuts

    @stop_gradient.setter
    def stop_gradient(self, value: bool) -> None:
        (self._program._cuts.add if value else self._program._cuts.discard)(self._node)

    def __setitem__(self, index: Any, value: Any) -> None:
        """From now on this Variable names the changed value. What was computed from it before stays as it was."""
        changed = apply(updating.setitem, self, index, value)
        variables = changed._program._variables
        variables[self._node] = Variable(self._node, self._name, self._program)
        self._node, self._name, self._program = changed._node, changed._name, changed._program
        variables[self._node] = self

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        if self._node not in self._program._variables:
            raise TypeError(*escaped(self).args)
        remedy = (
            "use staticad's ops, not NumPy's or SciPy's, and to index an array by it, to_tensor(array)[index]"
            if self._program._transforms
            else "fetch it with Executor.run"
        )
        raise TypeError(f"{self.name!r} has no value until the program runs; {remedy}\n  {conversion.user_line()}")

    __float__ = __int__ = numpy = __array__
