"""The adaptive loop: trying a step, choosing the next, and cutting one short at a switch or an event."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from staticad import func, tree
from staticad.control import cond, while_loop
from staticad.ir import Node
from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import fixed
from staticad.scipy.integrate import _crossings
from staticad.scipy.integrate._dynamics import Dynamics, Reading
from staticad.scipy.integrate._flaws import Flaws, has_jump
from staticad.scipy.integrate._orders import over_lower_orders, pushed
from staticad.scipy.integrate._probes import Prober, Trial, Verdict, any_direction
from staticad.scipy.integrate._runge_kutta import Method, Tolerance
from staticad.scipy.integrate._state import Event, Outcome, Point, Record, State
from staticad.scipy.integrate._traced_slope import is_variable

_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0
_FIRST_SHARE = 1e-3  # Of the span.
_INSTANT = 2.0**-200  # The length of a step over no time, whose curve still has to show the slope.
_SPARE_STALLS = 20
_MOST_ON_CURVE = 3.0
_FINEST_SURVEY = 1e-8  # Of the time so far. A gauge with a pole or a jump is rough at any step.
_FINEST_PROBE = 1e-13  # Of the time.
_LEAST_NOISE = 1e-5  # The share of a slope by which it may jump unnoticed, if `rtol` allows no more.
_SINGLE_NOISE = 1e-3  # The same, if it is computed in float32.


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
        self._steps_move = self.dynamics.count > 0 or is_variable(self.begin._node) or is_variable(self.finish._node)

    def first_state(self, y: Any, first_step: Any) -> State:
        if first_step is None:
            first_step = _FIRST_SHARE * self._length
        point, none, order = Point(self.begin, y, self._prober.at_start(y)), np.int64(0), self.dynamics.rough_order
        unheld = np.full(self.dynamics.count, np.nan)
        levels = self.dynamics.read(self.begin, y, unheld).levels if self.dynamics.count else None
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
            held=levels,
            is_smooth=np.True_,
            levels=levels,
            stalls=none,
            records=[Record(none, np.full(x.room, np.nan), np.full((x.room, len(y)), np.nan)) for x in self.events],
            flaws=Flaws(np.float64(np.inf), np.float64(np.inf if order is None else order)),
        )

    def covers(self, state: State, t: Any) -> Any:
        return state.is_accepted & (self.direction * (state.end.t - t) >= 0)

    def advanced(self, state: State, until: Any = None) -> State:
        """To the end; or until a step covers the time `until`."""

        def goes_on(state: State) -> Any:
            is_running = state.outcome == Outcome.RUNNING
            return is_running if until is None else is_running & ~self.covers(state, until)

        step = func.checkpoint(lambda state: [self._searched(self._tried(state))])
        return State(*while_loop(goes_on, step, [state])[0])

    def interpolated(self, state: State, t: Any, *, may_move: bool) -> Any:
        """At a time that the trial covers. It `may_move` unless it is a constant."""
        elapsed, is_instant = t - state.start.t, state.span == _INSTANT
        fraction = elapsed / state.span
        # Over no time, the curve shows only the slope. The power makes higher derivatives NaN, and not noise.
        y = self._within(state, fraction)[1] + np.where(is_instant, elapsed**1.5 - elapsed**1.5, 0.0)
        if not (may_move or self._steps_move):
            return y
        return self._moving(state, fraction, y, (fraction != 0) | is_instant)  # The start may be on a pole.

    def highest_order(self, times: Any) -> float:
        """Of the derivatives of samples at those `times`, or None. The stiff method's curve has few by the time."""
        may_move = self._steps_move or (times is not None and is_variable(as_traced(times)._node))
        return _MOST_ON_CURVE if self.method.is_stiff and may_move else np.inf

    def at_end(self, last: State) -> tuple[Any, Any]:
        """The time and the state."""
        t, y, _ = last.reached
        if self.method.is_stiff or not self._steps_move:
            return t, y
        is_finished = last.outcome == Outcome.FINISHED
        flowed = self.dynamics.flowed(t, y, last.held, self.finish - t)
        return np.where(is_finished, self.finish, t), np.where(is_finished, flowed, y)

    def _within(self, trial: State, fraction: Any) -> tuple[Any, Any]:
        return trial.start.t + fraction * trial.span, trial.start.y + self.method.offset(trial.curve, fraction)

    def _moving(self, trial: State, fraction: Any, y: Any, by_flow: Any) -> Any:
        """The state `y` at that `fraction`, whose derivatives by the fraction come from the equation if `by_flow`.

        The curve's own lose accuracy with each order. They serve near a pole, and for a stiff equation, whose slope
        magnifies the error of the state.
        """
        if self.method.is_stiff:
            return y
        delay = (fraction - fixed(fraction)) * trial.span
        flowed = self.dynamics.flowed(*self._within(trial, fixed(fraction)), trial.held, delay)
        return np.where(trial.is_smooth & by_flow, flowed, y)

    def _tried(self, state: State) -> State:
        start = state.reached
        remaining, finish = self.finish - start.t, self.finish
        if not self.method.is_stiff:  # The last step too keeps its size, and `at_end` makes up for that.
            remaining, finish = fixed(remaining), fixed(finish) + (start.t - fixed(start.t))
        is_last = abs(remaining) <= state.size
        remaining = remaining + np.where(remaining == 0, _INSTANT, 0.0)
        stride = self.direction * state.size
        if self.dynamics.has_timed_flaws:
            stride = stride + (fixed(start.t) - start.t)
        h, y = np.where(is_last, remaining, stride), start.y.copy()
        slope = functools.partial(self.dynamics.slope, levels=state.levels)
        step = self.method.step(slope, start.t, y, h, in_loop=self.dynamics.is_large)
        error = self._tolerance.error(step.errors, np.maximum(abs(y), abs(step.state)))
        trial = state._replace(
            start=start,
            end=Point(np.where(is_last, finish, start.t + h), step.state, None),
            span=h,
            fraction=np.float64(1),
            curve=step.curve,
            trials=state.trials + 1,
            held=state.levels,
            is_smooth=self.dynamics.holds(start.t + h, step.state, state.levels),
        )
        if start.probe is not None:
            is_finest = (abs(h) < _FINEST_PROBE * (abs(start.t) + _FINEST_PROBE * self._length)) & (error <= 1)
            conditions = Trial(y, step, trial.is_smooth, is_finest, is_overdue=state.trials > self.max_steps // 2)
            probe, (error, jumped) = self._prober.stepped(start.probe, conditions, Verdict(error, state.flaws.jumped))
            trial = trial._replace(end=trial.end._replace(probe=probe), flaws=state.flaws._replace(jumped=jumped))
        if not self.dynamics.count:
            return self._judged(trial, error, is_last)

        def read_at(fraction: Any, by_flow: Any = None) -> Reading:
            t, y = self._within(trial, fraction)
            return self.dynamics.read(
                t, y if by_flow is None else self._moving(trial, fraction, y, by_flow), state.levels
            )

        noise, elapsed = np.min(self.atol), abs(start.t - self.begin)
        found = _crossings.survey(read_at, state.levels, noise, self.dynamics.reads_state)
        roughness = np.where(abs(h) > _FINEST_SURVEY * (elapsed + _FINEST_SURVEY * self._length), found.roughness, 0.0)
        error = np.maximum(error, roughness ** (self.method.error_order / 2))
        found = found._replace(is_crossed=found.is_crossed & (error <= 1))
        judged = self._judged(trial, error, is_last & ~found.is_crossed)

        def cut() -> State:
            may_jump = self.dynamics.rough_order == 0 or self.dynamics.has_timed_flaws
            # A state may start on a threshold, as zero does for `y > 0`, or come to rest on one, as an empty tank does.
            resting = np.where(elapsed == 0, np.inf, noise * self.dynamics.reads_state * abs(h) / self._length)
            crossing = _crossings.located(read_at, state.levels, found, noise, resting, may_jump=may_jump)
            return self._cut(judged, crossing)

        whole = judged._replace(stalls=np.where(judged.is_accepted, 0, state.stalls))
        return State(*cond(found.is_crossed, cut, lambda: whole))

    def _searched(self, trial: State) -> State:
        """With the flaws that it has met. They are a carry of their own, which is computed only if it is read."""
        dynamics, start, end = self.dynamics, fixed(trial.start), fixed(trial.end)
        if dynamics.rough_order is None:
            return trial
        low = np.where(start.t == self.begin, _crossings.AT_ONCE, 0.0)  # A state may start on a threshold.
        high, size = fixed(trial.fraction), np.maximum(abs(start.y), abs(end.y)) + self.atol
        share, scale = np.maximum(self.rtol, _SINGLE_NOISE if dynamics.is_single else _LEAST_NOISE), size / self._length
        nudge = any_direction(size + self._length * abs((end.y - start.y) / trial.span), 0)

        def derivative_at(order: Node, u: Any) -> Any:
            """A kink shows along any direction. Rules of the user's may lack the one by the time."""
            t, y = (x.copy() for x in fixed(self._within(trial, low + u * (high - low))))
            others = self._prober.seeds if dynamics.has_own_rules else {t._node: self._length._node}
            return pushed([dynamics.slope(t, y, trial.held)], {y._node: nudge._node, **others}, order)[0]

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

    def _cut(self, trial: State, crossing: _crossings.Crossing) -> State:
        """The trial ends at the crossing. Its one switch takes the new level, and those after it follow from that."""
        t, y = self._within(trial, crossing.fraction)
        y = self._moving(trial, crossing.fraction, y, crossing.by_flow)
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
        if self.dynamics.rough_order == 0:
            jumped = np.where(crossing.is_sudden, 0.0, trial.flaws.jumped)
            trial = trial._replace(flaws=trial.flaws._replace(jumped=jumped))
        trial = trial._replace(end=Point(t, y, probe), fraction=crossing.fraction)
        return trial._replace(levels=levels, stalls=stalls, outcome=outcome, records=records)
