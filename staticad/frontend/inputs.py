"""The ways in which values enter a Program: fed inputs and constants."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from staticad.frontend import conversion
from staticad.frontend.handles import Handle
from staticad.frontend.program import default_main_program, program_for
from staticad.frontend.settings import SETTINGS
from staticad.frontend.shapes import UnknownSize
from staticad.frontend.variable import Variable, apply, at_user_line, record
from staticad.ir import DType, Node, TensorType, as_dtype, placeholder, sizes
from staticad.ops import arithmetic, shapes


def data(name: str, shape: Sequence[Any], dtype: Any = None, lod_level: int = 0) -> Variable:
    """Declare an input, to be fed under `name`. A length of None or -1 may differ from run to run."""
    program = default_main_program()

    def length(n: Any) -> int | None:
        if n is None or n == -1:
            return None
        if operator.index(n) < 0:
            raise ValueError(f"shape {list(shape)} has a negative length")
        return operator.index(n)

    with at_user_line("data"):
        if not isinstance(name, str) or not name:
            raise TypeError(f"the name must be a string that is not empty, got {name!r}")
        if name in program._inputs:
            raise ValueError(f"the program has an input called {name!r} already; use another name or a new Program")
        if not isinstance(shape, list | tuple | np.ndarray):
            raise TypeError(f"the shape must be a list of lengths, got {shape!r}")
        node = input_node(name, list(map(length, shape)), SETTINGS.default_dtype if dtype is None else as_dtype(dtype))
    variable = program._variables[node] = Variable(node, name, program)
    program._inputs[name] = node
    variable.stop_gradient = True
    return variable


def input_node(name: str, shape: Sequence[int | None], dtype: DType) -> Node:
    lengths = (sizes.symbol(f"{name}.shape[{axis}]") if n is None else n for axis, n in enumerate(shape))
    return placeholder(TensorType(tuple(lengths), dtype), name)


def to_tensor(data: Any, dtype: Any = None, place: Any = None, stop_gradient: bool = True) -> Any:
    """A constant that holds a copy of `data`. Python floats take the default dtype; an array keeps its own."""
    if isinstance(data, UnknownSize):
        return apply(arithmetic.cast, data, dtype or "int64")
    if isinstance(data, Handle):
        return apply(arithmetic.assign, data) if dtype is None else apply(arithmetic.cast, data, dtype)
    if any(isinstance(item, Handle) for item in conversion.leaves(data)):
        return apply(shapes.stack, [to_tensor(item, dtype) for item in data])
    with at_user_line("to_tensor"):
        array = np.array(data, None if dtype is None else as_dtype(dtype))
        if dtype is None and array.dtype.kind == "f" and not isinstance(data, np.ndarray | np.generic):
            array = array.astype(SETTINGS.default_dtype)
        node, program = conversion.constant(array), program_for([])
        return array if program is None else record(program, node)
