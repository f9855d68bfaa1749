"""The NumPy engine: ops one by one, with no optimiser that could share a fault with the other engines."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from staticad.engines.base import Runner
from staticad.ir import INPUT, Array, Graph, Node, result
from staticad.ir.sizes import evaluate_all
from staticad.ops import Original
from staticad.prims import Primitive, Structured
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
        return partial(self._run, [kernel_of(node, sizes) for node in self._nodes])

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


def kernel_of(node: Node, sizes: Mapping[str, int]) -> Callable[..., Any]:
    op, attrs = node.op, substitute_attrs(node.attrs, sizes) if sizes else node.attrs
    if op is result:
        return operator.itemgetter(attrs["index"])
    if isinstance(op, Structured):
        bodies = [_Interpreter(body).specialize(sizes) for body in attrs["bodies"]]
        types = [(evaluate_all(shape, sizes), dtype) for shape, dtype in node.types]
        return partial(op.evaluate, **{**attrs, "bodies": bodies, "types": types})
    if isinstance(op, Primitive):
        return partial(op.evaluate, **attrs)
    assert isinstance(op, Original)
    kernel = op.numpy_kernel
    assert kernel is not None
    return lambda *arrays: kernel(**op.arguments([x.astype(node.dtype, copy=False) for x in arrays], attrs))
