"""The adaptive loop: trying a step, judging it, and choosing the next."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from staticad import func
from staticad.control import cond, while_loop
from staticad.ir import Node
from staticad.scipy._solving import fixed
from staticad.scipy.integrate import _crossings
from staticad.scipy.integrate._curves import INSTANT, Curves
from staticad.scipy.integrate._cutting import Cutter
from staticad.scipy.integrate._dynamics import Dynamics, Reading
from staticad.scipy.integrate._flaws import Flaws, has_jump
from staticad.scipy.integrate._orders import over_lower_orders, pushed
from staticad.scipy.integrate._probes import Prober, Trial, Verdict, any_direction
from staticad.scipy.integrate._runge_kutta import Method, Tolerance
from staticad.scipy.integrate._state import Event, Outcome, Point, Record, State

_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10.0
_FIRST_SHARE = 1e-3  # Of the span.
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
        self.curves = Curves(self.dynamics, self.method, self.begin, self.finish)
        self._cutter = Cutter(
            self.dynamics, self.curves, self._prober, self._tolerance, self.events, self.begin, self._length
        )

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
            is_doubtful=np.False_,
            records=[Record(none, np.full(x.room, np.nan), np.full((x.room, len(y)), np.nan)) for x in self.events],
            flaws=Flaws(*map(np.float64, (np.inf, np.inf, np.inf if order is None else order))),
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

    def _tried(self, state: State) -> State:
        start = state.reached
        remaining, finish = self.curves.last_step(start.t)
        is_last = abs(remaining) <= state.size
        remaining = remaining + np.where(remaining == 0, INSTANT, 0.0)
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
            probe, (error, suited) = self._prober.stepped(start.probe, conditions, Verdict(error, state.flaws.suited))
            trial = trial._replace(end=trial.end._replace(probe=probe), flaws=state.flaws._replace(suited=suited))
        if not self.dynamics.count:
            return self._judged(trial, error, is_last)

        def read_at(fraction: Any) -> Reading:
            return self.dynamics.read(*self.curves.within(trial, fraction), state.levels)

        noise, elapsed = np.min(self.atol), abs(start.t - self.begin)
        found = _crossings.survey(read_at, state.levels, noise, self.dynamics.reads_state)
        roughness = np.where(abs(h) > _FINEST_SURVEY * (elapsed + _FINEST_SURVEY * self._length), found.roughness, 0.0)
        error = np.maximum(error, roughness ** (self.method.error_order / 2))
        found = found._replace(is_crossed=found.is_crossed & (error <= 1))
        judged = self._judged(trial, error, is_last & ~found.is_crossed)

        whole = judged._replace(stalls=np.where(judged.is_accepted, 0, state.stalls))
        return State(*cond(found.is_crossed, lambda: self._cutter.cut(judged, found), lambda: whole))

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
            t, y = (x.copy() for x in fixed(self.curves.within(trial, low + u * (high - low))))
            others = self._prober.seeds if dynamics.has_own_rules else {t._node: self._length._node}
            return pushed([dynamics.slope(t, y, trial.held)], {y._node: nudge._node, **others}, order)[0]

        def searched(order: Node, flaws: Flaws) -> Flaws:
            number = dynamics.handle(order)
            is_wanted = trial.is_accepted & (number < flaws.sound)
            is_met = has_jump(functools.partial(derivative_at, order), share, scale, is_wanted)
            return flaws._replace(sound=np.where(is_met, number, flaws.sound), searched=number + 1.0)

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
