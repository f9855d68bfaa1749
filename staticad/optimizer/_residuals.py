"""A Program's residuals as one vector, and their Jacobian by its parameters, a block of rows at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from staticad.autograd._requests import Derivative, as_list
from staticad.frontend.inputs import data
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import Program, program_guard, trace_for
from staticad.frontend.settings import unique_name
from staticad.frontend.tensor import Tensor
from staticad.frontend.values import Value
from staticad.frontend.variable import Variable
from staticad.ir import Array, Node
from staticad.ops import shapes
from staticad.optimizer._search import Search, joined, whole_program
from staticad.runtime.executor import Executor
from staticad.transforms import requests

_WHAT = "minimize_least_squares"
_BLOCK_BYTES = 128 << 20


def _pieces(program: Program, node: Node) -> list[Variable]:
    """Real arrays with the same squares. Those that were joined are parted, as each has rows of its own."""
    if node.op is shapes.concat and node not in program.frames[0].cuts:
        return [piece for x in node.inputs if x.dtype.kind in "fc" for piece in _pieces(program, x)]
    piece: Any = program.new_handle(Value(node, program.kind))
    return [piece.as_real() if node.dtype.kind == "c" else piece]


def _checked(residuals: Any) -> tuple[Program, list[Node]]:
    given = as_list(residuals)
    with at_user_line(_WHAT):
        if not given:
            raise ValueError("there are no residuals")
        for residual in given:
            if not isinstance(residual, Tensor):
                raise TypeError(f"the residuals must be a Variable or a list of them, got {type(residual).__name__}")
            if residual.dtype.kind not in "fc":
                raise TypeError(f"the residual {residual.name!r} is {residual.dtype}, which has no derivative")
    program = whole_program(_WHAT, trace_for(given)).clone()
    with at_user_line(_WHAT):
        return program, [program.value_of(residual).node for residual in given]


class Residuals:
    """They are float64 whatever the Program's dtype, since the normal equations square the condition number."""

    def __init__(
        self,
        residuals: Any,
        executor: Executor,
        feed: Mapping[str, Any] | None,
        parameters: Iterable[Any] | None,
        data_parallel: bool,
    ) -> None:
        program, nodes = _checked(residuals)
        with program_guard(program):
            self._pieces = [piece for node in nodes for piece in _pieces(program, node)]
            loss: Any = sum((piece * piece).sum() for piece in self._pieces)
            self.search = search = Search(_WHAT, loss, executor, feed, parameters, data_parallel)
        self._lengths = [value.size for value in search.fetch(search.start, self._pieces)]
        self.rows, self.columns = sum(self._lengths), len(search.start)
        self._block_rows = max(1, _BLOCK_BYTES // (8 * self.columns))
        self.is_one_block = self.rows <= self._block_rows
        with program_guard(search.program):
            self._positions = data(unique_name("positions"), [None], "int64")
            self._jacobians = list(map(self._jacobian, self._pieces, self._lengths))

    def _jacobian(self, piece: Variable, length: int) -> Variable:
        derivative = Derivative(_WHAT, [piece], self.search.parameters)
        # Rows can be followed only through primitives.
        options = {"prim": True, "forward": self.columns < length}
        return derivative.request(requests.jacobian_rows, [self._positions._node], **options)[0]

    def at(self, point: Array) -> Array:
        return joined(self.search.fetch(point, self._pieces))

    def blocks(self, point: Array) -> Iterator[tuple[slice, Array]]:
        """Each block of the Jacobian, after the rows that it holds."""
        starts = itertools.accumulate(self._lengths, initial=0)
        for jacobian, length, start in zip(self._jacobians, self._lengths, starts, strict=False):
            for first in range(0, length, self._block_rows):
                last = min(first + self._block_rows, length)
                [block] = self.search.fetch(point, [jacobian], {self._positions.name: np.arange(first, last)})
                yield slice(start + first, start + last), block

    def over_ranks(self, x: Array) -> Array:
        """The sum of what each rank has found from its own rows."""
        ranks = self.search.ranks
        return x if ranks is None else ranks.reduce(x.T, "add").T  # BLAS's matrices are in Fortran's order.
