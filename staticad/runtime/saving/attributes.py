"""Attributes as JSON. A tuple is a list, and what JSON lacks is an object whose one key names its kind."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from staticad.ir import Array, DType, Literal, Size, TensorType, as_dtype, sizes
from staticad.ir.types import DTYPES
from staticad.ops.indexing import Span
from staticad.ops.original import Slot
from staticad.runtime.saving import limits

_DTYPES = {dtype.name: dtype for dtype in DTYPES}


class Encoder:
    """It collects the `arrays` that go beside the manifest, and the `symbols` of the sizes that it has met."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.symbols: set[str] = set()
        self._literals: dict[Literal, str] = {}

    def array(self, array: Array) -> str:
        name = f"array_{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def __call__(self, value: Any) -> Any:
        match value:
            case float() if not math.isfinite(value):
                return {"float": str(float(value))}
            case None | bool() | int() | float() | str():
                return value
            case np.generic():
                return self(value.item()) if value.dtype.itemsize <= 8 else self(float(value))
            case Slot():
                return {"operand": value.position}
            case Size():
                self.symbols |= value.symbols
                return {"size": self(sizes.to_terms(value))}
            case np.dtype():
                return {"dtype": as_dtype(value).name}
            case Literal():
                if value not in self._literals:
                    self._literals[value] = self.array(value.array)
                return {"literal": self._literals[value]}
            case TensorType():
                return {"type": self(tuple(value))}
            case Span():
                return {"span": self(tuple(value))}
            case slice():
                return {"slice": self((value.start, value.stop, value.step))}
            case tuple():
                return [self(item) for item in value]
        if value is ...:
            return {"ellipsis": None}
        raise ValueError(f"a file cannot hold {value!r}, which is a {type(value).__name__}")


class Decoder:
    """`take` gives an array by its name. A size may mention only the given `symbols`."""

    def __init__(self, take: Callable[[str], Array], symbols: Collection[str]) -> None:
        self._take, self._symbols = take, symbols
        self._literals: dict[str, Literal] = {}

    def array(self, name: str) -> Array:
        array = self._take(name)
        return array.view(_dtype(array.dtype.name))

    def __call__(self, value: Any, depth: int = 0) -> Any:
        limits.DEPTH.check(depth)
        if isinstance(value, list):
            return tuple(self(item, depth + 1) for item in value)
        if not isinstance(value, dict):
            limits.INTEGER_BITS.check(value.bit_length() if isinstance(value, int) else 0)
            return value
        match [(kind, self(inner, depth + 1)) for kind, inner in value.items()]:
            case [("float", "inf" | "-inf" | "nan" as text)]:
                return float(text)
            case [("operand", position)] if type(position) is int:
                return Slot(position)
            case [("size", tuple(terms))]:
                return self._size(terms)
            case [("dtype", str(name))]:
                return _dtype(name)
            case [("literal", str(name))]:
                if name not in self._literals:
                    self._literals[name] = Literal(self.array(name))
                return self._literals[name]
            case [("type", (tuple(shape), np.dtype() as dtype))] if all(map(is_length, shape)):
                return TensorType(shape, dtype)
            case [("span", (start, count, step))] if is_length(start) and is_length(count) and type(step) is int:
                return Span(start, count, step)
            case [("slice", (start, stop, step))] if all(n is None or is_index(n) for n in (start, stop, step)):
                return slice(start, stop, step)
            case [("ellipsis", None)]:
                return ...
        raise ValueError(f"{value} is not a valid attribute")

    def _size(self, terms: tuple[Any, ...]) -> Size:
        size = sizes.from_terms(terms)
        limits.SIZE_WEIGHT.check(size.weight)
        if foreign := [symbol for symbol in size.symbols if symbol not in self._symbols]:
            raise ValueError(f"{min(foreign)!r} is not an unknown length of an input")
        return size


def _dtype(name: str) -> DType:
    if name not in _DTYPES:
        raise ValueError(f"the dtype {name!r} is not supported")
    return _DTYPES[name]


def is_length(value: Any) -> bool:
    return type(value) in (int, Size)


def is_index(value: Any) -> bool:
    return isinstance(value, int | Size)
