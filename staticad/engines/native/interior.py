"""The interior of a stencil: the box of points at which every test of a position has the same outcome."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence

from staticad import prims
from staticad.compiler.kernels import Apply, Map, Within
from staticad.engines.native.assembly import Index, Value
from staticad.engines.native.lanes import KernelCode
from staticad.ir import Dim, sizes


class Interior:
    """`outcomes` has the value of each mask there, by its position in the body."""

    def __init__(self, code: KernelCode, kernel: Map) -> None:
        self._code = code
        self.outcomes: dict[int, bool] = {}
        tests: defaultdict[int, dict[int, Within]] = defaultdict(dict)
        for position, entry in enumerate(kernel.body):
            if isinstance(entry, Within) and kernel.operands[entry.operand].is_counter:
                tests[entry.operand][position] = entry
        # For each counter, the bounds that it is at or above in the interior, and those that it is below.
        self._bounds: dict[int, tuple[set[Dim], set[Dim]]] = {}
        for counter, own in tests.items():
            widest = max(own.values(), key=lambda test: sizes.estimate(test.high - test.low))
            middle = sizes.estimate(widest.low + widest.high) // 2
            bounds = {bound for test in own.values() for bound in (test.low, test.high)}
            passed = {bound for bound in bounds if sizes.estimate(bound) <= middle}
            self._bounds[counter] = passed, bounds - passed
            self.outcomes.update({i: test.low in passed and test.high not in passed for i, test in own.items()})
        for position, entry in enumerate(kernel.body if tests else ()):
            if isinstance(entry, Apply) and entry.op is prims.mul and self.outcomes.keys() >= set(entry.arguments):
                self.outcomes[position] = all(self.outcomes[i] for i in entry.arguments)

    def holds(self, offsets: Sequence[Index], lane_axis: int | None, width: int) -> Value | None:
        """Whether a whole vector of points lies in it. None if the kernel tests no position."""
        code, conditions = self._code, []

        def extreme(name: str, bounds: set[Dim]) -> Value:
            values = (code.f.index(code.size(bound)) for bound in sorted(bounds, key=str))
            return functools.reduce(lambda a, b: a.intrinsic(name, b), values)

        for counter, (passed, ahead) in self._bounds.items():
            first = code.bases[counter] + offsets[counter]
            last = first if lane_axis is None else first + (width - 1) * code.strides[counter][lane_axis]
            if passed:
                conditions.append(first >= extreme("smax", passed))
            if ahead:
                conditions.append(last < extreme("smin", ahead))
        return functools.reduce(operator.and_, conditions) if conditions else None
