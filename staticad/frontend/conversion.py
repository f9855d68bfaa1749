"""Turning the arguments of a user's call into those of an op, by the annotations of the op's parameters."""

from __future__ import annotations

import contextlib
import functools
import numbers
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from staticad import prims
from staticad.engines import off_gpu
from staticad.frontend.cells import RandomKey
from staticad.frontend.handles import Handle
from staticad.frontend.program import Program
from staticad.frontend.settings import SETTINGS
from staticad.frontend.shapes import UnknownSize
from staticad.ir import FLOAT32, FLOAT64, INT64, Array, DType, Literal, Node, Size, Source, as_dtype
from staticad.ops import Original

SUPPLIED = ("DefaultFloat", "Key", "IsTraining")
_LIBRARY = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__, functools.__file__)


def user_line(called: str = "") -> Source | None:
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARY):
        frame = frame.f_back
    return None if frame is None else Source(frame.f_code.co_filename, frame.f_lineno, called)


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples. A long list of numbers counts as one item."""
    if isinstance(value, list | tuple) and not (len(value) > 64 and type(value[0]) in (int, float)):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def _holds_arrays(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, Handle | np.ndarray) for item in value)


def constant(array: Array) -> Node:
    return prims.constant.twin.bind(value=Literal(array.astype(as_dtype(array.dtype), copy=False)))


def plain(value: Any) -> Any:
    """An attribute in the terms of the ops: Python numbers, sizes and tuples."""
    if isinstance(value, UnknownSize):
        return value._size
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return tuple(map(plain, value))
    if isinstance(value, slice):
        return slice(plain(value.start), plain(value.stop), plain(value.step))
    if isinstance(value, Handle):
        raise TypeError(f"expected a value known when the program is built, got the Variable {value.name!r}")
    return value


class Converter:
    """Numbers and lists have no precision of their own, so they take that of the float arrays beside them."""

    def __init__(self, program: Program | None, everything: Sequence[Any]) -> None:
        """Without a `program`, stored values become constants, for an op that is computed at once."""
        self._program = program
        arrays = [x._node if isinstance(x, Handle) else x for x in everything if isinstance(x, Handle | np.ndarray)]
        self._numbers = set() if program is None else program._numbers
        dtypes = (x.dtype for x in arrays if not (isinstance(x, Node) and x in self._numbers))
        self._float: DType | None = next((dtype for dtype in dtypes if dtype.kind == "f"), None)
        traced = [isinstance(x, Node) and x in self._numbers for x in arrays]
        self._has_arrays, self.has_numbers_only = bool(arrays), bool(traced) and all(traced)
        if self._float is None and any(traced):
            self._float = FLOAT64

    def arguments(self, op: Original[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
        converted: dict[str, Any] = {}
        for name, parameter in op.signature.parameters.items():
            annotation, value = parameter.annotation.removesuffix(" | None"), given.get(name)
            if annotation in SUPPLIED:
                converted[name] = self._supplied(annotation)
            elif name not in given or (value is None and parameter.default is None):
                continue
            elif value is None and annotation != parameter.annotation:
                converted[name] = None
            elif annotation == "Sequence[Node]" or parameter.kind is parameter.VAR_POSITIONAL:
                if parameter.kind is parameter.VAR_POSITIONAL and value and all(map(_holds_arrays, value)):
                    value = [item for group in value for item in group]  # Paddle takes them in a list too.
                if not isinstance(value, list | tuple):
                    raise TypeError(f"{name} must be a list of arrays, got {type(value).__name__}")
                converted[name] = tuple(map(self.array, value))
            elif annotation == "Node":
                converted[name] = self.array(value)
            elif annotation == "Positions":
                converted[name] = self.array(value, is_data=False)
            elif annotation == "Operand":
                is_number = isinstance(value, numbers.Real | np.bool_ | UnknownSize)
                converted[name] = plain(value) if is_number else self.array(value)
            else:
                converted[name] = self.index(value) if annotation == "Index" else plain(value)
        if self._program is not None and self._program._transforms:
            names = [name for name in converted if op.signature.parameters[name].annotation.startswith("Operand")]
            converted.update(zip(names, self._mixed([converted[name] for name in names]), strict=True))
        return converted

    def _mixed(self, operands: Sequence[Any]) -> list[Any]:
        """Under `func`, integers take the dtype of floats or wider integers, as Python's numbers are traced too."""
        integers = [x for x in operands if isinstance(x, Node) and x.dtype.kind == "i"]
        if self._float is not None:
            dtype = self._float
        elif any(isinstance(x, float) for x in operands):
            dtype = FLOAT64
        elif integers:
            dtype = max(integers, key=lambda x: (x.ndim > 0, x.dtype.itemsize)).dtype
        else:
            return list(operands)

        def adapts(x: Any) -> bool:
            return isinstance(x, Node) and x.dtype != dtype and (x.dtype.kind != "f" or x in self._numbers)

        return [prims.cast.twin.bind(x, dtype=dtype) if adapts(x) else x for x in operands]

    def lost_precision(self, op: Original[..., Any], nodes: Sequence[Node]) -> bool:
        """Whether Paddle's rule made float32 of integers where there is no reason to: of numbers, or under `func`."""
        exempt = not self._has_arrays or (self._program is not None and self._program._transforms > 0)
        free = self._float is None and "dtype" not in op.signature.parameters
        return exempt and free and any(node.dtype == FLOAT32 for node in nodes)

    def widened(self, op: Original[..., Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
        def wide(name: str, value: Any) -> Any:
            if op.signature.parameters[name].annotation not in ("Node", "Operand"):
                return value
            return (
                prims.cast.twin.bind(value, dtype=FLOAT64)
                if isinstance(value, Node)
                else float(value)
                if type(value) is int
                else value
            )

        return {name: wide(name, value) for name, value in arguments.items()}

    def _supplied(self, annotation: str) -> Any:
        if annotation == "DefaultFloat":
            return SETTINGS.default_dtype
        if self._program is None:
            return constant(RandomKey().array if annotation == "Key" else np.array(True))
        if annotation == "IsTraining":
            return self._program._read(self._program._is_training)
        return self._program._random_key()

    def array(self, value: Any, *, is_data: bool = True) -> Node:
        if isinstance(value, Handle):
            if self._program is not None:
                return self._program._operand(value)
            assert value._cell is not None
            return constant(value._cell.array)
        if isinstance(value, UnknownSize):
            return size_as_float(value._size) if is_data else prims.size_value.twin.bind(size=value._size)
        if any(isinstance(item, Handle | UnknownSize) for item in leaves(value)):
            raise TypeError("got a list that holds Variables; join them with stack() or concat()")
        array = np.asarray(value := off_gpu(value))
        if array.dtype.kind not in "fiubc":
            hint = "; a sparse matrix is no operand: use toarray(), or gather and scatter" * hasattr(value, "nnz")
            raise TypeError(f"expected a Variable, an array or a number, got {type(value).__name__}{hint}")
        typed = isinstance(value, np.ndarray | np.generic)
        if not is_data:
            array = array.astype(INT64) if array.dtype.kind in "iu" or not (typed or array.size) else array
        elif self._float is not None and (array.dtype.kind in "iub" or (array.dtype.kind == "f" and not typed)):
            array = array.astype(self._float)
        return constant(array)

    def index(self, value: Any) -> Any:
        def item(part: Any) -> Any:
            if isinstance(part, Handle | list | tuple | range) or (isinstance(part, np.ndarray) and part.ndim):
                return self.array(part, is_data=False)
            return plain(part)

        return tuple(map(item, value)) if isinstance(value, tuple) else item(value)


def size_as_float(size: Size) -> Node:
    return prims.cast.twin.bind(prims.size_value.twin.bind(size=size), dtype=FLOAT64)
