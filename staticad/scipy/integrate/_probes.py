"""Making the steps suit the derivatives of the solution too.

Derivatives go through the steps that were taken, with their sizes held. So they are accurate only if those steps
suit the sensitivities too, which they need not: a system at rest takes any step. A *probe*, the sensitivity along one
arbitrary direction of the start and the parameters, therefore has its error controlled beside the state's.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad.ir import Node
from staticad.numpy._grids import arange
from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import finite_or_zero, fixed
from staticad.scipy.integrate._crossings import Crossing
from staticad.scipy.integrate._dynamics import Dynamics
from staticad.scipy.integrate._orders import over_lower_orders, pushed
from staticad.scipy.integrate._runge_kutta import Step, Tolerance
from staticad.scipy.integrate._traced_slope import is_variable

_SLACK = 5  # The probe is a guard. Where the steps of the state suit it, it should ask for no more.
_LEAST_DELAY = 0.1  # Of the span. By its own size, the width of a short pulse would move the probe less than `atol`.
_UNSEEN = 10  # What lies under a pole, in times what a step across it sees.
_ROUNDING = 1e-14  # The least relative error that is asked of the probe.
_MOST_MISSED = 1e-4  # The relative error of a derivative that a pole may leave, whatever the tolerance.
_MOST_SWOLLEN = 1e11  # Times its lasting size. Beyond that, rounding leaves a derivative too few digits.
_MOST_HIGHER = 7  # Orders after the first.
_FINEST_EFFECT = 1e-12  # Of the state.


class Probe(NamedTuple):
    """The `first` derivative of the state, and in the rows of `higher`, the further ones that the program takes.

    `peaks` is the largest that the state has been, and the `effects` are the largest that derivatives have been beside
    that.
    """

    first: Any
    higher: Any
    peaks: Any
    first_effect: Any
    higher_effects: Any


class Trial(NamedTuple):
    """A `step` from `y`. Unless it `is_smooth` it may span a pole, and if it `is_finest` it cannot be shorter."""

    y: Any
    step: Step
    is_smooth: Any
    is_finest: Any
    is_overdue: Any  # Whether the solve has few steps left.


class Verdict(NamedTuple):
    """The `error` of a step, and how many derivatives of the solution the steps have `suited` so far."""

    error: Any
    suited: Any


def any_direction(x: Any, seed: int) -> Any:
    """In proportion to `x`, so that it suits parameters of any size."""
    signs = np.sin(2.4 * (seed + as_traced(arange(x.size))).reshape(x.shape) + 0.5)
    return fixed(np.where(x == 0, 1.0, x) * signs).astype(x.dtype)


class Prober:
    def __init__(self, dynamics: Dynamics, tolerance: Tolerance) -> None:
        self._dynamics, self._tolerance = dynamics, tolerance
        self.seeds: dict[Node, Node] = {
            x: any_direction(dynamics.handle(x), i)._node for i, x in enumerate(dynamics.parameters)
        }
        sizes = [abs(dynamics.handle(x)) for x in dynamics.parameters]
        least = (np.min(np.where(size > 0, size, 1.0), initial=1.0) for size in sizes)
        self._least_seed = fixed(functools.reduce(np.minimum, least, np.float64(1)))

    def at_start(self, y: Any) -> Probe | None:
        moves = is_variable(y._node)
        if self._dynamics.forward_orders == 0 or not (moves or self.seeds):
            return None
        first = any_direction(y, len(self.seeds)) if moves else np.zeros(len(y))
        return Probe(first, np.zeros((_MOST_HIGHER, len(y))), fixed(abs(y)), np.float64(0), np.zeros(_MOST_HIGHER))

    def stepped(self, probe: Probe, trial: Trial, verdict: Verdict) -> tuple[Probe, Verdict]:
        """The probe after the step; and the `verdict` on the state, with that on the probe."""
        step, first = trial.step, probe.first.copy()
        size = fixed(np.maximum(abs(trial.y), abs(step.state)))
        magnitude, peaks = np.maximum(size, self._across_flow(first, step.slope, size)), np.maximum(probe.peaks, size)
        slopes = pushed([step.state, *step.errors], {trial.y._node: first._node, **self.seeds})
        end, *estimates = fixed(slopes)
        effect = np.maximum(probe.first_effect, self._effect(end, peaks))
        error = self._error(trial, first, end, estimates, magnitude, self._shrinking(effect, 1))
        verdict = self._judged(trial, verdict, 0, error)
        higher, effects, verdict = self._raised(
            probe._replace(first=first, peaks=peaks), trial, slopes, magnitude, verdict
        )
        return Probe(finite_or_zero(end), higher, peaks, effect, effects), verdict._replace(error=fixed(verdict.error))

    def _raised(self, probe: Probe, trial: Trial, slopes: Sequence[Any], magnitude: Any, verdict: Verdict) -> Any:
        """The higher derivatives, their effects and the verdict. The `slopes` are the step's first derivatives."""
        first, higher, peaks = probe.first, probe.higher.copy(), probe.peaks
        following = as_traced(np.concatenate([higher[1:], np.zeros((1, len(first)))]))
        # Each derivative of the state moves by the next.
        seeds = {trial.y._node: first._node, first._node: higher[0]._node, higher._node: following._node, **self.seeds}
        # A shift in time that swells the first derivative swells each higher one by a power of that.
        swelling = fixed(np.maximum(1.0, (abs(first) / (magnitude + self._tolerance.atol)).max()))
        beyond_peaks = self._effect(first, np.maximum(peaks, magnitude))

        def with_next(order: Node, so_far: tuple[Any, Any, Verdict]) -> tuple[Any, Any, Verdict]:
            (rows, effects, verdict), below = so_far, self._dynamics.handle(order)
            row, power = below - 1, below + 1
            end, *estimates = fixed(pushed(slopes, seeds, order))
            effect = np.maximum(effects[row], self._effect(end, peaks))
            lasting = np.maximum(magnitude, abs(higher[row]) / swelling**power)
            error = self._error(trial, higher[row], end, estimates, lasting, self._shrinking(effect, power))
            is_lost = trial.is_overdue | (beyond_peaks**power > _MOST_SWOLLEN)
            verdict = verdict._replace(suited=np.where(is_lost, np.minimum(verdict.suited, below), verdict.suited))
            verdict = self._judged(trial, verdict, below, error)
            return rows.at[row].set(finite_or_zero(end)), effects.at[row].set(effect), verdict

        last = _MOST_HIGHER if self._dynamics.forward_orders is None else self._dynamics.forward_orders - 1
        return over_lower_orders(with_next, (probe.higher, probe.higher_effects, verdict), 1, last, usual=1)

    def _effect(self, derivative: Any, peaks: Any) -> Any:
        return fixed(finite_or_zero(abs(derivative) / (peaks + self._tolerance.atol / self._tolerance.rtol)).max())

    def _shrinking(self, effect: Any, order: Any) -> Any:
        """Of the tolerance. A parameter may be small only by chance, and its effect would then hide below `atol`.

        The effect may also be mere rounding, as where the parameter cancels, so there is a limit.
        """
        finest = np.inf if self._dynamics.is_single else _FINEST_EFFECT / np.min(self._tolerance.rtol)
        return np.minimum(np.maximum(effect, np.maximum(self._least_seed**order, finest)), 1.0)

    def _error(self, trial: Trial, start: Any, end: Any, estimates: Sequence[Any], magnitude: Any, share: Any) -> Any:
        """Estimates mean nothing across a pole, so there all that the step adds is in doubt."""
        doubts = [np.where(trial.is_smooth, estimate, _UNSEEN * (end - start)) / share for estimate in estimates]
        error = self._tolerance.error(doubts, magnitude + _ROUNDING * abs(end) / share / self._tolerance.rtol)
        return np.where(trial.is_smooth, finite_or_zero(error), error) / _SLACK

    def _judged(self, trial: Trial, verdict: Verdict, below: Any, error: Any) -> Verdict:
        """With the `error` of the derivative that has so many `below` it. If no step can suit that, it is given up."""
        is_missed = trial.is_finest & (error > np.maximum(1.0, _MOST_MISSED / np.min(self._tolerance.rtol)))
        suited = np.where(is_missed, np.minimum(verdict.suited, below), verdict.suited)
        is_heeded = ~trial.is_finest & (below < suited)
        return Verdict(np.maximum(verdict.error, np.where(is_heeded, error, 0.0)), suited)

    def _across_flow(self, probe: Any, slope: Any, magnitude: Any) -> Any:
        """The size of the probe without its part along the flow, which is a mere shift in time.

        That part is huge during a fast transient and then vanishes, while an error in proportion to it would stay.
        """
        scale = self._tolerance.allowed(magnitude)
        flow = slope / scale
        shift = (probe / scale) @ flow / (flow @ flow)
        return fixed(abs(probe - finite_or_zero(shift) * slope))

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
        return probe._replace(first=probe.first + finite_or_zero(fixed((before.slope - after.slope) * delay)))
