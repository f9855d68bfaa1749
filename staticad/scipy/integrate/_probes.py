"""Making the steps suit the derivatives of the solution too.

Derivatives go through the steps that were taken, with their sizes held. So they are accurate only if those steps
suit the sensitivities too, which they need not: a system at rest takes any step. A *probe*, the sensitivity along one
arbitrary direction of the start and the parameters, therefore has its error controlled beside the state's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad.ir import Node
from staticad.numpy._grids import arange
from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._crossings import Crossing
from staticad.scipy.integrate._dynamics import Dynamics
from staticad.scipy.integrate._orders import over_lower_orders, pushed
from staticad.scipy.integrate._runge_kutta import Step, Tolerance
from staticad.scipy.integrate._traced_slope import is_variable

_SLACK = 5  # The probe is a guard. Where the steps of the state suit it, it should ask for no more.
_LEAST_DELAY = 0.1  # Of the span. By its own size, the width of a short pulse would move the probe less than `atol`.
_UNSEEN = 10  # What lies under a pole, in times what a step across it sees.
_ROUNDING = 1e-14  # The least relative error that is asked of the probe.


class Probe(NamedTuple):
    """The `first` derivative of the state, and one sum that stands for all the `higher` ones that the program takes."""

    first: Any
    higher: Any


def any_direction(x: Any, seed: int) -> Any:
    """In proportion to `x`, so that it suits parameters of any size."""
    signs = np.sin(2.4 * (seed + as_traced(arange(x.size))).reshape(x.shape) + 0.5)
    return fixed(np.where(x == 0, 1.0, x) * signs).astype(x.dtype)


def _finite_or_zero(x: Any) -> Any:
    """A sensitivity may be infinite where the state is not, as that of `sqrt(y)` at zero."""
    return np.where(np.isfinite(x), x, 0.0)


class Prober:
    def __init__(self, dynamics: Dynamics, tolerance: Tolerance) -> None:
        self._dynamics, self._tolerance = dynamics, tolerance
        self.seeds: dict[Node, Node] = {
            x: any_direction(dynamics.handle(x), i)._node for i, x in enumerate(dynamics.parameters)
        }

    def at_start(self, y: Any) -> Probe | None:
        if self._dynamics.forward_orders == 0:
            return None
        if is_variable(y._node):
            return Probe(any_direction(y, len(self.seeds)), np.zeros(len(y)))
        return Probe(np.zeros(len(y)), np.zeros(len(y))) if self.seeds else None

    def stepped(self, probe: Probe, y: Any, step: Step, is_smooth: Any) -> tuple[Probe, Any, Any]:
        """The probe after a `step` from `y`, and the errors of its two parts.

        Unless the step `is_smooth`, it may span a pole. Estimates mean nothing there, so all that it adds is in doubt.
        """

        def error_of(start: Any, end: Any, estimates: Sequence[Any], magnitude: Any) -> Any:
            doubts = [np.where(is_smooth, estimate, _UNSEEN * (end - start)) for estimate in estimates]
            error = self._tolerance.error(doubts, magnitude + _ROUNDING * abs(end) / self._tolerance.rtol)
            return np.where(is_smooth, _finite_or_zero(error), error) / _SLACK

        outputs, seeds = [step.state, *step.errors], {y._node: probe.first._node, **self.seeds}
        slopes, size = pushed(outputs, seeds), np.maximum(abs(y), abs(step.state))
        first, *estimates = fixed(slopes)
        magnitude = np.maximum(size, self._across_flow(probe.first, step.slope, size))
        # A shift in time that swells the first derivative swells each higher one by a power of that.
        swelling = fixed(np.maximum(1.0, (abs(probe.first) / (magnitude + self._tolerance.atol)).max()))
        carried = fixed(pushed(outputs, {y._node: probe.higher._node}))

        def raised(order: Node, so_far: Any) -> Any:
            """Each order adds what arises within the step. Their products with each other arise at the same times."""
            arisen = [a + b for a, b in zip(so_far[0], fixed(pushed(slopes, seeds, order)), strict=True)]
            higher, *estimates = (a + b for a, b in zip(carried, arisen, strict=True))
            lasting = abs(probe.higher) / swelling ** (self._dynamics.handle(order) + 1)
            return (
                arisen,
                _finite_or_zero(higher),
                error_of(probe.higher, higher, estimates, np.maximum(magnitude, lasting)),
            )

        nothing = [np.zeros(len(y))] * len(outputs), probe.higher, np.float64(0)
        last = None if self._dynamics.forward_orders is None else self._dynamics.forward_orders - 1
        _, higher, higher_error = over_lower_orders(raised, nothing, 1, last, usual=1)
        first_error = error_of(probe.first, first, estimates, magnitude)
        return Probe(_finite_or_zero(first), higher), first_error, fixed(higher_error)

    def _across_flow(self, probe: Any, slope: Any, magnitude: Any) -> Any:
        """The size of the probe without its part along the flow, which is a mere shift in time.

        That part is huge during a fast transient and then vanishes, while an error in proportion to it would stay.
        """
        scale = self._tolerance.allowed(magnitude)
        flow = slope / scale
        shift = (probe / scale) @ flow / (flow @ flow)
        return fixed(abs(probe - _finite_or_zero(shift) * slope))

    def beyond(self, probe: Probe, t: Any, y: Any, crossing: Crossing, levels: Any, span: Any, length: Any) -> Probe:
        """It jumps as a derivative does: by the change of the slope, times the delay of the crossing.

        Otherwise nothing would hold the steps to a derivative that arises there, if the state itself stays at rest.
        The `levels` are those before and after, `span` is that of the step, and `length` that of the solve.
        """
        t, y = (as_traced(fixed(x)).copy() for x in (t, y))
        before, after = (self._dynamics.read(t, y, each) for each in levels)
        gauge = np.where(crossing.which, before.gauges, 0.0).sum()
        [shift] = fixed(pushed([gauge], {y._node: probe.first._node, **self.seeds}))
        delay = -shift / crossing.rate * span
        delay = np.sign(delay) * np.maximum(abs(delay), _LEAST_DELAY * length)
        return probe._replace(first=probe.first + _finite_or_zero(fixed((before.slope - after.slope) * delay)))
