"""Questions about the type of an array, which need none of its elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.shapes import UnknownSize
from staticad.frontend.trace import Handle
from staticad.frontend.values import Kind
from staticad.numpy._known import KnownArray
from staticad.numpy._mirror import Either, Traced, mirrors


class _AnyArray(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        if cls is not ndarray:  # A user's subclass.
            return super().__instancecheck__(instance)
        if isinstance(instance, Handle):
            return instance._value.kind in (Kind.ARRAY, Kind.VARIABLE)
        return isinstance(instance, np.ndarray | KnownArray)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, np.ndarray) if cls is ndarray else super().__subclasscheck__(subclass)


class ndarray(np.ndarray[Any, Any], metaclass=_AnyArray):
    """To `isinstance`, NumPy's arrays are of this class, and so is all that stands for one in a traced function."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return np.ndarray.__new__(np.ndarray if cls is ndarray else cls, *args, **kwargs)


def _example(x: Any) -> Any:
    """A plain value of the same type as `x`, with one element."""
    if isinstance(x, UnknownSize):
        return 0
    if isinstance(x, list | tuple):
        return [_example(item) for item in x]
    if not isinstance(x, Handle):
        return x
    array = np.zeros((1,) * x._node.ndim, x._node.dtype)
    return {Kind.NUMBER: array.item(), Kind.SCALAR: array[()]}.get(x._value.kind, array)


@mirrors(np.isscalar)
def isscalar(element: Either) -> bool:
    return np.isscalar(_example(element))


@mirrors(np.iterable)
def iterable(y: Either) -> bool:
    return np.iterable(_example(y))


@mirrors(np.iscomplexobj)
def iscomplexobj(x: Traced) -> bool:
    return bool(x.dtype.kind == "c")


@mirrors(np.isrealobj)
def isrealobj(x: Traced) -> bool:
    return bool(x.dtype.kind != "c")


@mirrors(np.result_type)
def result_type(*arrays_and_dtypes: Either) -> Any:
    return np.result_type(*map(_example, arrays_and_dtypes))


@mirrors(np.can_cast)
def can_cast(from_: Either, to: Any, casting: Any = "safe") -> bool:
    return np.can_cast(_example(from_), to, casting)


@mirrors(np.common_type)
def common_type(*arrays: Either) -> Any:
    return np.common_type(*map(_example, arrays))
