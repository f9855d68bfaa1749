"""The one mechanism by which a body that is written for traced arrays serves Variables and plain arrays too."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

from staticad import tree
from staticad.engines import Engine, get_engine
from staticad.frontend.calls import kind_of_result, lifted, taking_name
from staticad.frontend.conversion import holds_variables, leaves, plain
from staticad.frontend.further_arguments import FUNCTIONS
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import recording_in, trace_for
from staticad.frontend.shapes import UnknownSize, shown_length
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.ufuncs import kind_of
from staticad.frontend.values import Kind, Value
from staticad.ir import Node, toposort
from staticad.numpy._mirror import as_traced
from staticad.ops.original import map_nested
from staticad.runtime.scratch import Scratch
from staticad.runtime.staging import default_engine
from staticad.transforms import blocks

# A parameter is converted by its annotation: by these, by `Traced` and `TracedList` as for a mirror, and by any other
# to values that are known now.
Floats: TypeAlias = Any  # Like `Traced`, but integers become the floats that the ops would make of them.
Integers: TypeAlias = Any  # Like `Traced`, but floats are refused.

op: Any = SimpleNamespace(**lifted("tensor") | lifted("linalg") | FUNCTIONS)  # With Paddle's meanings.


def tensor_function(body: Callable[..., Any]) -> Callable[..., Any]:
    """The public function for `body`, in which arrays have NumPy's meanings. Its results are never views."""
    signature = inspect.signature(body)

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        given = list(leaves([args, list(kwargs.values())]))
        outer = trace_for(given)
        trace = outer or Scratch()
        with recording_in(trace), at_user_line(body.__name__):
            call = signature.bind(*args, **kwargs)
            for name, value in call.arguments.items():
                call.arguments[name] = _converted(signature.parameters[name], value)
            results, structure = tree.flatten(body(*call.args, **call.kwargs))
            kind = kind_of_result(trace, given)
            made = [trace.new_handle(_value(trace, y, kind), body.__name__) for y in results]
        if outer is None:
            assert isinstance(trace, Scratch)
            nodes = [y._node for y in made]
            made = trace.computed(nodes, _engine_for(nodes))
        return structure.unflatten(made)

    return taking_name(function)


def _engine_for(nodes: Sequence[Node]) -> Engine:
    """Ops are computed at once by NumPy, but it would take the steps of a loop one by one."""
    has_loop = any(node.op in (blocks.scan, blocks.while_loop) for node in toposort(nodes))
    return default_engine() if has_loop else get_engine("numpy")


def _value(trace: Trace, result: Any, kind: Kind) -> Value:
    node, _, exact = trace.value_of(as_traced(result))
    return Value(node, kind, exact if node.dtype.kind in "fc" else None)


def _converted(parameter: inspect.Parameter, value: Any) -> Any:
    annotation = parameter.annotation
    if value is None and parameter.default is None:
        return None
    if annotation == "TracedList" or (annotation == "Traced" and parameter.kind is parameter.VAR_POSITIONAL):
        if not isinstance(value, list | tuple):
            raise TypeError(f"{parameter.name} must be a list of arrays, got {type(value).__name__}")
        return tuple(map(as_traced, value))
    if annotation == "Floats":
        return as_floats(value)
    if annotation == "Integers" and kind_of(as_traced(value)) != "i":
        raise TypeError(f"{parameter.name} must hold integers, got {as_traced(value).dtype}")
    if annotation in ("Traced", "Integers"):
        return as_traced(value)
    return value if annotation == "Either" else known(value)


def known(value: Any) -> Any:
    """Lengths or axes, which may be given as tensors, as numbers and unknown sizes in tuples."""
    if not holds_variables([value]):
        return plain(value)
    owner = next(x._owner if isinstance(x, UnknownSize) else x for x in leaves([value]) if holds_variables([x]))
    assert isinstance(owner, Handle)
    return map_nested(lambda n: shown_length(n, as_traced(owner)), plain(value))


def alike(x: Any, y: Any) -> tuple[Any, Any]:
    """Both in the shape and the dtype in which Paddle's ops make them meet."""
    return op.where(True, x, y), op.where(True, y, x)


def require_ndim(ndim: int, *arrays: Any) -> None:
    if any(x.ndim != ndim for x in arrays):
        shapes = " and ".join(str(list(x.shape)) for x in arrays)
        raise ValueError(f"expected {ndim} {'axis' if ndim == 1 else 'axes'}, got shape {shapes}")


def as_floats(x: Any) -> Any:
    """What a parameter that is `Floats` gets."""
    array = as_traced(x)
    return array if kind_of(array) in "fc" else as_traced(op.multiply(op.assign(x), 1.0))
