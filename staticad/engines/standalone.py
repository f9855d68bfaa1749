"""A program that runs without Python, behind one C function: `model(inputs, outputs, sizes, workspace)`.

It cannot ask Python for its symbolic sizes, so a kernel computes them; nor for a longer tape, so that has a limit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from staticad import prims
from staticad.compiler.internal import hosted
from staticad.compiler.kernels import Access, Apply, Call, Entry, HostKernel, Load, Map, Schedule, Store, all_steps
from staticad.engines.failures import check_lines, status_of
from staticad.ir import BOOL, FLOAT64, INT64, Dim, DType, Graph, Literal, Requirement, Source, sizes
from staticad.prims.matrices import bands, sparse

BAD_SIZES, TOO_MANY_STEPS = -2, -3
LONGEST = 2**31 - 1
_LARGEST_PRODUCT = 2.0**56  # Sums of such terms still fit in 64 bits.
_REMEDIES: dict[object, str] = {
    **dict.fromkeys(
        (prims.dft, prims.dft_of_real, prims.dft_to_real), "; give it a fixed length with no prime factor above 31"
    ),
    **dict.fromkeys((bands.band_lu, bands.band_lu_solve, sparse.sparse_solve), " at this size; use cg or gmres"),
}


@dataclass(frozen=True)
class Standalone:
    """The `lengths` are the symbols that the caller gives, in order. The `others` follow from them."""

    graph: Graph
    lengths: Sequence[str]
    others: Mapping[str, Dim]
    needs: Sequence[Requirement]
    max_steps: int | None  # The length of its tapes, if it has any.

    def settled(self, dim: Dim) -> Dim:
        """In terms of the `lengths` alone."""
        return sizes.substitute(dim, self.others)


@dataclass(frozen=True)
class Status:
    name: str
    meaning: str
    lines: Sequence[tuple[str, int]] = ()  # The user's, that it can come from.


def statuses_of(program: Standalone) -> dict[int, Status]:
    """Those that a call can end with, besides 0."""
    found, lines = {}, check_lines(program.graph)
    if program.lengths:
        found[BAD_SIZES] = Status("bad_sizes", f"a size is negative, is above {LONGEST}, or does not suit the program")
    if program.max_steps is not None:
        meaning = f"a while_loop that is differentiated in reverse took more than max_steps={program.max_steps} steps"
        found[TOO_MANY_STEPS] = Status("too_many_steps", meaning)
    for check in prims.CHECKS:
        if (number := status_of(check)) in lines:
            found[number] = Status(f"bad_{check.twin.name.removeprefix('check_')}", str(check.error()), lines[number])
    return found


def refusal(name: str, source: Source | None, reason: str) -> ValueError:
    """Of the primitive `name`. It also names what the user called."""
    if source is None:
        return ValueError(f"{name} cannot leave Python: {reason}")
    within = f", in {source.role}," if source.role not in ("", "special", name) else ""
    return ValueError(f"{name}{within} cannot leave Python: {reason}\n  {source}")


def require_no_callbacks(schedule: Schedule) -> None:
    for step in all_steps(schedule.steps):
        if isinstance(step, Call) and isinstance(step.kernel, HostKernel):
            op, node = step.kernel.op, step.origins[0]
            name = node.attrs["function"] if op is hosted else op.twin.name
            raise refusal(name, node.source, f"compiled code calls back into Python for it{_REMEDIES.get(op, '')}")


def sizing_kernel(program: Standalone, dims: Sequence[Dim]) -> Map:
    """From the lengths, it writes whether they are valid and then each of `dims`. Both arrays are of int64."""
    body = _SizeArithmetic(program.lengths)
    for left, right, equal in program.needs:
        body.require(prims.equal if equal else prims.less_equal, body.value(left), body.value(right))
    values = [body.value(program.settled(dim)) for dim in dims]
    stores = [Store(1, value, offset=i) for i, value in enumerate([body.validity(), *values])]
    return Map((), (Access(INT64, (), is_counter=False),) * 2, tuple(body.entries), tuple(stores))


class _SizeArithmetic:
    """Each method gives the position of an entry. Integers wrap, so a product is tried in floating point too."""

    def __init__(self, lengths: Sequence[str]) -> None:
        self.entries: dict[Entry, int] = {}
        self._is_valid = self._number(True, BOOL)
        self._known: dict[object, int] = {name: self._entry(Load(0, offset=i)) for i, name in enumerate(lengths)}
        for length in self._known.values():
            self.require(prims.less_equal, self._number(0), length)
            self.require(prims.less_equal, length, self._number(LONGEST))

    def _entry(self, entry: Entry) -> int:
        return self.entries.setdefault(entry, len(self.entries))

    def _number(self, number: float, dtype: DType = INT64) -> int:
        return self._entry(Literal(np.asarray(number, dtype)))

    def _apply(self, op: prims.Elementwise, *arguments: int, dtype: DType = INT64) -> int:
        return self._entry(Apply(op, arguments, dtype))

    def _real(self, op: prims.Elementwise, *arguments: int) -> int:
        return self._apply(op, *(self._apply(prims.cast, x, dtype=FLOAT64) for x in arguments), dtype=FLOAT64)

    def require(self, comparison: prims.Elementwise, a: int, b: int) -> None:
        self._is_valid = self._apply(prims.mul, self._is_valid, self._apply(comparison, a, b, dtype=BOOL), dtype=BOOL)

    def validity(self) -> int:
        return self._apply(prims.cast, self._is_valid)

    def value(self, dim: Dim) -> int:
        if isinstance(dim, int):
            return self._number(dim)
        total = self._number(0)
        for factor, *atoms in sizes.to_terms(dim):
            product = self._number(factor)
            for atom in map(self._atom, atoms):
                size = self._apply(prims.abs, self._real(prims.mul, product, atom), dtype=FLOAT64)
                self.require(prims.less, size, self._number(_LARGEST_PRODUCT, FLOAT64))
                product = self._apply(prims.mul, product, atom)
            total = self._apply(prims.add, total, product)
        return total

    def _atom(self, atom: str | tuple[str, *tuple[Dim, ...]]) -> int:
        if atom not in self._known:
            assert not isinstance(atom, str), f"{atom} is not among the lengths"
            self._known[atom] = self._applied(atom[0], *map(self.value, atom[1:]))
        return self._known[atom]

    def _applied(self, function: str, a: int, b: int = 0) -> int:
        zero = self._number(0)
        if function == "floor_divide":
            by_zero = self._apply(prims.equal, b, zero, dtype=BOOL)
            return self._apply(prims.select, by_zero, zero, self._apply(prims.floor_divide, a, b))
        clipped = self._apply(prims.maximum, a, zero)
        return clipped if function == "clip" else self._apply(prims.cast, self._real(prims.sqrt, clipped))
