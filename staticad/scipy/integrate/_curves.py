"""The state at a time within a step, with its derivatives by that time.

The curve's own derivatives lose accuracy with each order. So an explicit method keeps the sizes of its steps and the
places on its curves, and the *flow* of the equation makes up for what moves. A stiff method cannot, since its slope
magnifies the error of the state.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._dynamics import Dynamics
from staticad.scipy.integrate._orders import trusted_to
from staticad.scipy.integrate._runge_kutta import Method
from staticad.scipy.integrate._state import Outcome, State
from staticad.scipy.integrate._traced_slope import is_variable

INSTANT = 2.0**-200  # The length of a step over no time, whose curve still has to show the slope.
_JUST_BEFORE = 1 - 2.0**-30  # Of a crossing, past which the formulas that were held may have no value.
_MOST_ON_CURVE = 3.0  # Derivatives by the time.


class Curves:
    def __init__(self, dynamics: Dynamics, method: Method, begin: Any, finish: Any) -> None:
        self._dynamics, self._method, self._finish = dynamics, method, finish
        self._steps_move = dynamics.count > 0 or is_variable(begin._node) or is_variable(finish._node)

    def may_move(self, times: Any) -> bool:
        """Whether samples at those `times`, or at the ends for None, may have derivatives by their places in a step."""
        return self._steps_move or (times is not None and is_variable(as_traced(times)._node))

    def highest_order(self, times: Any) -> float:
        """Of the derivatives that such samples have."""
        return _MOST_ON_CURVE if self._method.is_stiff and self.may_move(times) else np.inf

    def last_step(self, t: Any) -> tuple[Any, Any]:
        """Its size and its end, from `t`. Where that end moves with `t`, `at_end` flows on to the true one."""
        if self._method.is_stiff:
            return self._finish - t, self._finish
        return fixed(self._finish - t), fixed(self._finish) + (t - fixed(t))

    def at_end(self, last: State) -> tuple[Any, Any]:
        """The time and the state."""
        t, y, _ = last.reached
        if self._method.is_stiff or not self._steps_move:
            return t, y
        is_finished, delay = last.outcome == Outcome.FINISHED, self._finish - t
        flowed = self._dynamics.flowed(t, y, last.held, delay, otherwise=trusted_to(y + delay, 0.0))
        return np.where(is_finished, self._finish, t), np.where(is_finished, flowed, y)

    def at_time(self, trial: State, t: Any, *, may_move: bool) -> Any:
        """The state at a time that the trial covers."""
        elapsed, is_instant = t - trial.start.t, trial.span == INSTANT
        fraction = elapsed / trial.span
        # Over no time, the curve shows only the slope. The power makes higher derivatives NaN, and not noise.
        y = self.within(trial, fraction)[1] + np.where(is_instant, elapsed**1.5 - elapsed**1.5, 0.0)
        if self._method.is_stiff or not may_move:
            return y
        return self._moved(trial, fraction, y, by_flow=(fraction != 0) | is_instant)  # The start may be on a pole.

    def prefers_flow(self, trial: State) -> Any:
        """Across a pole, even a stiff method's curve is no guide."""
        return ~trial.is_smooth if self._method.is_stiff else True

    def within(self, trial: State, fraction: Any) -> tuple[Any, Any]:
        """The time and the state after that `fraction` of the trial's span."""
        return trial.start.t + fraction * trial.span, trial.start.y + self._method.offset(trial.curve, fraction)

    def moving(self, trial: State, fraction: Any, by_flow: Any) -> tuple[Any, Any]:
        """The same, with derivatives by the fraction that go `by_flow` or by the curve."""
        t, y = self.within(trial, fraction)
        return t, self._moved(trial, fraction, y, by_flow)

    def _moved(self, trial: State, fraction: Any, y: Any, by_flow: Any) -> Any:
        place = fixed(fraction) * np.where(trial.is_smooth, 1.0, _JUST_BEFORE)
        delay = (fraction - fixed(fraction)) * trial.span
        flowed = self._dynamics.flowed(*self.within(trial, place), trial.held, delay, otherwise=y)
        return np.where(by_flow, fixed(y) + (flowed - fixed(flowed)), y)
