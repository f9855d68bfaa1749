"""Ending a trial at the crossing of a switch or an event."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from staticad import tree
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._crossings import AT_ONCE, Crossing, Survey, located
from staticad.scipy.integrate._curves import Curves
from staticad.scipy.integrate._dynamics import Dynamics
from staticad.scipy.integrate._orders import trusted_to
from staticad.scipy.integrate._probes import Prober
from staticad.scipy.integrate._runge_kutta import Tolerance
from staticad.scipy.integrate._state import Event, Outcome, Point, Record, State

_SPARE_STALLS = 20


@dataclass
class Cutter:
    """For a solve from `begin`, over a span of that `length`."""

    dynamics: Dynamics
    curves: Curves
    prober: Prober
    tolerance: Tolerance
    events: Sequence[Event]
    begin: Any
    length: Any

    def cut(self, trial: State, found: Survey) -> State:
        is_smooth = self.dynamics.holds(*self.curves.within(trial, found.high), trial.held)
        trial = trial._replace(is_smooth=trial.is_smooth & is_smooth)  # A curve may pass a pole and come back.
        return self._ended(trial, self._crossing(trial, found))

    def _crossing(self, trial: State, found: Survey) -> Crossing:
        dynamics, noise = self.dynamics, np.min(self.tolerance.atol)
        # A state may start on a threshold, as zero does for `y > 0`, or come to rest on one, as an empty tank does.
        resting = noise * dynamics.reads_state * abs(trial.span) / self.length
        return located(
            lambda fraction: dynamics.read(*self.curves.within(trial, fraction), trial.held),
            lambda fraction, by_flow: dynamics.read(*self.curves.moving(trial, fraction, by_flow), trial.held),
            trial.held,
            found,
            noise,
            np.where(trial.start.t == self.begin, np.inf, resting),
            may_jump=dynamics.rough_order == 0 or dynamics.has_timed_flaws,
            prefers_flow=self.curves.prefers_flow(trial),
        )

    def _ended(self, trial: State, crossing: Crossing) -> State:
        """The crossing's one switch takes its new level, and those after it follow from that."""
        t, y = self.curves.moving(trial, crossing.fraction, crossing.by_flow)
        forced = np.where(crossing.which, crossing.levels, trial.held)
        is_held = crossing.changed | (np.arange(len(forced)) >= self.dynamics.jumps)
        levels = np.where(is_held, forced, self.dynamics.read(t, y, np.where(is_held, forced, np.nan)).levels)
        probe = trial.end.probe
        if probe is not None:
            probe = tree.map(lambda a, b: a + fixed(crossing.fraction) * (b - a), trial.start.probe, probe)
            probe = self.prober.beyond(probe, t, y, crossing, (trial.held, levels), trial.span, self.length)
        is_at_once = crossing.fraction < AT_ONCE
        stalls = np.where(is_at_once, trial.stalls + 1, 0)
        trial = trial._replace(
            end=Point(t, y, probe),
            fraction=crossing.fraction,
            levels=levels,
            stalls=stalls,
            outcome=np.where(stalls > 2 * len(forced) + _SPARE_STALLS, int(Outcome.SLIDES), trial.outcome),
            is_doubtful=crossing.is_at_rest | (is_at_once & trial.is_doubtful),
        )
        return self._with_flaws(self._recorded(trial) if self.events else trial, crossing)

    def _recorded(self, trial: State) -> State:
        t, y = (trusted_to(x, np.where(trial.is_doubtful, 0.0, np.inf)) for x in trial.end[:2])
        records, outcome = [], trial.outcome
        for i, (event, record) in enumerate(zip(self.events, trial.records, strict=True), self.dynamics.jumps):
            before, turn = trial.held[i], trial.levels[i] - trial.held[i]
            # To reach zero exactly and then to leave it is one occurrence.
            occurs = (turn != 0) & (turn * event.direction >= 0) & ((before != 0) | (trial.start.t == self.begin))
            slot, number = occurs & (np.arange(event.room) == record.number), record.number + occurs
            records.append(Record(number, np.where(slot, t, record.times), np.where(slot[:, None], y, record.states)))
            if event.terminal:
                outcome = np.where(number >= event.terminal, int(Outcome.STOPPED), outcome)
            else:
                outcome = np.where(number > event.room, int(Outcome.TOO_MANY_EVENTS), outcome)
        return trial._replace(records=records, outcome=outcome)

    def _with_flaws(self, trial: State, crossing: Crossing) -> State:
        """A time without a derivative does no harm at a kink."""
        t, y, _ = trial.end
        before, after = (self.dynamics.read(t, y, levels).slope for levels in (trial.held, trial.levels))
        is_jump = (abs(before - after) * self.length > self.tolerance.allowed(abs(y))).any()
        is_flawed = trial.is_doubtful & (is_jump | (trial.outcome == Outcome.STOPPED))
        if self.dynamics.rough_order == 0:
            is_flawed = is_flawed | crossing.is_sudden
        return trial._replace(flaws=trial.flaws._replace(sound=np.where(is_flawed, 0.0, trial.flaws.sound)))
