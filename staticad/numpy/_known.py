"""The arrays that `staticad.numpy` makes of plain values while a function is traced.

A model builds its grids, masks and stencils with NumPy, and may then branch on them or fill them with traced values.
So such an array holds NumPy's own, and is computed with at once. When something traced is first written to it, it
turns into a traced array, and so do its views.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from staticad.frontend.conversion import holds_variables, leaves, value_of
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.protocols import Dispatching
from staticad.frontend.trace import Frame, Trace
from staticad.frontend.traced_array import TracedArray
from staticad.frontend.values import Kind, Value
from staticad.ir import Array
from staticad.ops import shapes

_WRITING_METHODS = ("fill", "put")


def _forwarded(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self._array, *args)


class KnownArray(Dispatching, np.lib.mixins.NDArrayOperatorsMixin):
    """A view has the array that it was taken from, and the function that would take it from a traced one too."""

    def __init__(self, array: Array, frame: Frame, source: tuple[KnownArray, Callable[[], Any]] | None = None) -> None:
        self._array, self._frame, self._source = array, frame, source
        self._views: weakref.WeakValueDictionary[int, KnownArray] = weakref.WeakValueDictionary()
        if source is not None:
            source[0]._views[id(self)] = self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if not hasattr(self._array, name):  # Paddle's methods work on it too.
            return getattr(traced_copy(self._array), name)
        if not callable(getattr(self._array, name)):
            return computed(getattr, (self, name), {})

        def call(array: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(array, name)(*args, **kwargs)

        def method(*args: Any, **kwargs: Any) -> Any:
            if not holds_variables([args, list(kwargs.values())]):
                return computed(call, (self, *args), kwargs)
            return call(self.made_traced() if name in _WRITING_METHODS else traced_copy(self._array), *args, **kwargs)

        return method

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("real", "imag"):
            getattr(self, name)[...] = value
        elif name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._array, name, value)

    def __getitem__(self, index: Any) -> Any:
        if holds_variables([index]):
            return traced_copy(self._array)[index]
        return computed(operator.getitem, (self, unwrapped(index)), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        if holds_variables([index, value]):
            self.made_traced()[index] = value
        else:
            computed(operator.setitem, (self, unwrapped(index), unwrapped(value)), {})

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __reduce__(self) -> Any:
        return self._array.__reduce__()

    __len__, __bool__, __index__ = _forwarded(len), _forwarded(bool), _forwarded(operator.index)
    __int__, __float__, __complex__ = _forwarded(int), _forwarded(float), _forwarded(complex)
    __repr__, __str__, __format__ = _forwarded(repr), _forwarded(str), _forwarded(format)
    __contains__ = _forwarded(operator.contains)

    def _is_from_outside(self, trace: Trace) -> bool:
        """Whether a loop, a map or a branch has been entered since it was made."""
        frames = trace.frames
        return self._frame in frames and not all(frame.is_plain for frame in frames[frames.index(self._frame) + 1 :])

    def made_traced(self) -> Any:
        """Itself, after the array that owns its elements has turned into a traced one."""
        owner = self
        while owner._source is not None:
            owner = owner._source[0]
        if not owner._array.flags.writeable or not self._array.flags.writeable:
            with at_user_line("assignment"):
                raise ValueError("the array is read-only; write to a copy")
        pending = [(owner, traced_copy(owner._array))]
        while pending:
            known, traced = pending.pop()
            views, frame = list(known._views.values()), known._frame
            if frame in traced._frame.trace.frames:
                traced._frame = frame
            traced._is_in_doubt = known._source is not None and traced._view is None
            known.__dict__ = traced.__dict__
            object.__setattr__(known, "__class__", TracedArray)
            traced._frame.trace.declare(known)
            pending += [(view, view._source[1]()) for view in views if view._source is not None]
        return self


def traced_copy(plain: Any) -> Any:
    """An array or a number as a traced one, which means what it does in NumPy in a Program too."""
    trace = trace_for() or default_main_program()
    with at_user_line("array"):
        is_large = isinstance(plain, np.ndarray) and plain.size > 1 and plain.dtype.kind in "fcib"
        if is_large and not plain.view(np.ndarray).tobytes().strip(b"\0"):  # The compiler can skip known zeros.
            zero = value_of(trace, np.zeros((), plain.dtype)).node
            return trace.new_handle(Value(shapes.expand.record({"x": zero, "shape": plain.shape}), Kind.ARRAY))
        return trace.new_handle(value_of(trace, plain))


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return value if {int, float}.issuperset(map(type, value)) else type(value)(_mapped(function, x) for x in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_mapped(function, x) for x in value))
    return function(value)


def unwrapped(value: Any) -> Any:
    """With NumPy's arrays in place of known ones, in nested lists and tuples too."""
    return _mapped(lambda x: x._array if isinstance(x, KnownArray) else x, value)


def computed(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    on_traced: Callable[..., Any] | None = None,
) -> Any:
    """`function` on plain and known values. In a Trace, the arrays that it makes are known ones.

    `on_traced` does the same on traced arrays, if `function` does not.
    """
    given, trace = list(leaves([args, list(kwargs.values())])), trace_for()
    arrays = {id(x): x._array for x in given if isinstance(x, KnownArray)}
    locked = [x for x in given if isinstance(x, KnownArray) and trace is not None and x._is_from_outside(trace)]
    for x in locked:
        arrays[id(x)] = x._array.view()
        arrays[id(x)].flags.writeable = False
    plain_args, values = _mapped(lambda x: arrays.get(id(x), x), (tuple(args), tuple(kwargs.values())))
    try:
        result = function(*plain_args, **dict(zip(kwargs, values, strict=True)))
    except ValueError as error:
        if not locked or "read-only" not in str(error):
            raise
        for x in locked:  # A write in a body that is traced only once has to be recorded, or refused.
            if isinstance(x, KnownArray):
                x._array.flags.writeable = True
                x.made_traced()
        return (on_traced or function)(*args, **kwargs)
    positions = iter(range(2**31))

    def wrapped(array: Any) -> Any:
        if type(array) is not np.ndarray:
            return array
        position = next(positions)
        for x in given:
            if array is arrays.get(id(x)):
                return x
            if id(x) in arrays and np.may_share_memory(array, x._array):
                return KnownArray(array, x._frame, (x, lambda: again(position)))
        is_borrowed = any(isinstance(x, np.ndarray) and np.may_share_memory(array, x) for x in given)
        if trace is None or is_borrowed or array.dtype.kind not in "fciub":
            return array
        return KnownArray(array, trace.frames[-1])

    def again(position: int) -> Any:
        return [y for y in leaves((on_traced or function)(*args, **kwargs)) if hasattr(y, "_frame")][position]

    return _mapped(wrapped, result)
