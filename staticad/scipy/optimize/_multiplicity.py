"""Telling a simple root, which has derivatives, from a multiple one, a jump or a kink.

A search ends near a multiple root and not on it, so the Jacobian there is regular, but its inverse means nothing. Two
things show that a root is simple. The function is nearly linear as far as Newton's step goes (Kantorovich). And it is
so over some move that rounding does not hide: near a multiple root the residual may round to zero, and then any move
that it responds to changes the Jacobian too. The first move tried usually shows both.
"""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import while_loop
from staticad.numpy._mirror import as_traced
from staticad.scipy._solving import fixed
from staticad.scipy.optimize._searching import EPS, TINY, Function, chosen, natural_sizes

_MOST_DRIFT = 0.25  # Of the Jacobian, within a Newton step. It is at least a half near a multiple root.
_SLIGHT_DRIFT = 2.0**-6  # So slight that near a multiple root, a residual of a few roundings cannot respond by chance.
_MOST_MISFIT = 0.5  # Of the response to a move.
_LEAST_DOUBT = 2.0**-18
_AGAIN = 0.83  # Of a move that is to be confirmed.
_NUDGE = 2 * EPS**0.5  # Rounding hides a double root within this relative distance.
_FEWEST_DOUBLINGS = -22.0  # Of the nudge, which is then a few roundings of the unknowns.
_BELOW_NEWTON = 3  # Doublings. Over a still shorter move, the rounding errors in a residual may stay as they are.
_NEGLIGIBLE_STEP = 1e-6


def any_vector(like: Any) -> Any:
    return 1 + np.sin(as_traced(np.arange(like.size)).reshape(like.shape) ** 2 * 2.4) / 2


class _Stage(enum.IntEnum):
    """What a move is made of."""

    BOTH = 0
    NEWTON = 1
    NUDGE = 2


class Trial(NamedTuple):
    """A `move` from the root. The right size of nudge is sought by bisection, between `low` and `high` doublings.

    Rounding can pass for a response, with a chance like its relative misfit. The `doubt` is the product of those.
    """

    move: Any
    low: Any
    high: Any
    stage: Any
    doubt: Any
    is_open: Any
    is_simple: Any

    @staticmethod
    def of(move: Any, high: Any) -> Trial:
        yes, low = np.ones(high.shape, bool), np.full(high.shape, _FEWEST_DOUBLINGS)
        return Trial(move, low, high, np.full(high.shape, int(_Stage.BOTH)), np.ones(high.shape), yes, yes)


class Probe:
    def __init__(self, x: Any, residual: Any, solve: Function, jacobian: Any = None, most: Function = np.max) -> None:
        """`solve` applies the inverse of the Jacobian at `x`, and `most` reduces over the unknowns of one problem.

        Where the `jacobian` is at hand, it tells the units, so that large unknowns and equations do not hide others.
        """
        self._x, self._solve, self._most = x, solve, most
        self._units = 1.0 if jacobian is None else np.maximum(natural_sizes(jacobian, x), 1.0)
        side = any_vector(x) * (1.0 if jacobian is None else abs(jacobian) @ self._units)
        self._newton, weakest = -solve(residual), solve(side)
        weakest = weakest / self._size(weakest)
        nudge = weakest * _NUDGE / most(abs(weakest) / np.maximum(abs(x), TINY**0.5))
        self._nudge = np.where(self._size(self._newton + nudge) >= self._size(self._newton - nudge), nudge, -nudge)

    def _size(self, v: Any) -> Any:
        return self._most(abs(v) / self._units)

    def first(self) -> Trial:
        reach = np.maximum(self._size(self._x), 1.0)
        return Trial.of(self._newton + self._nudge, np.log2(reach / self._size(self._nudge)))

    def direction(self, trial: Trial) -> Any:
        return trial.move / np.maximum(self._size(trial.move), TINY)

    def judged(self, trial: Trial, residual: Any, slope: Any) -> Trial:
        """The next trial, given the residual after this one's move, and its slope there along the `direction`."""
        drift, distance = self._size(self._solve(slope) - self.direction(trial)), self._size(self._newton)
        misfit = self._size(self._solve(residual) + self._newton - trial.move)
        is_linear = drift <= _SLIGHT_DRIFT
        # At a jump or a kink, Newton's step does not bring the residual down.
        contracts = (misfit <= distance / 2) | (distance <= _NEGLIGIBLE_STEP * (self._size(self._x) + _NEGLIGIBLE_STEP))
        is_nudge = trial.stage == _Stage.NUDGE
        is_near = is_nudge | ((drift <= _MOST_DRIFT) & contracts)
        # Newton's step alone shows nothing: near a multiple root, the residual rounds to zero in many places.
        is_fit = (trial.stage != _Stage.NEWTON) & (misfit <= self._size(trial.move) * _MOST_MISFIT)
        responds = is_near & is_linear & is_fit
        doubt = np.where(responds, trial.doubt * misfit / np.maximum(self._size(trial.move), TINY), 1.0)
        is_shown = doubt <= _LEAST_DOUBT

        tried = np.where(is_nudge, (trial.low + trial.high) / 2, np.where(is_linear, trial.low, trial.high))
        low, high = chosen(is_linear, (tried, trial.high), (trial.low, tried))
        low = np.fmax(low, np.log2(distance / self._size(self._nudge)) - _BELOW_NEWTON)
        # The function may bend within the nudge just because `x` is large, as a date is.
        move = np.where(
            is_near, self._nudge * 2 ** ((low + high) / 2), self._newton + self._nudge * 2**_FEWEST_DOUBLINGS
        )
        stage = np.where(is_near, int(_Stage.NUDGE), int(_Stage.NEWTON))
        is_open = (high - low > 1) & (is_near | (trial.stage == _Stage.BOTH))
        # If no move shows anything, the root is simple only if none has changed the Jacobian either.
        other = Trial(move, low, high, stage, doubt, is_open, trial.is_simple & is_near & is_linear)
        again = trial._replace(
            move=trial.move * _AGAIN, doubt=doubt, is_open=~is_shown, is_simple=is_shown | trial.is_simple
        )
        return Trial(*chosen(trial.is_open, chosen(responds, again, other), trial))


def is_simple_root(residual: Function, x: Any, solve: Function, jacobian: Any = None, most: Function = np.max) -> Any:
    probe = Probe(x, residual(x), solve, jacobian, most)

    def advanced(trial: Trial) -> list[Trial]:
        return [probe.judged(trial, *func.jvp(residual, [x + trial.move], [probe.direction(trial)]))]

    return fixed(while_loop(lambda trial: trial.is_open.any(), advanced, [probe.first()])[0].is_simple)
