"""What stands for a NumPy array or a Python number in a traced function. It means what that would, views included."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple, NoReturn

import numpy as np

from staticad.frontend import python_numbers
from staticad.frontend.array_methods import METHODS, lengths_given
from staticad.frontend.conversion import plain
from staticad.frontend.flat import Flat
from staticad.frontend.layouts import can_reshape, long_axes, may_be_transposed
from staticad.frontend.lines import at_user_line
from staticad.frontend.tensor import with_masks_now
from staticad.frontend.trace import Handle
from staticad.frontend.ufuncs import UFUNCS, as_numpy, kind_of
from staticad.frontend.values import Kind, Value
from staticad.frontend.variable import Variable
from staticad.frontend.windows import distance, is_traced_slice
from staticad.ir import Node, real_dtype, sizes
from staticad.ops import Original, arithmetic, indexing, shapes, updating
from staticad.ops import complex as complex_ops
from staticad.ops.promotion import Dialect

_RESHAPES = ("reshape", "ravel", "squeeze")
_LAYOUT_IN_DOUBT = (
    "an array or its reshaped form was written to, and whether NumPy would change the other depends on the"
    " layout in memory; call copy() before reshaping to share the elements, or after it to keep them apart"
)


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
        result = (UFUNCS.get(ufunc) or getattr(np, ufunc))(self, other)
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
    _doubt = ""  # Why it cannot be read any more, as when one of those has been written to.
    _before_write: Callable[[], Any] | None = None

    @property
    def _root(self) -> TracedArray:
        return self if self._view is None else self._owner._root

    def _operand(self) -> Value:
        root = self._root
        if root._doubt:
            raise ValueError(root._doubt)
        stale, view = [], self
        while view._view is not None and view._seen is not root._node:
            stale.append((view, view._view))
            view = view._view.parent
        for view, link in reversed(stale):
            view._value, view._seen = link.take(link.parent)._value._replace(kind=Kind.ARRAY), root._node
        return self._value

    def _viewed(self, view: Any, *link: Callable[..., Any]) -> Any:
        if isinstance(view, TracedArray) and self._value.kind is Kind.ARRAY:
            view._value, view._view = view._value._replace(kind=Kind.ARRAY), _View(self, *link)
            view._owner, view._seen = self._root, self._root._node
        return view

    def _read_only_view(self, take: Callable[[Any], Any], mimic: Callable[[Any], Any], complaint: str) -> Any:
        def refuse(*_: Any) -> NoReturn:
            with at_user_line("assignment"):
                raise ValueError(complaint)

        return self._viewed(take(self), take, refuse, mimic)

    def _adopt(self, copy: TracedArray) -> None:
        """From now on `copy`, which has equal elements, and its views are views of this array."""
        self._viewed(copy, lambda parent: parent, lambda _, elements: elements, lambda array: array)

    def _store(self, elements: Any) -> None:
        """Replace all of its elements."""
        if self._root._before_write is not None:
            self._root._before_write()
        array = self
        while array._view is not None:
            elements, array = array._view.put(array._view.parent, elements), array._view.parent
        array._become(elements)
        for other in array._maybe_shared or ():
            other._doubt = "" if other is array else _LAYOUT_IN_DOUBT

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            with at_user_line("getitem"):
                raise TypeError(f"an array has no column {index!r}; to keep a table's names, pass it as dict(table)")
        part = super().__getitem__(index)
        items = index if isinstance(index, tuple) else (index,)
        if not all(map(_is_basic, items)) or not (part.ndim or any(item is ... for item in items)):
            return part
        items = tuple(map(_with_own_bounds, items))
        return self._viewed(
            part,
            lambda parent: as_numpy(indexing.getitem, parent, items),
            lambda parent, elements: as_numpy(updating.setitem, parent, items, elements),
            lambda array: array[tuple(map(_at_some_position, items))],
        )

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            written = as_numpy(updating.setitem, self, index, value)
        except (TypeError, ValueError):  # Only now, since a plain mask is compiled in, and a computed one is not.
            written = None
        self._store(as_numpy(updating.setitem, self, with_masks_now(index), value) if written is None else written)
        if self._root._on_assignment is not None:
            self._root._on_assignment(self._root)

    def _numpy_method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name == "diagonal":
            return self._read_only_view(
                lambda parent: METHODS[name](parent, *args, **kwargs),
                methodcaller(name, *args, **kwargs),
                "a diagonal is read-only, as in NumPy; assign to a[range(n), range(n)], or use fill_diagonal",
            )
        result = METHODS[name](self, *args, **kwargs)
        if name in ("sort", "partition"):
            self[...] = result
            return None
        if name == "astype" and not kwargs.get("copy", True) and result.dtype == self.dtype:
            return self
        if name in ("copy", "astype") and self._value.kind is Kind.ARRAY:
            result._value = result._value._replace(kind=Kind.ARRAY)
        if name == "reshape" and 0 in plain(lengths_given(args)) and 0 not in self._node.shape:
            with at_user_line("reshape"):  # To Paddle, a zero keeps a length.
                raise ValueError(f"{self._node.type} is not empty, so no length of its new shape can be 0")
        if name == "reshape" and kwargs.get("copy") is not None:
            return self._reshaped_as_asked(*args, **kwargs)
        if not isinstance(result, TracedArray) or result._view is not None:
            return result
        if name == "transpose":
            order = np.arange(self.ndim)[list(result._node.attrs["perm"])]
            same, back = methodcaller(name, order), np.argsort(order)
            return self._viewed(result, same, lambda _, elements: as_numpy(shapes.transpose, elements, back), same)
        if name not in _RESHAPES:
            return result
        shape = result.shape
        mimic = methodcaller("ravel") if name == "ravel" else methodcaller("reshape", shape)
        is_view = self._is_viewed_by(name, result)
        if is_view is None:
            result._maybe_shared = self._root._maybe_shared = self._root._maybe_shared or [self._root]
            result._maybe_shared.append(result)
        if not is_view:
            return result
        return self._viewed(result, lambda parent: as_numpy(shapes.reshape, parent, shape), _reshaped_back, mimic)

    def _reshaped_as_asked(self, *shape: Any, copy: bool, order: str = "C") -> Any:
        reshaped = self.reshape(*shape, order=order)
        with at_user_line("reshape"):
            if not copy and reshaped._root is not self._root:
                raise ValueError("a copy may be needed, but copy=False forbids it; leave it out")
        return reshaped.copy(order) if copy else reshaped

    def _is_viewed_by(self, name: str, reshaped: TracedArray) -> bool | None:
        """Whether NumPy would reshape it without a copy. None if that depends on how it laid out some result."""
        if name != "ravel" and long_axes(self._node) == long_axes(reshaped._node):
            return True
        owner, links = self, []
        while owner._view is not None:
            links.append(owner._view)
            owner = owner._view.parent
        lengths = [n for link in links for x in (self, link.parent) for n in x._node.shape]
        if may_be_transposed(owner._node, self._frame.trace.transposed) or sizes.symbols(lengths):
            return None
        if not links:
            return True
        array = np.empty(owner.shape, np.int16)  # Each element has two halves, for `real` and `imag`.
        for link in reversed(links):
            array = link.mimic(array)
        return array.flags.c_contiguous if name == "ravel" else can_reshape(array, reshaped.shape)

    def _operate(self, op: Original[..., Any], ufunc: str, operands: Sequence[Any]) -> Any:
        if all(map(python_numbers.is_number, operands)):
            return python_numbers.operate(op, ufunc, operands)
        return UFUNCS[ufunc](*operands)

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
        return self._viewed(
            as_numpy(op, self), lambda parent: as_numpy(op, parent), put, methodcaller("getfield", bool)
        )

    @property
    def flat(self) -> Any:
        """Its elements as if on one axis. Writing to them changes this array."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[...] = value

    def view(self, dtype: Any = None) -> Any:
        """The same elements. Complex numbers can be seen as pairs of real ones, and the other way round."""
        if dtype is None or np.dtype(dtype) == self.dtype:
            return self[...]
        with at_user_line("view"):
            if not self.ndim or kind_of(self) not in "fc" or real_dtype(np.dtype(dtype)) != real_dtype(self.dtype):
                raise TypeError(f"the bits of {self._node.type} cannot be read as {np.dtype(dtype)}; use astype")
            if not self._is_viewed_by("ravel", self):
                raise ValueError("only an array in C's order can change its dtype; call copy() first")
        take, back = (_as_pairs, _from_pairs) if kind_of(self) == "c" else (_from_pairs, _as_pairs)
        viewed = take(self)
        return self._viewed(
            viewed, take, lambda _, elements: back(elements), lambda _: np.empty(viewed.shape, np.int16)
        )

    def item(self, *index: Any) -> Any:
        """One element, as what stands for a Python number."""
        place = index[0] if len(index) == 1 else index
        return python_numbers.number_in(self[place] if isinstance(place, tuple) else self.flat[place])

    def tolist(self) -> Any:
        """Nested lists of what stands for Python numbers."""
        return [row.tolist() for row in self] if self.ndim else self.item()

    def __round__(self, ndigits: int | None = None) -> Any:
        return python_numbers.integer_in(self.round()) if ndigits is None else self.round(ndigits)

    def __floor__(self) -> Any:
        return python_numbers.integer_in(UFUNCS["floor"](self))

    def __ceil__(self) -> Any:
        return python_numbers.integer_in(UFUNCS["ceil"](self))

    def __trunc__(self) -> Any:
        return python_numbers.integer_in(UFUNCS["trunc"](self))

    def fill(self, value: Any) -> None:
        """Set every element to `value`."""
        if self._value.kind is Kind.ARRAY:
            self[...] = value

    def __copy__(self) -> Any:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("subtract"), _in_place("multiply")
    __itruediv__, __ifloordiv__, __imod__ = _in_place("divide"), _in_place("floor_divide"), _in_place("remainder")
    __iand__, __ior__, __ixor__ = _in_place("bitwise_and"), _in_place("bitwise_or"), _in_place("bitwise_xor")
    __ipow__, __imatmul__ = _in_place("power"), _in_place("matmul")
    __ilshift__, __irshift__ = _in_place("left_shift"), _in_place("right_shift")


def _as_pairs(z: Any) -> Any:
    return as_numpy(shapes.flatten, as_numpy(complex_ops.as_real, z), -2)


def _from_pairs(x: Any) -> Any:
    return as_numpy(complex_ops.as_complex, as_numpy(shapes.reshape, x, [*x.shape[:-1], -1, 2]))


def _is_basic(item: Any) -> bool:
    """Whether NumPy makes a view for this item of an index."""
    if isinstance(item, Handle):
        return item._value.kind in (Kind.NUMBER, Kind.SCALAR)
    return not isinstance(item, list | tuple | range) and not hasattr(item, "__array_function__")


def _with_own_bounds(item: Any) -> Any:
    """A view stays where it is when a bound that is an array is written to."""
    if not is_traced_slice(item):
        return item
    return slice(as_numpy(arithmetic.assign, item.start), as_numpy(arithmetic.assign, item.stop), item.step)


def _at_some_position(item: Any) -> Any:
    """A plain item of an index that gives the same shape and strides."""
    if not is_traced_slice(item):
        return 0 if isinstance(item, Handle) else plain(item)
    apart: Any = distance(item.start._node, item.stop._node)
    return slice(0, apart, item.step) if apart >= 0 else slice(-1, apart - 1, item.step)


def _reshaped_back(parent: TracedArray, elements: Any) -> Any:
    return as_numpy(shapes.reshape, elements, parent.shape)
