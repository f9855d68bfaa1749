"""What stands for a NumPy array or a Python number in a traced function. It means what that would, views included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple, NoReturn

import numpy as np

from staticad.frontend.array_methods import METHODS
from staticad.frontend.calls import apply
from staticad.frontend.conversion import plain
from staticad.frontend.lines import at_user_line
from staticad.frontend.trace import Handle
from staticad.frontend.ufuncs import UFUNCS, as_numpy, kind_of
from staticad.frontend.values import Kind, Value
from staticad.frontend.variable import Variable
from staticad.ir import FLOAT64, INT64, Node, sizes, toposort
from staticad.ops import Original, arithmetic, auxiliary, indexing, linalg, logic, shapes, updating
from staticad.ops import complex as complex_ops
from staticad.ops.promotion import Dialect

_RESHAPES = ("reshape", "ravel", "squeeze")
_MAY_OVERFLOW = ("add", "subtract", "multiply", "power")


class _View(NamedTuple):
    """`take(parent)` gives the view's elements, and `put(parent, elements)` the parent's once they have changed.

    `mimic` makes the same view of a NumPy array.
    """

    parent: TracedArray
    take: Callable[[Any], Any]
    put: Callable[[Any, Any], Any]
    mimic: Callable[[Any], Any]


def _in_place(ufunc: str) -> Callable[[TracedArray, Any], Any]:
    def method(self: TracedArray, other: Any) -> Any:
        if self._value.kind is not Kind.ARRAY:
            return NotImplemented
        result = UFUNCS[ufunc](self, other)
        with at_user_line(f"{ufunc} in place"):
            if result.ndim != self.ndim or any(map(sizes.differ, result._node.shape, self._node.shape)):
                raise ValueError(f"{result._node.type} does not fit into {self._node.type}; write `a = a + b`")
            if not np.can_cast(result.dtype, self.dtype, "same_kind"):
                raise TypeError(f"{result.dtype} cannot be stored in an array of {self.dtype}; write `a = a + b`")
        fits = result._node.type == self._node.type and result._value.is_weak == self._value.is_weak
        self._store(result if fits else as_numpy(updating.setitem, self, ..., result))
        return self

    return method


class TracedArray(Variable, kinds=(Kind.ARRAY, Kind.SCALAR, Kind.NUMBER)):
    """A write to a view goes up to the array that owns the elements. Other views take theirs again when next read."""

    _dialect = Dialect.NUMPY
    _view: _View | None = None
    _owner: TracedArray
    _seen: Node  # The owner's node when the view last took its elements.
    _maybe_shared: list[TracedArray] | None = None  # The owners that NumPy might have given the same memory.
    _is_in_doubt = False  # Whether one of those has been written to.

    @property
    def _root(self) -> TracedArray:
        return self if self._view is None else self._owner

    def _operand(self) -> Value:
        if self._root._is_in_doubt:
            raise ValueError(
                "an array or its reshaped form was written to, and whether NumPy would change the other depends on the"
                " layout in memory; call copy() before reshaping to share the elements, or after it to keep them apart"
            )
        stale, view = [], self
        while view._view is not None and view._seen is not view._owner._node:
            stale.append((view, view._view))
            view = view._view.parent
        for view, link in reversed(stale):
            view._value, view._seen = link.take(link.parent)._value._replace(kind=Kind.ARRAY), view._owner._node
        return self._value

    def _viewed(self, view: Any, *link: Callable[..., Any]) -> Any:
        if isinstance(view, TracedArray) and self._value.kind is Kind.ARRAY:
            view._value, view._view = view._value._replace(kind=Kind.ARRAY), _View(self, *link)
            view._owner, view._seen = self._root, self._root._node
        return view

    def _store(self, elements: Any) -> None:
        """Replace all of its elements."""
        array = self
        while array._view is not None:
            elements, array = array._view.put(array._view.parent, elements), array._view.parent
        array._become(elements)
        for other in array._maybe_shared or ():
            other._is_in_doubt = other is not array

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        items = index if isinstance(index, tuple) else (index,)
        if not all(map(_is_basic, items)) or not (part.ndim or any(item is ... for item in items)):
            return part
        return self._viewed(
            part,
            lambda parent: as_numpy(indexing.getitem, parent, index),
            lambda parent, elements: as_numpy(updating.setitem, parent, index, elements),
            lambda array: array[tuple(0 if isinstance(item, Handle) else plain(item) for item in items)],
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        self._store(as_numpy(updating.setitem, self, index, value))
        if self._root._on_assignment is not None:
            self._root._on_assignment(self._root)

    def _numpy_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = METHODS[name](self, *args, **kwargs)
        if name == "sort":
            self._store(result)
            return None
        if name == "astype" and not kwargs.get("copy", True) and result.dtype == self.dtype:
            return self
        if name in ("copy", "astype") and self._value.kind is Kind.ARRAY:
            result._value = result._value._replace(kind=Kind.ARRAY)
        if not isinstance(result, TracedArray) or result._view is not None:
            return result
        if name == "diagonal":
            same = methodcaller(name, *args, **kwargs)
            return self._viewed(result, same, _refuse_diagonal, same)
        if name == "transpose":
            order = np.arange(self.ndim)[list(result._node.attrs["perm"])]
            same, back = methodcaller(name, order), np.argsort(order)
            return self._viewed(result, same, lambda _, elements: as_numpy(shapes.transpose, elements, back), same)
        if name not in _RESHAPES:
            return result
        shape = result.shape
        mimic = methodcaller("ravel") if name == "ravel" else methodcaller("reshape", shape)
        is_view = self._is_viewed_by(name, result, mimic)
        if is_view is None:
            result._maybe_shared = self._root._maybe_shared = self._root._maybe_shared or [self._root]
            result._maybe_shared.append(result)
        if not is_view:
            return result
        return self._viewed(result, lambda parent: as_numpy(shapes.reshape, parent, shape), _reshaped_back, mimic)

    def _is_viewed_by(self, name: str, reshaped: TracedArray, mimic: Callable[[Any], Any]) -> bool | None:
        """Whether NumPy would reshape it without a copy. None if that depends on how it laid out some result."""
        if name != "ravel" and _long_axes(self._node) == _long_axes(reshaped._node):
            return True
        owner, links = self, []
        while owner._view is not None:
            links.append(owner._view)
            owner = owner._view.parent
        if _may_be_transposed(owner._node, self._frame.trace.transposed) or (
            links and sizes.symbols(owner._node.shape)
        ):
            return None
        if not links:
            return True
        array = whole = np.empty(owner.shape, bool)
        for link in reversed(links):
            array = link.mimic(array)
        return bool(np.may_share_memory(mimic(array), whole))

    def _operate(self, op: Original[..., Any], ufunc: str, operands: Sequence[Any]) -> Any:
        if not all(map(_is_python_number, operands)):
            return UFUNCS[ufunc](*operands)
        if op not in (*logic.COMPARISONS, logic.bitwise_and, logic.bitwise_or, logic.bitwise_xor):
            operands = [_as_number(as_numpy(arithmetic.cast, x, INT64)) if kind_of(x) == "b" else x for x in operands]
        result = UFUNCS[ufunc](*operands)
        counts = ufunc in ("add", "subtract") and any(isinstance(x, int) and abs(x) < 2**16 for x in operands)
        if ufunc in _MAY_OVERFLOW and result.dtype == INT64 and not counts:  # Python's integers never wrap.
            estimate = apply(op, *(apply(arithmetic.cast, x, FLOAT64) for x in operands))
            result = apply(auxiliary.whole_number, result, estimate, INT64, on_behalf_of=op.name)
        return _as_number(result)

    @property
    def real(self) -> Any:
        """The real part. Writing to it changes this array."""
        if kind_of(self) != "c":
            return self
        return self._part(complex_ops.real, lambda parent, part: as_numpy(complex_ops.complex_from, part, parent.imag))

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Any:
        """The imaginary part. Writing to it changes this array."""
        if kind_of(self) != "c":
            return as_numpy(complex_ops.imag, self)
        return self._part(complex_ops.imag, lambda parent, part: as_numpy(complex_ops.complex_from, parent.real, part))

    @imag.setter
    def imag(self, value: Any) -> None:
        if kind_of(self) != "c":
            raise TypeError("a real array has no imaginary part to set")
        self.imag[...] = value

    def _part(self, op: Original[..., Any], put: Callable[[Any, Any], Any]) -> Any:
        return self._viewed(as_numpy(op, self), lambda parent: as_numpy(op, parent), put, lambda array: array)

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        if self._value.kind is Kind.ARRAY:
            self[...] = value

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ifloordiv__, __imod__ = _in_place("divide"), _in_place("floor_divide"), _in_place("remainder")
    __iand__, __ior__, __ixor__ = _in_place("bitwise_and"), _in_place("bitwise_or"), _in_place("bitwise_xor")
    __ipow__, __imatmul__ = _in_place("power"), _in_place("matmul")


def _is_python_number(x: Any) -> bool:
    return x._value.kind is Kind.NUMBER if isinstance(x, Handle) else Kind.of(x) is Kind.NUMBER


def _as_number(x: Any) -> Any:
    x._value = Value(x._node, Kind.NUMBER, x._node)
    return x


def _is_basic(item: Any) -> bool:
    """Whether NumPy makes a view for this item of an index."""
    if isinstance(item, Handle):
        return item._value.kind in (Kind.NUMBER, Kind.SCALAR)
    return not isinstance(item, list | tuple | range) and not hasattr(item, "__array_function__")


def _long_axes(x: Node) -> list[sizes.Dim]:
    return [n for n in x.shape if n != 1]


def _may_be_transposed(x: Node, known: dict[Node, bool]) -> bool:
    """NumPy lays out the result of most ops as their operands are, and that of an array index in ways of its own."""

    def models(node: Node) -> Sequence[Node]:
        is_fresh = node.op.multiple_results or node.op in (linalg.matmul, shapes.reshape, arithmetic.assign)
        if node in known or is_fresh or len(_long_axes(node)) < 2:
            return ()
        return node.inputs[:1] if node.op is updating.setitem else node.inputs

    for node in toposort([x], models):
        sources = models(node)
        turns = node.op is shapes.transpose or (node.op is indexing.getitem and len(sources) > 1)
        known.setdefault(node, any(turns or known[source] for source in sources))
    return known[x]


def _reshaped_back(parent: TracedArray, elements: Any) -> Any:
    return as_numpy(shapes.reshape, elements, parent.shape)


def _refuse_diagonal(*_: Any) -> NoReturn:
    with at_user_line("assignment"):
        raise ValueError("a diagonal is read-only, as in NumPy; assign to a[range(n), range(n)]")
