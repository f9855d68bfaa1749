"""How a sampler is declared, and what all of them do with shapes, dtypes and parameters.

A body is written for traced arrays, and draws in float64. On plain values it is compiled, as by `jit`.
"""

from __future__ import annotations

import functools
import inspect
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from staticad import prims
from staticad.frontend.conversion import plain
from staticad.frontend.lines import at_user_line
from staticad.frontend.settings import SETTINGS
from staticad.frontend.ufuncs import as_numpy, kind_of
from staticad.func._jit import cached
from staticad.ir import FLOAT64, DType, Shape, as_dtype
from staticad.numpy._mirror import Mirror, is_traced
from staticad.ops import arithmetic, auxiliary, shapes
from staticad.ops.arguments import shape_of


def sampler(body: Callable[..., Any]) -> Callable[..., Any]:
    """Parameters that are `Traced` are arrays. So is one that is `Either`, unless it is given as an integer."""
    signature = inspect.signature(body)

    def is_array(name: str, value: Any) -> bool:
        annotation = signature.parameters[name].annotation
        return annotation == "Traced" or (annotation == "Either" and not isinstance(value, numbers.Integral))

    def on_plain_values(**given: Any) -> Any:
        arrays = {name: value for name, value in given.items() if is_array(name, value)}
        return compiled(arrays, {name: plain(value) for name, value in given.items() if name not in arrays})

    def traced(arrays: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
        return mirror(**arrays, **options)

    compiled = cached(traced, [1], is_off=None, is_fixed=True, what=body.__name__)
    mirror = Mirror(on_plain_values, body, calls_back=True)

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        with at_user_line(body.__name__):
            call = signature.bind(*args, **kwargs)
            call.apply_defaults()
            for name, value in call.arguments.items():
                if is_array(name, value) and isinstance(value, list | tuple | range) and not is_traced(value):
                    call.arguments[name] = np.asarray(value)
                elif isinstance(value, np.unsignedinteger):  # NumPy's seeds are.
                    call.arguments[name] = int(value)
            return mirror(**call.arguments)

    return function


def shape_for(shape: Any, *needed: Any) -> Shape:
    """The `shape` that was asked for, to which those `needed` must broadcast. For None, the one that they make."""
    least = prims.broadcast_shapes((), *map(shape_of, map(plain, needed)))
    if shape is None:
        return least
    asked = shape_of(plain(shape))
    if prims.broadcast_shapes(asked, least) != asked:
        raise ValueError(f"the parameters have shape {list(least)}, which does not broadcast to shape {list(asked)}")
    return asked


def widened(shape: Any, *parameters: Any) -> list[Any]:
    """The parameters as float64, at the shape of the result."""
    if any(kind_of(x) == "c" for x in parameters):
        raise TypeError("the parameters of a distribution must be real")
    common = shape_for(shape, *(x.shape for x in parameters))
    return [as_numpy(shapes.broadcast_to, x.astype(FLOAT64), common) for x in parameters]


def as_floats(drawn: Any, dtype: Any, *parameters: Any) -> Any:
    """Without a `dtype`, the parameters that are float arrays give it; and without those, the default."""
    own = [x.dtype for x in parameters if kind_of(x) == "f" and not x._value.is_weak]
    chosen: DType = as_dtype(dtype) if dtype is not None else max(own, default=SETTINGS.default_dtype)
    if chosen.kind != "f":
        raise TypeError(f"dtype must be float32 or float64, got {chosen}")
    return drawn.astype(chosen)


def as_counts(drawn: Any, dtype: Any) -> Any:
    """Whole numbers as `dtype`. The run fails if they do not fit."""
    chosen = as_dtype(dtype)
    return as_numpy(auxiliary.whole_number, drawn, drawn, chosen) if chosen.kind == "i" else drawn.astype(chosen)


def checked(drawn: Any, is_valid: Any) -> Any:
    """For draws that cannot be NaN. The run fails unless their parameters are valid."""
    return drawn * as_numpy(auxiliary.passed, is_valid, "check_distribution").astype(drawn.dtype)


def constant(x: Any) -> Any:
    """What only steers a choice has no derivative."""
    return as_numpy(arithmetic.detach, x)
