"""Finding the first time within a step at which a switch or an event changes its level."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import while_loop
from staticad.func._implicit import implicit
from staticad.scipy._solving import finite_or_zero, fixed
from staticad.scipy.integrate._dynamics import Reading

_EDGE = 2.0**-16  # The samples this near to the ends show which way a gauge is heading there.
_SAMPLES = np.array([0, _EDGE, 0.25, 0.5, 0.75, 1 - _EDGE, 1])
_EVEN, _SPACING = np.array([0, 2, 3, 4, 6]), 0.25
_WIDTHS = np.diff(_SAMPLES)[:, None]
_NEAR = 1e-3  # Of a step. A gauge that is further than this from its threshold after a crossing has jumped over it.
_AT_REST = 0.01  # Of the rate at which a curve crosses.
_RESOLUTION = 2.0**-52
AT_ONCE = 2.0**-36  # A crossing within this fraction of a step is one at its start.


class Survey(NamedTuple):
    """Of a step. The first change lies between the fractions `low` and `high`, where the levels are `levels`.

    A `roughness` above one says that the step is too long to show every change.
    """

    is_crossed: Any
    low: Any
    high: Any
    levels: Any
    roughness: Any


def _differ(levels: Any, held: Any) -> Any:
    return (levels < held) | (levels > held)


def _turns(gauges: Any) -> Any:
    """How far a gauge that turns back near an inner sample may go beyond it: twice as far as a convex one."""
    slopes = np.diff(gauges, axis=0) / _WIDTHS
    before, after = slopes[:-1], slopes[1:]
    reach = 2 * np.maximum(abs(before) * _WIDTHS[1:], abs(after) * _WIDTHS[:-1])
    return np.where(np.sign(before) != np.sign(after), reach, 0.0)


def survey(read_at: Callable[[Any], Reading], held: Any, noise: Any, reads_state: Any) -> Survey:
    """A gauge that `reads_state` is known only to within the `noise`."""
    _, levels, gauges, rooms = fixed(func.vmap(read_at)(_SAMPLES))
    levels, even = levels[_EVEN[1:]], gauges[_EVEN]
    changed = _differ(levels, held).any(axis=1)
    first, is_crossed = changed.argmax(), changed.any()
    bends = abs(np.diff(even, 2, axis=0)).max(axis=0) / (0.5 * abs(even).max(axis=0) + noise)
    # A gauge that turns back close to its threshold may make a pulse between two samples.
    is_before_change = ~is_crossed | (_SAMPLES[1:-1, None] <= first * _SPACING + _EDGE)
    pulses = np.where(is_before_change, _turns(gauges) / (rooms[1:-1] + noise * reads_state), 0.0)
    roughness = np.maximum(finite_or_zero(bends).max(), finite_or_zero(pulses).max())
    return Survey(is_crossed, first * _SPACING, (first + 1) * _SPACING, levels[first], roughness)


class Crossing(NamedTuple):
    """`which` marks the one switch whose time this is. Others that have `changed` too get a step of their own.

    It `is_sudden` if the gauge jumped over its threshold within the step, so that nothing tells how the time moves.
    `rate` is how fast the gauge passes its threshold, by the fraction. It is infinite if the time cannot move.
    """

    fraction: Any
    levels: Any
    changed: Any
    which: Any
    is_sudden: Any
    rate: Any
    by_flow: Any  # Whether derivatives by the fraction come from the equation, and not from the step's curve.
    is_at_rest: Any  # Whether only errors carry the curve across, as when a tank is empty or a decay overshoots zero.


def located(
    read_at: Callable[[Any], Reading],
    read_moving: Callable[[Any, Any], Reading],
    held: Any,
    found: Survey,
    noise: Any,
    resting: Any,
    *,
    may_jump: bool,
    prefers_flow: Any,
) -> Crossing:
    """By bisection, which needs no smoothness and always ends just past the change.

    `read_moving` also takes whether derivatives by the fraction go by the flow. Unless a gauge `may_jump` by itself,
    it does so only at the start of a step, with another switch. One that changes there at a rate up to its `resting`
    one does not cross its threshold, but lies on it.
    """

    def halved(low: Any, high: Any, levels: Any) -> Any:
        middle = 0.5 * (low + high)
        there = read_at(middle).levels
        is_past = _differ(there, held).any()
        return np.where(is_past, low, middle), np.where(is_past, middle, high), np.where(is_past, there, levels)

    bracket = [found.low.astype(np.float64), found.high.astype(np.float64), found.levels]
    _, high, levels = fixed(
        while_loop(lambda low, high, _: found.is_crossed & (high - low > _RESOLUTION), halved, bracket)
    )
    changed = _differ(levels, held)
    which = np.arange(len(held)) == changed.argmax()

    def gauge_and_room(reading: Reading) -> tuple[Any, Any]:
        return np.where(which, reading.gauges, 0.0).sum(), np.where(which, reading.rooms, 0.0).sum()

    def rate_and_room(read: Callable[[Any], Reading]) -> Any:
        return fixed(func.jvp(lambda x: gauge_and_room(read(x)), [high], [np.float64(1)], has_aux=True)[1:])

    (on_curve, room), (in_flow, _) = rate_and_room(read_at), rate_and_room(lambda x: read_moving(x, True))
    is_at_rest = abs(in_flow) <= _AT_REST * abs(on_curve)
    by_flow = prefers_flow & ~is_at_rest
    rate = np.where(by_flow, in_flow, on_curve)
    fraction = implicit(
        "solve_ivp", high, lambda x: gauge_and_room(read_moving(x, by_flow))[0], lambda r: r / rate, lambda r: r / rate
    )
    is_at_once = high < AT_ONCE
    has_jumped = (is_at_once | may_jump) & np.isfinite(room) & (room > _NEAR * abs(rate) + noise)
    is_fixed = has_jumped | (is_at_once & (abs(rate) <= np.where(which, resting, 0.0).sum()))
    fraction, rate = np.where(is_fixed, high, fraction), np.where(is_fixed, np.inf, rate)
    return Crossing(fraction, levels, changed, which, has_jumped & ~is_at_once, rate, by_flow, is_at_rest & ~is_fixed)
