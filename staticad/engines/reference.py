"""The NumPy engine: ops one by one, with no optimiser that could share a fault with the other engines."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from staticad import prims
from staticad.engines.base import Runner
from staticad.engines.tapes import RUNNING
from staticad.ir import FLOAT32, FLOAT64, INPUT, Array, Graph, Node, result
from staticad.ir.sizes import evaluate_all, symbols
from staticad.ops import Original
from staticad.prims import Primitive, Structured
from staticad.transforms.control.tapes import is_tape, padded
from staticad.transforms.precision import LONGEST_PLAIN_SUM
from staticad.transforms.sizing import substitute_attrs


class NumpyEngine:
    optimizes = False

    def compile(self, graph: Graph) -> _Interpreter:
        return _Interpreter(graph)


class _Interpreter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._nodes = [node for node in graph.nodes if node.op is not INPUT]
        self._last_reader: dict[Node, Node | None] = {x: node for node in self._nodes for x in node.inputs}
        self._last_reader.update(dict.fromkeys(graph.outputs))

    def specialize(self, sizes: Mapping[str, int]) -> Runner:
        return partial(self._run, [_kernel_with_tapes(node, sizes) for node in self._nodes])

    def _run(self, kernels: Sequence[Callable[..., Any]], arrays: Sequence[Array]) -> list[Array]:
        values = dict(zip(self._graph.inputs, arrays, strict=True))
        with np.errstate(all="ignore"):
            for node, kernel in zip(self._nodes, kernels, strict=True):
                value = kernel(*(values[x] for x in node.inputs))
                values[node] = value if node.op.multiple_results else np.asarray(value, node.dtype)
                for x in node.inputs:
                    if self._last_reader[x] is node:
                        values.pop(x, None)
        return [np.array(values[y], order="C") for y in self._graph.outputs]


def _kernel_with_tapes(node: Node, sizes: Mapping[str, int]) -> Callable[..., Any]:
    """A tape may have grown since `sizes` were given, and since an operand was computed."""
    if not any(map(is_tape, sizes)) or node.op is result:
        return kernel_of(node, sizes)
    tapes = sorted(filter(is_tape, symbols(n for x in (node, *node.inputs) for type in x.types for n in type.shape)))
    if not tapes:
        return kernel_of(node, sizes)

    @lru_cache(1)
    def sized(*capacities: int) -> tuple[Callable[..., Any], list[tuple[int, ...]]]:
        lengths = {**sizes, **dict(zip(tapes, capacities, strict=True))}
        return kernel_of(node, lengths), [evaluate_all(x.shape, lengths) for x in node.inputs]

    def kernel(*arrays: Array) -> Any:
        lengths = RUNNING.get().lengths
        current, shapes = sized(*(lengths[tape] for tape in tapes))
        return current(*map(padded, arrays, shapes))

    return kernel


def _longer_tape(symbol: str, full: int) -> int:
    tapes = RUNNING.get()
    return (tapes.double(symbol) if tapes.lengths[symbol] == full else tapes.lengths)[symbol]


def kernel_of(node: Node, sizes: Mapping[str, int]) -> Callable[..., Any]:
    op, attrs = node.op, substitute_attrs(node.attrs, sizes) if sizes else node.attrs
    if op is result:
        return operator.itemgetter(attrs["index"])
    if isinstance(op, Structured):
        bodies = [_Interpreter(body).specialize(sizes) for body in attrs["bodies"]]
        types = [(evaluate_all(shape, sizes), dtype) for shape, dtype in node.types]
        return partial(op.evaluate, **{**attrs, "bodies": bodies, "types": types, "longer_tape": _longer_tape})
    if isinstance(op, Primitive):
        adds_up = op in (prims.reduce_sum, prims.dot, prims.convolve, prims.scatter_add, prims.recurrence)
        evaluate = partial(op.evaluate, **attrs)
        return _in_float64(evaluate) if adds_up and node.dtype == FLOAT32 else evaluate
    assert isinstance(op, Original)
    kernel = op.numpy_kernel
    assert kernel is not None

    def composite(*arrays: Array) -> Any:
        return kernel(**op.arguments(arrays, attrs))

    accurate = _in_float64(composite) if node.dtype == FLOAT32 else composite
    return lambda *arrays: accurate(*(x.astype(node.dtype, copy=False) for x in arrays))


def _in_float64(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """For a float32 `kernel` that may add up many terms. NumPy adds pairwise only along the last axis of a sum."""

    def widened(*arrays: Array) -> Any:
        if all(x.size <= LONGEST_PLAIN_SUM for x in arrays):
            return kernel(*arrays)
        return np.asarray(kernel(*(x.astype(FLOAT64) if x.dtype == FLOAT32 else x for x in arrays)), FLOAT32)

    return widened
