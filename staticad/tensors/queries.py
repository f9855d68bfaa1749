"""Asking what an array is like, and making one of other data."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np

from staticad.frontend.calls import apply, kind_of_result
from staticad.frontend.conversion import holds_variables
from staticad.frontend.inputs import to_tensor
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import recording_in, trace_for
from staticad.frontend.protocols import Dispatching, mirror_of
from staticad.frontend.ufuncs import kind_of
from staticad.frontend.values import Value, constant
from staticad.ops import creation, logic, shapes


class Tensor(abc.ABC):  # noqa: B024
    """For annotations and `isinstance`: a Variable, a state, or a plain or traced array. `to_tensor` makes one."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Tensor:
        raise TypeError("Tensor is only for annotations and isinstance; make one with to_tensor(data) or zeros(shape)")


Tensor.register(np.ndarray)
Tensor.register(Dispatching)


def is_tensor(x: Any) -> bool:
    """Whether `x` is a Variable, a state, or a plain or traced array."""
    return isinstance(x, Tensor)


def is_complex(x: Any) -> bool:
    """Whether the dtype of `x` is complex."""
    return kind_of(x) == "c"


def is_floating_point(x: Any) -> bool:
    """Whether the dtype of `x` is that of real floats."""
    return kind_of(x) == "f"


def is_integer(x: Any) -> bool:
    """Whether the dtype of `x` is that of integers."""
    return kind_of(x) in "iu"


def is_empty(x: Any, name: str | None = None) -> Any:
    """Whether `x` has no elements, as a 0-d array."""
    return apply(logic.equal, apply(creation.numel, x), 0)


def _shape_of(x: Any) -> list[Any]:
    return list(x.shape if hasattr(x, "shape") else np.shape(x))


def dim(x: Any) -> int:
    """The number of axes."""
    return len(_shape_of(x))


ndimension = dim


def _integers_beside(x: Any, integers: Any) -> Any:
    """An array in the Trace of `x`, which means what `x` does."""
    trace = trace_for([x])
    if trace is None:
        return np.array(integers, np.int64)
    kind = kind_of_result(trace, [x])
    with recording_in(trace), at_user_line("shape"):
        if holds_variables(integers):
            return trace.new_handle(Value(apply(shapes.stack, integers)._node, kind), "shape")
        return trace.new_handle(Value(constant(np.array(integers, np.int64)), kind), "shape")


def rank(input: Any) -> Any:
    """The number of axes, as a 0-d int32 array."""
    return _integers_beside(input, dim(input)).astype(np.int32)


def shape(input: Any) -> Any:
    """The lengths of the axes, as an int64 vector. It and what is computed from it can be given as a shape."""
    return _integers_beside(input, _shape_of(input))


def broadcast_shapes(*shapes: Any) -> list[Any]:
    """The shape that arrays of these shapes broadcast to."""
    return list(mirror_of(np.broadcast_shapes)(*shapes))


def broadcast_shape(x_shape: Any, y_shape: Any) -> list[Any]:
    """The shape that arrays of the two shapes broadcast to."""
    return broadcast_shapes(x_shape, y_shape)


def tolist(x: Any) -> Any:
    """Nested lists of the elements of `x`. A Variable has none until its program runs."""
    return (x if hasattr(x, "tolist") else np.asarray(x)).tolist()


def as_tensor(data: Any, dtype: Any = None) -> Any:
    """The same as `to_tensor`."""
    return to_tensor(data, dtype)


def asarray(obj: Any, *, dtype: Any = None) -> Any:
    """The same as `to_tensor`."""
    return to_tensor(obj, dtype)


def from_numpy(ndarray: Any) -> Any:
    """The same as `to_tensor`: a copy."""
    return to_tensor(ndarray)
