"""The one mechanism by which every op is applied, to Variables, to traced arrays or to plain ones."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from staticad import ops, prims
from staticad.engines import NumpyEngine
from staticad.frontend import conversion
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import trace_for
from staticad.frontend.shapes import UnknownSize
from staticad.frontend.shortcuts import Shortcut
from staticad.frontend.trace import Handle, Trace
from staticad.frontend.values import Kind, Value, constant
from staticad.ir import DOUBLE, FLOAT64, SINGLE, DType, Graph, Node, Size, complex_dtype, real_dtype, results
from staticad.ops import Original, logic, shapes
from staticad.ops.promotion import Dialect, Typed, promote
from staticad.transforms.lower import lower

_MODULES = {"tensor": "staticad", "functional": "staticad.nn.functional"}


def apply(
    op: Original[..., Any], *args: Any, on_behalf_of: str = "", dialect: Dialect = Dialect.PADDLE, **kwargs: Any
) -> Any:
    """Record `op` in the Trace of its arguments. If there is none, compute it and return NumPy arrays.

    `dialect` is that of the spelling, but with a Variable among the operands it is always Paddle's.
    """
    shortcut = None
    if not kwargs and (trace := trace_for(args)) is not None:
        shortcut = Shortcut(trace, op, args, dialect)
        if (handle := shortcut.taken(on_behalf_of or op.name)) is not None:
            return handle
    with at_user_line(on_behalf_of or op.name):
        given = _bound(op, args, kwargs)
        everything = list(conversion.leaves(list(given.values())))
        trace = trace_for(everything)
        if trace is None and any(isinstance(x, UnknownSize) for x in everything):
            raise ValueError("an unknown size can be used only under the guard of its Program")
        if trace is not None and trace.watcher is not None:
            trace.watcher.note_callers()
        arguments = conversion.Converter(trace, _stack).arguments(op, given)
        values = _Call(trace, op, arguments, kind_of_result(trace, everything), dialect).results()
        if shortcut is not None:
            shortcut.learn(values[0])
        made = _evaluated(values) if trace is None else [trace.new_handle(value, op.name) for value in values]
    return made if op.multiple_results else made[0]


_stack = functools.partial(apply, shapes.stack)


@functools.lru_cache(4096)
def _positional_names(op: Original[..., Any], count: int) -> tuple[str, ...] | None:
    """The parameters that this many arguments go to, unless some go to a variadic one."""
    names = tuple(op.signature.bind(*range(count)).arguments)
    is_variadic = any(op.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL for name in names)
    return None if is_variadic else names


def _bound(op: Original[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    names = None if kwargs else _positional_names(op, len(args))
    return op.signature.bind(*args, **kwargs).arguments if names is None else dict(zip(names, args, strict=True))


def kind_of_result(trace: Trace | None, operands: Sequence[Any]) -> Kind:
    usual = Kind.ARRAY if trace is None else trace.kind
    kinds = {usual if x._cell else x._value.kind for x in operands if isinstance(x, Handle)}
    return Kind.VARIABLE if Kind.VARIABLE in (kinds or {usual}) else Kind.ARRAY


def _evaluated(values: Sequence[Value]) -> list[Any]:
    return NumpyEngine().compile(Graph.of(lower([value.node for value in values], optimize=False))).specialize({})([])


class _Call:
    """Settles the dtypes of an op's operands, records it, and finds out whether its results are weak."""

    def __init__(
        self, trace: Trace | None, op: Original[..., Any], arguments: Mapping[str, Any], kind: Kind, dialect: Dialect
    ) -> None:
        self._trace, self._op, self._arguments, self._kind = trace, op, arguments, kind
        self._dialect = Dialect.PADDLE if kind is Kind.VARIABLE else dialect
        groups = (value if type(value) is tuple else [value] for value in arguments.values())
        self._operands = [x for group in groups for x in group if isinstance(x, Value)]
        self._has_strong_float = any(x.node.dtype.kind in "fc" and not x.is_weak for x in self._operands)

    def results(self) -> list[Value]:
        dtype = self._common_dtype()
        nodes = self._recorded(lambda x: self._adapted(x, dtype), wide=self._is_filled_with_float64())
        kind = Kind.SCALAR if self._dialect is Dialect.NUMPY and not nodes[0].shape else self._kind
        is_random = "key" in self._arguments
        if self._has_strong_float or is_random or self._arguments.get("dtype") or nodes[0].dtype.kind not in "fc":
            return [Value(node, kind) for node in nodes]
        exact = nodes if nodes[0].dtype in DOUBLE else self._recorded(self._exact, wide=True)
        shown = nodes if self._gives_float32() else exact
        return [Value(node, kind, x if x.dtype in DOUBLE else None) for node, x in zip(shown, exact, strict=True)]

    def _common_dtype(self) -> DType | None:
        if self._has_strong_float and len(dtypes := {x.node.dtype for x in self._operands}) == 1:
            return dtypes.pop()
        typed = [Typed(x.node.dtype, x.node.ndim, self._yields(x)) for x in self._operands]
        has_precision = any(x.dtype.kind in "fc" and not x.is_weak for x in typed)
        return promote(typed, self._dialect if has_precision else Dialect.NUMPY) if typed else None

    def _gives_float32(self) -> bool:
        """Whether a weak result has that dtype: as the default, from an operand, or by Paddle's rule for integers."""
        if "default" in self._arguments or any(x.node.dtype in SINGLE for x in self._operands):
            return True
        return self._kind is Kind.VARIABLE and any(x.kind is not Kind.NUMBER for x in self._operands)

    def _is_filled_with_float64(self) -> bool:
        """The default dtype does not round a traced float64 that fills an array."""
        traced = (x for x in self._operands if x.kind is not Kind.NUMBER and x.node.op is not prims.constant.twin)
        return "default" in self._arguments and any(x.node.dtype in DOUBLE for x in traced)

    def _yields(self, x: Value) -> bool:
        """Whether `x` takes the precision of the other operands. Among weak arrays, the wider one keeps its own."""
        if not x.is_weak or x.kind is Kind.NUMBER:
            return x.is_weak
        if self._op in logic.COMPARISONS and x.node.shape:
            return False
        return self._has_strong_float

    def _recorded(self, node_of: Callable[[Value], Node], *, wide: bool) -> list[Node]:
        """If `wide`, what would be float32 by default is float64."""

        def argument(name: str, value: Any) -> Any:
            if type(value) is tuple:
                return tuple(node_of(x) if isinstance(x, Value) else x for x in value)
            if wide and name == "default":
                return FLOAT64
            if wide and isinstance(value, int | Size) and self._op.signature.parameters[name].annotation == "Operand":
                return float(value) if isinstance(value, int) else Value.of_size(value).at(FLOAT64)
            return node_of(value) if isinstance(value, Value) else value

        return results(self._op.record({name: argument(name, value) for name, value in self._arguments.items()}))

    def _exact(self, x: Value) -> Node:
        if x.node.dtype.kind in "fc":
            return x.exact or x.node
        return self._adapted(x, FLOAT64)

    def _adapted(self, x: Value, dtype: DType | None) -> Node:
        """What the op's own promotion would get right is left to it, and so is making a real value complex."""
        own, trace = x.node.dtype, self._trace
        if dtype is None:
            return x.node
        dtype = complex_dtype(dtype) if own.kind == "c" else real_dtype(dtype)
        if own == dtype:
            return x.node
        if own.kind in "fc":
            changes = x.is_weak or (self._dialect is Dialect.NUMPY and not self._op.keeps_dtypes)
        elif self._op in logic.COMPARISONS:
            changes = x.is_weak and dtype.kind == "f"
        else:
            changes = (x.is_weak and dtype.kind == "i") or (dtype.kind == "f" and not self._op.keeps_dtypes)
        if not changes:
            return x.node
        if trace is not None and x.is_weak and dtype.itemsize < own.itemsize:
            trace.narrowings += 1
        if x.node.op is prims.constant.twin and dtype.kind in "fc" and not (trace and trace.has_handle(x.node)):
            with np.errstate(over="ignore"):
                return constant(x.node.attrs["value"].array.astype(dtype))
        return x.at(dtype)


def _public(call: Callable[..., Any], title: str, doc: str | None, signature: inspect.Signature) -> Callable[..., Any]:
    def function(*args: Any, name: str | None = None, out: None = None, **kwargs: Any) -> Any:
        if out is not None:
            raise TypeError(f"{title} returns its result, and cannot write it to `out`")
        return call(*args, **kwargs)

    shown = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.annotation not in conversion.SUPPLIED
    ]
    name = inspect.Parameter("name", inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(function)["__signature__"] = inspect.Signature([*shown, name])
    function.__name__ = function.__qualname__ = title
    function.__doc__, function.__module__ = doc, "staticad"
    return function


def taking_name(body: Callable[..., Any]) -> Callable[..., Any]:
    """`body` as a public function, with two of Paddle's options: `name`, and `out=None`."""
    return _public(body, body.__name__, body.__doc__, inspect.signature(body))


@functools.cache
def lift(op: Original[..., Any]) -> Callable[..., Any]:
    """The public function for `op`, with its signature and the options of `taking_name`."""
    return _public(functools.partial(apply, op), op.name, op.body.__doc__, op.signature)


def lifted(namespace: str) -> dict[str, Callable[..., Any]]:
    functions = {name: lift(op) for name, op in ops.ORIGINALS.items() if namespace in op.namespaces}
    for function in functions.values():
        function.__module__ = _MODULES.get(namespace, f"staticad.{namespace}")  # Where pickle finds it.
    return functions
