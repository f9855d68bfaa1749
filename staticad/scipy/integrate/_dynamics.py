"""The user's right-hand side and events, traced once, and read with their switches held at any levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.tracing import Recording, Traced
from staticad.frontend.values import Kind, Value
from staticad.ir import INPUT, Node, placeholder, sizes, toposort
from staticad.numpy._mirror import as_traced
from staticad.ops.arguments import integer
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._switches import opened
from staticad.transforms import blocks


class Reading(NamedTuple):
    """At one time and state. The flat `levels` are what each switch would give, and the last are the events' signs."""

    slope: Any
    levels: Any
    gauges: Any


class Dynamics:
    def __init__(self, function: Callable[[Any, Any], Sequence[Any]], t: Any, y: Any) -> None:
        """`function` gives the slope, and then the value of each event."""
        self._trace = trace_for([t, y]) or default_main_program()
        self._traced = Traced.of(self._trace, function, [t._value, y._value], "solve_ivp")
        self._stored = self._traced.supplied(self._trace)
        if self._traced.written:
            raise ValueError("solve_ivp: the function writes to a state, but how often it is called is not defined")
        with Recording(self._trace).open():
            self._variables = [placeholder(x._node.type) for x in (t, y)]
            outputs = [x._node for x in self._inlined(*map(self.handle, self._variables))]
            self._outputs, self._switches = opened(self._trace, outputs, *self._variables)
        self._sizes = [integer(sizes.product(x.held.shape), "the size of a switch") for x in self._switches]
        self.jumps = sum(self._sizes)
        self.count = self.jumps + len(outputs) - 1

    def parameters(self) -> list[Node] | None:
        """The values from outside that the slope reads and a derivative could be by. None if forward mode may fail."""
        (binders, outputs), start = self._traced.body, self._traced.start
        stored = dict(zip(self._traced.cells, self._stored, strict=True))
        nodes = toposort(outputs[:1], lambda x: x.inputs if x.serial > start else ())
        if any(node.op in (prims.py_func.twin, blocks.custom_vjp) for node in nodes):
            return None
        outer = (stored.get(x, x) for x in nodes if (x.serial <= start or x in stored) and x not in binders)
        return [x for x in outer if not x.op.multiple_results and x.dtype.kind in "fc" and is_variable(x)]

    def slope(self, t: Any, y: Any, levels: Any) -> Any:
        """With the switches held. They are not where that takes a formula out of its domain, as in `sqrt(y)`."""
        if not self.jumps:
            return self._inlined(t, y)[0]
        held = self.read(t, y, levels).slope
        return np.where(np.isfinite(held), held, self._inlined(t, y)[0])

    def read(self, t: Any, y: Any, levels: Any) -> Reading:
        """A switch whose level is NaN is not held."""
        given = dict(zip(self._variables, (t.copy()._node, y.copy()._node), strict=True))
        for switch, part in zip(
            self._switches, np.split(as_traced(levels), np.cumsum(self._sizes, dtype=int)), strict=False
        ):
            given[switch.held] = as_traced(part).reshape(switch.held.shape)._node
        wanted = [*self._outputs, *(x.level for x in self._switches), *(x.gauge for x in self._switches)]
        slope, *others = map(self.handle, blocks.instantiated(wanted, given, self._variables[0].serial - 1))
        flat, first, last = [x.ravel() for x in others], len(self._outputs) - 1, len(others) - len(self._switches)
        events, own, gauges = flat[:first], flat[first:last], flat[last:]
        return Reading(slope, fixed(np.concatenate([*own, *map(np.sign, events)])), np.concatenate([*gauges, *events]))

    def _inlined(self, t: Any, y: Any) -> Sequence[Any]:
        results = self._traced.inline(self._trace, [t._node, y._node], self._stored)
        return list(map(as_traced, results))

    def handle(self, node: Node) -> Any:
        return self._trace.new_handle(Value(node, Kind.ARRAY))


def is_variable(x: Node) -> bool:
    """Whether it depends on an input or a state."""
    return any(node.op is INPUT for node in toposort([x]))
