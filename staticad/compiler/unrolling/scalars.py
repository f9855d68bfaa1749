"""Straight-line code on scalars, which shares equal values and folds constants as it is built.

`0 * x` is NaN where `x` is not finite, so it cannot simply become zero. It becomes a zero that is *tainted* by `x`.
Sums and products pass a NaN on, so they just join their operands' taints. Only where a value is stored or compared is
`0 * x` added for the values that taint it, and few of those need a term: if `x + y` is finite, so are `x` and `y`.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple, TypeAlias

import numpy as np

from staticad import prims
from staticad.ir import DType, Literal

_FINITE_ONLY_IF_OPERANDS_ARE = (prims.add, prims.sub, prims.mul, prims.neg)
_RECENT_TAINTS = 48  # How far to look back for a sum of terms to build on.


class Input(NamedTuple):
    """An `element`, counted in row-major order, of one of the arrays that the code reads."""

    source: int
    element: int


class Operation(NamedTuple):
    op: prims.Elementwise
    dtype: DType
    arguments: tuple[int, ...]


class _Tainted(NamedTuple):
    value: int
    taint: int  # A set, with one bit for each value that has met a zero.
    kind: str = "tainted"  # As a tuple it must not equal an `Input`.


Definition: TypeAlias = Input | Literal | Operation | _Tainted


class Scalars:
    """A value is its position in `definitions`. `numbers` has those that are constant."""

    def __init__(self) -> None:
        self.definitions: list[Definition] = []
        self.dtypes: list[DType] = []
        self.numbers: dict[int, float] = {}
        self._values: dict[Definition, int] = {}
        self._tainted: dict[int, _Tainted] = {}
        self._suspects: list[int] = []  # By their bits.
        self._vouched: dict[int, int] = {}  # The suspects that are finite if a value is.
        self._penalties: dict[int, int] = {}  # For a taint, the value that is NaN if it holds, and else zero.

    def _defined(self, definition: Definition, dtype: DType) -> int:
        value = self._values.get(definition)
        if value is None:
            value = self._values[definition] = self._appended(definition, dtype)
        return value

    def _appended(self, definition: Definition, dtype: DType) -> int:
        self.definitions.append(definition)
        self.dtypes.append(dtype)
        return len(self.definitions) - 1

    def input(self, source: int, element: int, dtype: DType) -> int:
        return self._defined(Input(source, element), dtype)

    def constant(self, number: float, dtype: DType) -> int:
        literal = Literal(np.asarray(number, dtype))
        value = self._defined(literal, dtype)
        self.numbers[value] = literal.array.item()
        return value

    def apply(self, op: prims.Elementwise, dtype: DType, arguments: tuple[int, ...]) -> int:
        if (op is prims.add or op is prims.mul) and arguments[0] > arguments[1]:
            arguments = arguments[::-1]
        operation = Operation(op, dtype, arguments)
        value = self._values.get(operation)
        if value is None:
            value = self._values[operation] = self._new(operation)
        return value

    def exact(self, value: int) -> int:
        """`value` with its taint added in."""
        if value not in self._tainted:
            return value
        plain, taint, _ = self._tainted[value]
        return self.apply(prims.add, self.dtypes[value], (plain, self._penalty(taint, self.dtypes[value])))

    def _new(self, operation: Operation) -> int:
        op, dtype, arguments = operation
        if op is prims.select and (arguments[0] in self.numbers or arguments[1] == arguments[2]):
            return arguments[1] if self.numbers.get(arguments[0]) else arguments[2]
        if not self._tainted.keys().isdisjoint(arguments):
            return self._on_tainted(operation)
        if not self.numbers.keys().isdisjoint(arguments) and (folded := self._folded(operation)) is not None:
            return folded
        value = self._appended(operation, dtype)
        if self._vouched and op in _FINITE_ONLY_IF_OPERANDS_ARE:
            self._vouched[value] = self._vouched.get(arguments[0], 0) | self._vouched.get(arguments[-1], 0)
        return value

    def _on_tainted(self, operation: Operation) -> int:
        op, dtype, arguments = operation
        is_arithmetic = op in _FINITE_ONLY_IF_OPERANDS_ARE or op is prims.div
        if not is_arithmetic and (len(arguments) > 1 or dtype != self.dtypes[arguments[0]]):
            return self.apply(op, dtype, tuple(map(self.exact, arguments)))
        plain, taint = [], 0
        for x in arguments:
            if (tainted := self._tainted.get(x)) is not None:
                x, taint = tainted.value, taint | tainted.taint
            plain.append(x)
        return self._with_taint(self.apply(op, dtype, tuple(plain)), taint)

    def _with_taint(self, value: int, taint: int) -> int:
        if (earlier := self._tainted.get(value)) is not None:
            value, taint = earlier.value, taint | earlier.taint
        tainted = _Tainted(value, taint)
        result = self._defined(tainted, self.dtypes[value])
        self._tainted[result] = tainted
        return result

    def _folded(self, operation: Operation) -> int | None:
        op, dtype, arguments = operation
        if all(x in self.numbers for x in arguments):
            return self._evaluated(operation)
        if op is prims.sub and self.numbers.get(arguments[0]) == 0:
            return self.apply(prims.neg, dtype, arguments[1:])
        if op in (prims.sub, prims.div):
            return arguments[0] if self.numbers.get(arguments[1]) == (op is prims.div) else None
        if op not in (prims.add, prims.mul):
            return None
        known, other = arguments if arguments[0] in self.numbers else arguments[::-1]
        if self.numbers[known] == (op is prims.mul):
            return other
        if dtype.kind == "b":
            return known
        if op is prims.mul and self.numbers[known] == 0:
            return self._with_taint(known, self._suspected(other)) if dtype.kind == "f" else known
        return None

    def _evaluated(self, operation: Operation) -> int | None:
        op, dtype, arguments = operation
        arrays = [np.asarray(self.numbers[x], self.dtypes[x]) for x in arguments]
        try:
            with np.errstate(all="ignore"):
                return self.constant(op.evaluate(*arrays, **{"dtype": dtype} if op is prims.cast else {}), dtype)
        except (ArithmeticError, IndexError, ValueError):  # It is for the run to report.
            return None

    def _suspected(self, value: int) -> int:
        """The taint of `0 * value`."""
        self._vouched[value] = self._vouched.get(value, 0) | 1 << len(self._suspects)
        self._suspects.append(value)
        return self._vouched[value]

    def _penalty(self, taint: int, dtype: DType) -> int:
        if taint not in self._penalties:
            recent = itertools.islice(reversed(self._penalties), _RECENT_TAINTS)
            covered = max((other for other in recent if not other & ~taint), key=int.bit_count, default=0)
            zero = self.constant(0, dtype)
            total = self._penalties.get(covered, zero)
            while left := taint & ~covered:
                suspect = self._suspects[left.bit_length() - 1]
                term = self._appended(Operation(prims.mul, dtype, (suspect, zero)), dtype)  # Not folded again.
                total, covered = self.apply(prims.add, dtype, (total, term)), covered | self._vouched[suspect]
            self._penalties[taint] = total
        return self._penalties[taint]
