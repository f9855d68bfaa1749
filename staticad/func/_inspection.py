"""What a function would compute, without running it: its Program, and the shapes of its results."""

from __future__ import annotations

import contextvars
import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from staticad import tree
from staticad.frontend.conversion import plain
from staticad.frontend.inputs import data
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import Program, program_guard, trace_for
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.tracing import Recording, Traced
from staticad.frontend.trees import Values, is_array
from staticad.frontend.values import Kind, Value
from staticad.func._arguments import checked_function, positions
from staticad.func._signatures import Call
from staticad.func._transformed import transform
from staticad.ir import TensorType, as_dtype, placeholder
from staticad.ops.arguments import shape_of
from staticad.runtime.staging import as_array, example_of


@dataclasses.dataclass(frozen=True)
class ShapeDtypeStruct:
    """The shape and the dtype of an array, without its elements."""

    shape: tuple[Any, ...]
    dtype: Any

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "dtype", np.dtype(self.dtype))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)


def stand_in(what: str, leaf: Any) -> Value:
    """An input like `leaf`, of which only the shape and the dtype are read."""
    if isinstance(leaf, Handle):
        return leaf._value.holding(placeholder(leaf._node.type))
    if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
        return example_of(leaf, as_array(what, leaf))
    with at_user_line(what):
        return Value(placeholder(TensorType(shape_of(plain(leaf.shape)), as_dtype(leaf.dtype))), Kind.of(leaf))


def _described(leaf: Any) -> Any:
    if not is_array(leaf):
        return leaf
    array = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
    return ShapeDtypeStruct(array.shape, array.dtype)


def eval_shape(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`f(*args, **kwargs)` with a `ShapeDtypeStruct` for each array. Nothing is computed, and no state changes.

    An argument can be a `ShapeDtypeStruct` too.
    """
    with at_user_line("eval_shape"):
        checked_function(f)
    call = Call(args, kwargs)
    recording = Recording(trace_for(call.leaves) or Trace(), is_isolated=True)
    inputs = Values.listing([stand_in("eval_shape", x) for x in call.leaves])
    return contextvars.copy_context().run(
        recording.call, "eval_shape", lambda xs: call.apply(f, xs), inputs, parse=lambda _, y: tree.map(_described, y)
    )


@transform
def make_program(f: Callable[..., Any], static_argnums: int | Iterable[int] = ()) -> Callable[..., Program]:
    """A function that gives the Program of `f` for example arguments, to print or to run.

    Its inputs, one for each leaf, are named `arg_0`, `arg_1`, ..., and its results `out_0`, `out_1`, ...
    """
    numbers = positions("static_argnums", static_argnums)

    def traced(*args: Any, **kwargs: Any) -> Program:
        program, call = Program(), Call(args, kwargs, numbers)
        arrays: list[Any] = [x if isinstance(x, Handle) else as_array("make_program", x) for x in call.leaves]
        with program_guard(program):
            inputs = [data(f"arg_{i}", x.shape, x.dtype)._node for i, x in enumerate(arrays)]
        likes = [
            x._value if isinstance(x, Handle) else example_of(leaf, x)
            for leaf, x in zip(call.leaves, arrays, strict=True)
        ]
        examples = [like.holding(x) for like, x in zip(likes, inputs, strict=True)]
        made = Traced.of(Trace(), lambda *xs: call.apply(f, xs), examples, "make_program")
        with program_guard(program):
            outputs = [y for y in tree.leaves(made.inline(program, inputs)) if isinstance(y, Handle)]
        for i, y in enumerate(outputs):
            y._name = f"out_{i}"
            program.declare(y)
        return program

    return traced
