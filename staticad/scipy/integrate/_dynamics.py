"""The user's right-hand side and events, traced once, with the switches in them laid open.

A *switch* is a jump that depends on the time or the state: a comparison, `sign`, a rounding or a search. Its *level* is its
result, and its *gauge* is the smooth quantity that decides it. With the levels held, the right-hand side is smooth
through a whole step, and the solver can find the time at which a level changes. That time has a derivative, which a
step across the jump would lose.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.tracing import Traced
from staticad.frontend.values import Kind, Value
from staticad.ir import INPUT, Node, depending_on, sizes, toposort
from staticad.numpy._mirror import as_traced
from staticad.ops import Original, arithmetic, logic, ordering
from staticad.ops.arguments import integer
from staticad.scipy._solving import fixed
from staticad.transforms import blocks

_COMPARISONS = (logic.less_than, logic.less_equal, logic.greater_than, logic.greater_equal)
_ROUNDINGS = (arithmetic.sign, arithmetic.floor, arithmetic.ceil, arithmetic.trunc, arithmetic.round, arithmetic.cast)
_REMAINDERS = (arithmetic.remainder, arithmetic.mod)


class Reading(NamedTuple):
    """At one time and state. The flat `levels` are what each switch would give, and the last are the events' signs."""

    slope: Any
    levels: Any
    gauges: Any


def _jumps(node: Node) -> bool:
    if node.op is arithmetic.cast and node.dtype.kind != "i":
        return False
    is_jump = node.op in (*_COMPARISONS, *_ROUNDINGS, *_REMAINDERS, arithmetic.floor_divide, ordering.insertion_points)
    return is_jump and {x.dtype.kind for x in node.inputs} - {"i", "b"} == {"f"}


def _switches(outputs: Sequence[Node], variables: Sequence[Node]) -> tuple[list[Node], set[Node]]:
    """The nodes between `variables` and `outputs`, and the switches among them.

    An `abs` in a gauge is one too, or a pulse such as `abs(t - 1) < 0.1` could begin and end within a step.
    """
    between = depending_on(variables, outputs)
    bound = _within_blocks(outputs, min(x.serial for x in variables))
    jumps = {node for node in between if _jumps(node) and node not in bound}
    gauged = set(depending_on(variables, [*jumps, *outputs[1:]])) - bound
    return between, jumps | {node for node in gauged if node.op is arithmetic.abs and node.inputs[0].dtype.kind == "f"}


def _within_blocks(outputs: Sequence[Node], after: int) -> set[Node]:
    """The nodes that have a value only inside some loop, map or branch of the function."""
    nodes = toposort(outputs, lambda x: x.inputs if x.serial > after else ())
    binders: dict[Node, set[Node]] = {x: {x} for x in blocks.binders_of(nodes)}
    for node in nodes:
        if needed := set().union(*(binders.get(x, ()) for x in node.inputs)).difference(blocks.binders_of([node])):
            binders[node] = needed
    return set(binders)


class Dynamics:
    def __init__(self, function: Callable[[Any, Any], Sequence[Any]], t: Any, y: Any) -> None:
        """`function` gives the slope, and then the value of each event."""
        self._trace = trace_for([t, y]) or default_main_program()
        self._traced = Traced.of(self._trace, function, [t._value, y._value], "solve_ivp")
        self._stored = self._traced.supplied(self._trace)
        if self._traced.written:
            raise ValueError("solve_ivp: the function writes to a state, but how often it is called is not defined")
        binders, outputs = self._traced.body
        switches = _switches(outputs, binders)[1]
        self.jumps = sum(integer(sizes.product(node.shape), "the size of a switch") for node in switches)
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
        """With the switches held. Where that takes a formula out of its domain, as in `sqrt(y)` past zero, it is not."""
        if not self.jumps:
            return self._inlined(t, y)[0]
        held = self.read(t, y, levels).slope
        return np.where(np.isfinite(held), held, self._inlined(t, y)[0])

    def read(self, t: Any, y: Any, levels: Any, are_held: Any = None) -> Reading:
        """Only the switches that `are_held` keep their `levels`; by default all do."""
        t, y = t.copy(), y.copy()
        outputs = [x._node for x in self._inlined(t, y)]
        between, switches = _switches(outputs, [t._node, y._node])
        of_state = set(depending_on([y._node], outputs))
        new: dict[Node, Node] = {}
        natural, gauges, start = [], [], 0
        for node in between:
            built = node.with_inputs([new.get(x, x) for x in node.inputs])
            if node in switches:
                level, gauge, result = self._opened(built)
                part, start = slice(start, start + level.size), start + level.size
                natural.append(level.astype(np.float64).ravel())
                gauges.append(np.broadcast_to(gauge, level.shape).astype(np.float64).ravel())
                used = levels[part] if are_held is None else np.where(are_held[part], levels[part], natural[-1])
                if node in of_state and node.op in (logic.less_than, logic.greater_than):
                    used = np.where(gauges[-1] == 0, 0.0, used)  # `y > 0` may guard against the slope of `sqrt(0)`.
                built = result(fixed(used).reshape(level.shape)).astype(node.dtype)._node
            new[node] = built
        slope, *events = (self._handle(new.get(x, x)) for x in outputs)
        natural += [np.sign(event)[None] for event in events]
        return Reading(slope, fixed(np.concatenate(natural)), np.concatenate([*gauges, *(x[None] for x in events)]))

    def _inlined(self, t: Any, y: Any) -> Sequence[Any]:
        results = self._traced.inline(self._trace, [t._node, y._node], self._stored)
        return list(map(as_traced, results))

    def _handle(self, node: Node) -> Any:
        return self._trace.new_handle(Value(node, Kind.ARRAY))

    def _opened(self, node: Node) -> tuple[Any, Any, Callable[[Any], Any]]:
        """A switch's level and gauge, and the function that gives its result at any level."""
        assert isinstance(node.op, Original)
        given = node.op.arguments(list(map(self._handle, node.inputs)), node.attrs)
        a, b = (*given.values(), None)[:2]
        if node.op in _COMPARISONS:
            return self._handle(node), a - b, lambda level: level
        if node.op is arithmetic.abs:
            return np.where(a < 0, -1.0, 1.0), a, lambda level: level * a
        if node.op is ordering.insertion_points:
            count = self._handle(node)
            below, above = a[np.maximum(count - 1, 0)], a[np.minimum(count, len(a) - 1)]
            nearest = np.where(b - below < above - b, below, above)
            return count, b - (nearest - fixed(nearest)), lambda level: level
        if node.op in _ROUNDINGS:
            return self._handle(node), a, lambda level: level
        return a // b, a / b, (lambda level: a - level * b) if node.op in _REMAINDERS else lambda level: level


def is_variable(x: Node) -> bool:
    """Whether it depends on an input or a state."""
    return any(node.op is INPUT for node in toposort([x]))
