"""Writing nodes and symbolic sizes into the Paddle Program that is being built."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from staticad import prims
from staticad.engines.paddle.operands import respelled
from staticad.engines.paddle.values import Kernel, Value, literal, where
from staticad.ir import INT64, Builder, Dim, Graph, Node, Op, Size, building, result, sizes, toposort
from staticad.transforms.sizing import symbols_in

# Each file of kernels adds its own.
KERNELS: dict[Op, Kernel] = {result: lambda emitter, node, values: values[node.attrs["index"]]}
# Paddle 3's programs cannot call back into Python.
REFUSED: dict[Op, str] = {
    prims.py_func: "py_func",
    prims.all_sum: "a sum over MPI ranks",
    prims.all_max: "a maximum over MPI ranks",
}


class Emitter:
    """Gives each node a Paddle value. `symbol(name)` supplies an unknown length, as a scalar.

    A failed check passes on a safe number. `status` is 0, or the place in `errors`, from 1, of the first failure.
    If `strict`, a failed check stops Paddle instead.
    """

    def __init__(self, symbol: Callable[[str], Value], *, strict: bool = False) -> None:
        self.errors: list[Callable[[], Exception]] = []
        self.status = literal(0, INT64)
        self._symbol, self._strict = functools.cache(symbol), strict
        self._values: dict[Node, Value] = {}
        self._sizes: dict[Dim, Value] = {}

    def declare(self, node: Node, name: str) -> Value:
        """Make `node` an input of the Paddle Program."""
        shape = [-1 if isinstance(n, Size) else n for n in node.shape]
        self._values[node] = paddle.static.data(name, shape, node.dtype.name)
        return self._values[node]

    def fix(self, node: Node, array: Any) -> None:
        """Make `node` a constant."""
        self._values[node] = literal(array, node.dtype)

    def draw(self, key: Node) -> None:
        """Make `key` a random integer, which Paddle draws in every run."""
        self._values[key] = paddle.randint(0, 2**31 - 1, [], "int64")

    def outputs(self, nodes: Sequence[Node]) -> list[Value]:
        """A value of its own for each of `nodes`."""
        # A symbol that was first met in a branch or a loop would be unknown outside it.
        for name in sorted(symbols_in(Graph.of(nodes).all_nodes())):
            self._symbol(name)
        with building(Builder()):
            return [paddle.assign(self.value(node)) for node in nodes]

    def value(self, root: Node) -> Value:
        for node in toposort([root], lambda x: () if x in self._values else x.inputs):
            if node not in self._values:
                self._values[node] = self._emit(node)
        return self._values[root]

    def call(self, body: Graph, arguments: Sequence[Value]) -> list[Value]:
        """The values of the outputs of `body`. It is for a `branch`, since a body may serve several nodes."""
        self._values = dict(zip(body.inputs, arguments, strict=True))
        return [self.value(y) for y in body.outputs]

    def _emit(self, node: Node) -> Value:
        if node.op in REFUSED:
            raise NotImplementedError(
                f"{REFUSED[node.op]} cannot be part of a Paddle program; use the native engine\n  {node.source}"
            )
        other = respelled(node)
        if other is None and node.op not in KERNELS and isinstance(node.op, prims.Primitive):
            other = node.op.spelling(node)
        if other is not None:
            return self.value(other)
        if node.op not in KERNELS:
            raise NotImplementedError(f"{node.op.name} cannot be written as a Paddle op\n  {node.source}")
        return KERNELS[node.op](self, node, *(self._values[x] for x in node.inputs))

    def branch(self) -> Emitter:
        """An emitter for a nested block, whose values must not be used outside it."""
        inner = copy.copy(self)
        inner._values, inner._sizes = self._values.copy(), self._sizes.copy()
        return inner

    def fail_if(self, failed: Value, error: Callable[[], Exception]) -> None:
        self.errors.append(error)
        self.status = where(failed & (self.status <= self.size(0)), self.size(len(self.errors)), self.status)

    def checked(self, node: Node, bad: Value, value: Value) -> Value:
        """The result of the check `node`: `value`, which is safe to use even where `bad`."""
        assert isinstance(node.op, prims.Check)
        failed = paddle.sum(paddle.cast(bad, "int64")) > literal(0, INT64)
        if not self._strict:
            self.fail_if(failed, node.op.error)
            return value
        # Saving prunes an assertion, but not a read out of range on which the result depends.
        return value + paddle.gather(literal(np.zeros(1), node.dtype), paddle.cast(failed, "int64"))

    def shape(self, lengths: Sequence[Dim]) -> list[Any]:
        return [n if isinstance(n, int) else self.size(n) for n in lengths]

    def size(self, size: Dim) -> Value:
        """`size` as an int64 scalar."""
        if size not in self._sizes:
            if isinstance(size, int):
                self._sizes[size] = literal(size, INT64)
            else:
                terms = [
                    functools.reduce(paddle.multiply, map(self._atom, atoms), self.size(factor))
                    for factor, *atoms in sizes.to_terms(size)
                ]
                self._sizes[size] = functools.reduce(paddle.add, terms)
        return self._sizes[size]

    def _atom(self, atom: Any) -> Value:
        if isinstance(atom, str):
            return self._symbol(atom)
        function, (value, *others) = atom[0], map(self.size, atom[1:])
        if function == "clip":
            return paddle.maximum(value, self.size(0))
        if function == "isqrt":
            return paddle.cast(paddle.sqrt(paddle.cast(value, "float64")), "int64")
        [denominator] = others
        empty = paddle.equal(denominator, self.size(0))
        quotient = paddle.floor_divide(value, paddle.where(empty, self.size(1), denominator))
        return paddle.where(empty, self.size(0), quotient)
