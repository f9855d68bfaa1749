"""The user's right-hand side and events, traced once, and read with their switches held at any levels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.tracing import Recording, Traced
from staticad.frontend.values import Kind, Value
from staticad.ir import Node, placeholder, sizes, toposort
from staticad.ir.caching import cached_property
from staticad.numpy._mirror import as_traced
from staticad.ops.arguments import integer
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._orders import over_lower_orders, pushed
from staticad.scipy.integrate._smoothness import Smoothness
from staticad.scipy.integrate._switches import chosen_switches, opened
from staticad.scipy.integrate._traced_slope import TracedSlope, is_variable
from staticad.transforms import blocks, requests
from staticad.transforms.lower import expanded_operands
from staticad.transforms.requests import Operands

_MOST_COPIED = 2000  # Ops, for each stage of a step. Beyond that the stages run in a loop, which compiles sooner.


class Reading(NamedTuple):
    """At one time and state. The flat `levels` are what each switch would give, and the last are the events' signs."""

    slope: Any
    levels: Any
    gauges: Any
    rooms: Any


class Dynamics:
    def __init__(self, function: Callable[[Any, Any], Sequence[Any]], t: Any, y: Any, most_kinks: int) -> None:
        """`function` gives the slope, and then the value of each event.

        `rough_order` is the lowest order of the slope's derivatives that may jump while the switches are held. Flaws
        that depend on the time alone are `timed`: they do no harm, if the steps around them stay where they are.
        """
        self._trace = trace_for([t, y]) or default_main_program()
        self._traced = Traced.of(self._trace, function, [t._value, y._value], "solve_ivp")
        self._stored = self._traced.supplied(self._trace)
        if self._traced.written:
            raise ValueError("solve_ivp: the function writes to a state, but how often it is called is not defined")
        with Recording(self._trace).open():
            self._variables = [placeholder(x._node.type) for x in (t, y)]
            outputs = [x._node for x in self._inlined(*map(self.handle, self._variables))]
            slope = TracedSlope(outputs, *self._variables)
            smoothness = Smoothness(slope)
            chosen = chosen_switches(slope, smoothness.sharpened, most_kinks)
            self._outputs, self._switches = opened(self._trace, slope, chosen)
        self.parameters = self._parameters()
        unheld, movable = set(slope.modelled) - chosen, slope.reached_by([slope.y, *slope.variables()])
        self.rough_order = smoothness.lowest_order(unheld & movable)
        self.has_timed_flaws = smoothness.lowest_order(unheld - movable) is not None
        self.has_own_rules = any(node.op in (prims.py_func.twin, blocks.custom_vjp) for node in slope.nodes)
        self.is_single = any(x.dtype == np.float32 for node in slope.modelled for x in node.types)
        self.is_large = len(slope.modelled) > _MOST_COPIED or any(x.op is blocks.while_loop for x in slope.modelled)
        self._sizes = [integer(sizes.product(x.held.shape), "the size of a switch") for x in self._switches]
        self.jumps = sum(self._sizes)
        self.count = self.jumps + len(outputs) - 1
        self.reads_state = np.repeat([*(x.reads_state for x in self._switches), True], [*self._sizes, len(outputs) - 1])

    def _parameters(self) -> list[Node]:
        """The values from outside that the slope reads and a derivative could be by."""
        (binders, outputs), start = self._traced.body, self._traced.start
        stored = dict(zip(self._traced.cells, self._stored, strict=True))
        nodes = toposort(outputs[:1], lambda x: x.inputs if x.serial > start else ())
        outer = (stored.get(x, x) for x in nodes if (x.serial <= start or x in stored) and x not in binders)
        return [x for x in outer if not x.op.multiple_results and x.dtype.kind in "fc" and is_variable(x)]

    @cached_property
    def forward_orders(self) -> int | None:
        """How many derivatives by the state and the parameters the function's rules give in forward mode, if few."""
        outputs, inputs = self._outputs[:1], [self._variables[1], *self.parameters]
        for order in range(2) if self.has_own_rules else ():
            with at_user_line("solve_ivp"):
                outputs = requests.jvp(Operands(outputs, inputs, inputs, ()), prim=False)
            try:
                expanded_operands(Operands(outputs, (), (), ()))
            except TypeError:
                return order
        return None

    def slope(self, t: Any, y: Any, levels: Any) -> Any:
        """With the switches held. They are not where that takes a formula out of its domain, as in `sqrt(y)`."""
        if not self.jumps:
            return self._inlined(t, y)[0]
        held = self.read(t, y, levels).slope
        return np.where(np.isfinite(held), held, self._inlined(t, y)[0])

    def flowed(self, t: Any, y: Any, levels: Any, delay: Any, otherwise: Any) -> Any:
        """The state after a `delay` that is zero, but has derivatives. Its Taylor series has as many terms as those.

        Where a term is not finite, the result is `otherwise`.
        """
        t, y = t.copy(), y.copy()
        slope = self.slope(t, y, levels)
        along = {t._node: as_traced(np.float64(1))._node, y._node: slope._node}

        def extended(order: Node, sums: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            """All derivatives of the last term go to the delay. Those of its coefficient may be infinite."""
            _, total, factor = sums
            factor, [coefficient] = factor * delay / (self.handle(order) + 1), pushed([slope], along, order)
            return total + factor * fixed(coefficient), total + factor * coefficient, factor

        series, _, _ = over_lower_orders(extended, (y, y, np.float64(1)), 0, None, usual=0)
        return np.where(np.isfinite(series), series, otherwise)

    def holds(self, t: Any, y: Any, levels: Any) -> Any:
        """Whether the formulas of those levels reach as far as this point."""
        return np.isfinite(self.read(t, y, levels).slope).all() if self.jumps else np.True_

    def read(self, t: Any, y: Any, levels: Any) -> Reading:
        """A switch whose level is NaN is not held."""
        given = dict(zip(self._variables, (t.copy()._node, y.copy()._node), strict=True))
        for switch, part in zip(
            self._switches, np.split(as_traced(levels), np.cumsum(self._sizes, dtype=int)), strict=False
        ):
            given[switch.held] = as_traced(part).reshape(switch.held.shape)._node
        wanted = [*self._outputs, *(x for switch in self._switches for x in switch.readings)]
        slope, *others = map(self.handle, blocks.instantiated(wanted, given, self._variables[0].serial - 1))
        flat, first = [x.ravel() for x in others], len(self._outputs) - 1
        of_events = [reading for x in flat[:first] for reading in (np.sign(x), x, abs(x))]
        levels, gauges, rooms = (np.concatenate([*flat[first:], *of_events][i::3]) for i in range(3))
        return Reading(slope, fixed(levels), gauges, fixed(rooms))

    def _inlined(self, t: Any, y: Any) -> Sequence[Any]:
        results = self._traced.inline(self._trace, [t._node, y._node], self._stored)
        return list(map(as_traced, results))

    def handle(self, node: Node) -> Any:
        return self._trace.new_handle(Value(node, Kind.ARRAY))
