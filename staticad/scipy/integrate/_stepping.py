"""The adaptive loop: trying a step, choosing the next, and cutting one short at a switch or an event."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from staticad import func, tree
from staticad.control import cond, while_loop
from staticad.ir import Node
from staticad.scipy._solving import fixed
from staticad.scipy.integrate import _crossings
from staticad.scipy.integrate._dynamics import Dynamics, Reading
from staticad.scipy.integrate._flaws import Flaws, has_jump
from staticad.scipy.integrate._orders import over_lower_orders, pushed
from staticad.scipy.integrate._probes import Probe, Prober, any_direction
from staticad.scipy.integrate._runge_kutta import Method, Step, Tolerance

_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0
_FIRST_SHARE = 1e-3  # Of the span.
_INSTANT = 2.0**-200  # The length of a step over no time, whose curve still has to show the slope.
_SPARE_STALLS = 20
_FINEST_SURVEY = 1e-8  # Of the time so far. A gauge with a pole or a jump is rough at any step.
_FINEST_PROBE = 1e-13  # Of the time.
_MOST_MISSED = 1e-4  # The relative error of a derivative that a pole may leave, whatever the tolerance.
_LEAST_NOISE = 1e-5  # The share of a slope by which it may jump unnoticed, if `rtol` allows no more.


class Outcome(enum.IntEnum):
    MET_KINK = 4
    MET_JUMP = 3
    RUNNING = 2
    STOPPED = 1
    FINISHED = 0
    TOO_SMALL = -1
    TOO_MANY_STEPS = -2
    SLIDES = -3
    TOO_MANY_EVENTS = -4
    BAD_TIMES = -5


class Event(NamedTuple):
    direction: float
    terminal: int  # The occurrence that ends the solve, or 0.
    room: int


class Record(NamedTuple):
    """An event's occurrences."""

    number: Any
    times: Any
    states: Any


class Point(NamedTuple):
    t: Any
    y: Any
    probe: Probe | None


class State(NamedTuple):
    """After a trial from `start` to `end`, which is a `fraction` of the `span` that its `curve` covers.

    The next trial makes the choice between the two. As `is_accepted` is then stored, reverse mode need not
    compute the errors and the probe again.
    """

    start: Point
    end: Point
    is_accepted: Any
    span: Any
    fraction: Any
    curve: Sequence[Any]
    size: Any
    outcome: Any
    trials: Any
    levels: Any
    stalls: Any
    records: Sequence[Record]
    flaws: Flaws | None

    @property
    def reached(self) -> Point:
        return Point(*tree.map(functools.partial(np.where, self.is_accepted), self.end, self.start))


@dataclass
class Stepper:
    dynamics: Dynamics
    method: Method
    events: Sequence[Event]
    begin: Any
    finish: Any
    rtol: Any
    atol: Any
    max_step: Any
    max_steps: int

    def __post_init__(self) -> None:
        self.direction = np.where(self.finish < self.begin, -1.0, 1.0)
        length = fixed(abs(self.finish - self.begin))
        self._length: Any = np.where(np.isfinite(length), length, 1.0)
        self._tolerance = Tolerance(self.method, self.rtol, self.atol)
        self._prober = Prober(self.dynamics, self._tolerance)

    def first_state(self, y: Any, first_step: Any) -> State:
        if first_step is None:
            first_step = _FIRST_SHARE * self._length
        point, none, order = Point(self.begin, y, self._prober.at_start(y)), np.int64(0), self.dynamics.rough_order
        none_yet = Flaws(np.float64(np.inf), np.float64(np.inf if order is None else order))
        unheld = np.full(self.dynamics.count, np.nan)
        return State(
            point,
            point,
            is_accepted=np.False_,
            span=np.float64(0),
            fraction=np.float64(1),
            curve=[np.zeros(len(y))] * self.method.curve_length(),
            size=np.minimum(fixed(first_step), self.max_step).astype(np.float64),
            outcome=np.int64(Outcome.RUNNING),
            trials=none,
            levels=self.dynamics.read(self.begin, y, unheld).levels if self.dynamics.count else None,
            stalls=none,
            records=[Record(none, np.full(x.room, np.nan), np.full((x.room, len(y)), np.nan)) for x in self.events],
            flaws=None if order is None and not self.dynamics.jumps else none_yet,
        )

    def covers(self, state: State, t: Any) -> Any:
        return state.is_accepted & (self.direction * (state.end.t - t) >= 0)

    def advanced(self, state: State, until: Any = None) -> State:
        """To the end; or until a step covers the time `until`."""

        def goes_on(state: State) -> Any:
            is_running = state.outcome == Outcome.RUNNING
            return is_running if until is None else is_running & ~self.covers(state, until)

        step = func.checkpoint(lambda state: [self._searched(self._tried(state), state)])
        return State(*while_loop(goes_on, step, [state])[0])

    def interpolated(self, state: State, t: Any) -> Any:
        elapsed = t - state.start.t
        # Over no time, the curve shows only the slope. The power makes higher derivatives NaN, and not noise.
        doubt = np.where(state.span == _INSTANT, elapsed**1.5 - elapsed**1.5, 0.0)
        return state.start.y + self.method.offset(state.curve, elapsed / state.span) + doubt

    def _tried(self, state: State) -> State:
        start = state.reached
        remaining = self.finish - start.t
        is_last = abs(remaining) <= state.size
        remaining = remaining + np.where(remaining == 0, _INSTANT, 0.0)
        stride = self.direction * state.size
        if self.dynamics.has_timed_flaws:
            stride = stride + (fixed(start.t) - start.t)
        h, y = np.where(is_last, remaining, stride), start.y.copy()
        slope = functools.partial(self.dynamics.slope, levels=state.levels)
        step = self.method.step(slope, start.t, y, h, in_loop=self.dynamics.is_large)
        error = self._tolerance.error(step.errors, np.maximum(abs(y), abs(step.state)))
        end = Point(np.where(is_last, self.finish, start.t + h), step.state, None)
        trial = state._replace(
            start=start, end=end, span=h, fraction=np.float64(1), curve=step.curve, trials=state.trials + 1
        )
        if start.probe is not None:
            trial, error = self._probed(trial, start.probe, y, step, error)
        if not self.dynamics.count:
            return self._judged(trial, error, is_last)

        def read_at(fraction: Any) -> Reading:
            return self.dynamics.read(*self._within(trial, fraction), state.levels)

        noise, elapsed = np.min(self.atol), abs(start.t - self.begin)
        found = _crossings.survey(read_at, state.levels, noise, self.dynamics.reads_state)
        roughness = np.where(abs(h) > _FINEST_SURVEY * (elapsed + _FINEST_SURVEY * self._length), found.roughness, 0.0)
        error = np.maximum(error, roughness ** (self.method.error_order / 2))
        found = found._replace(is_crossed=found.is_crossed & (error <= 1))
        judged = self._judged(trial, error, is_last & ~found.is_crossed)

        def cut() -> State:
            may_jump = self.dynamics.rough_order == 0 or self.dynamics.has_timed_flaws
            return self._cut(
                judged, _crossings.located(read_at, state.levels, found, noise, elapsed == 0, may_jump=may_jump)
            )

        whole = judged._replace(stalls=np.where(judged.is_accepted, 0, state.stalls))
        return State(*cond(found.is_crossed, cut, lambda: whole))

    def _probed(self, trial: State, probe: Probe, y: Any, step: Step, error: Any) -> tuple[State, Any]:
        """At a pole of a derivative no step is short enough. One that is short passes, and may then count as a flaw."""
        t, h, flaws = trial.start.t, trial.span, trial.flaws
        probe, *errors = self._prober.stepped(probe, y, step, self.dynamics.holds(t + h, step.state, trial.levels))
        if flaws is not None:
            is_finest = (abs(h) < _FINEST_PROBE * (abs(t) + _FINEST_PROBE * self._length)) & (error <= 1)
            for order, missed in enumerate(errors):
                is_met = is_finest & (missed > np.maximum(1.0, _MOST_MISSED / np.min(self.rtol)))
                flaws = flaws._replace(jumped=np.minimum(flaws.jumped, np.where(is_met, order, np.inf)))
            errors = [np.where(is_finest, 0.0, missed) for missed in errors]
        return trial._replace(end=trial.end._replace(probe=probe), flaws=flaws), np.maximum(error, np.maximum(*errors))

    def _searched(self, trial: State, before: State) -> State:
        """With the flaws that it has met. They are a carry of their own, which is computed only if it is read."""
        dynamics, start, end = self.dynamics, fixed(trial.start), fixed(trial.end)
        if trial.flaws is None or dynamics.rough_order is None:
            return trial
        low = np.where(start.t == self.begin, _crossings.AT_ONCE, 0.0)  # A state may start on a threshold.
        high, size = fixed(trial.fraction), np.maximum(abs(start.y), abs(end.y)) + self.atol
        share, scale = np.maximum(self.rtol, _LEAST_NOISE), size / self._length
        nudge = any_direction(size + self._length * abs((end.y - start.y) / trial.span), 0)

        def derivative_at(order: Node, u: Any) -> Any:
            """A kink shows along any direction. Rules of the user's may lack the one by the time."""
            t, y = (x.copy() for x in fixed(self._within(trial, low + u * (high - low))))
            others = self._prober.seeds if dynamics.has_own_rules else {t._node: self._length._node}
            return pushed([dynamics.slope(t, y, before.levels)], {y._node: nudge._node, **others}, order)[0]

        def searched(order: Node, flaws: Flaws) -> Flaws:
            number = dynamics.handle(order)
            is_wanted = trial.is_accepted & (number < flaws.jumped)
            is_met = has_jump(functools.partial(derivative_at, order), share, scale, is_wanted)
            return Flaws(np.where(is_met, number, flaws.jumped), number + 1.0)

        # Where no derivative is taken, the message can still tell of a jump or a kink.
        flaws = over_lower_orders(searched, trial.flaws, dynamics.rough_order, dynamics.forward_orders, usual=2)
        return trial._replace(flaws=flaws)

    def _judged(self, trial: State, error: Any, is_last: Any) -> State:
        """`trial` still has the `is_accepted` of the one before. After a rejection, the step does not grow at once."""
        is_accepted = error <= 1
        most = np.where(trial.is_accepted | (trial.trials == 1), _MOST_FACTOR, 1.0)
        factor = np.clip(_SAFETY * error ** (-1 / self.method.error_order), _LEAST_FACTOR, most)
        length = fixed(abs(trial.span))
        size = np.minimum(length * np.where(np.isnan(error), _LEAST_FACTOR, factor), self.max_step)
        is_too_small = ~is_accepted & ~(size > 8 * np.finfo(float).eps * abs(trial.start.t) + np.finfo(float).tiny)
        outcome = np.select(
            [is_accepted & is_last, is_too_small, trial.trials >= self.max_steps],
            [int(Outcome.FINISHED), int(Outcome.TOO_SMALL), int(Outcome.TOO_MANY_STEPS)],
            trial.outcome,
        )
        return trial._replace(is_accepted=is_accepted, size=fixed(size), outcome=outcome)

    def _within(self, trial: State, fraction: Any) -> tuple[Any, Any]:
        return trial.start.t + fraction * trial.span, trial.start.y + self.method.offset(trial.curve, fraction)

    def _cut(self, trial: State, crossing: _crossings.Crossing) -> State:
        """The trial ends at the crossing. Its one switch takes the new level, and those after it follow from that."""
        t, y = self._within(trial, crossing.fraction)
        forced = np.where(crossing.which, crossing.levels, trial.levels)
        is_held = crossing.changed | (np.arange(len(forced)) >= self.dynamics.jumps)
        levels = np.where(is_held, forced, self.dynamics.read(t, y, np.where(is_held, forced, np.nan)).levels)
        probe = trial.end.probe
        if probe is not None:
            probe = tree.map(lambda a, b: a + fixed(crossing.fraction) * (b - a), trial.start.probe, probe)
            probe = self._prober.beyond(probe, t, y, crossing, (trial.levels, levels), trial.span, self._length)
        stalls = np.where(crossing.fraction < _crossings.AT_ONCE, trial.stalls + 1, 0)
        outcome = np.where(stalls > 2 * len(forced) + _SPARE_STALLS, int(Outcome.SLIDES), trial.outcome)
        records = []
        for i, (event, record) in enumerate(zip(self.events, trial.records, strict=True), self.dynamics.jumps):
            before, turn = trial.levels[i], levels[i] - trial.levels[i]
            # To reach zero exactly and then to leave it is one occurrence.
            occurs = (turn != 0) & (turn * event.direction >= 0) & ((before != 0) | (trial.start.t == self.begin))
            slot, number = occurs & (np.arange(event.room) == record.number), record.number + occurs
            records.append(Record(number, np.where(slot, t, record.times), np.where(slot[:, None], y, record.states)))
            if event.terminal:
                outcome = np.where(number >= event.terminal, int(Outcome.STOPPED), outcome)
            else:
                outcome = np.where(number > event.room, int(Outcome.TOO_MANY_EVENTS), outcome)
        if trial.flaws is not None and self.dynamics.rough_order == 0:
            jumped = np.where(crossing.is_sudden, 0.0, trial.flaws.jumped)
            trial = trial._replace(flaws=trial.flaws._replace(jumped=jumped))
        trial = trial._replace(end=Point(t, y, probe), fraction=crossing.fraction)
        return trial._replace(levels=levels, stalls=stalls, outcome=outcome, records=records)
