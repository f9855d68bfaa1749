"""Finding the first time within a step at which a switch or an event changes its level."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import while_loop
from staticad.func._implicit import implicit
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._dynamics import Reading

_SAMPLES = np.linspace(0, 1, 5)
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


def survey(read_at: Callable[[Any], Reading], held: Any, noise: Any) -> Survey:
    _, levels, gauges = fixed(func.vmap(read_at)(_SAMPLES))
    changed = _differ(levels[1:], held).any(axis=1)
    first, spacing = changed.argmax(), float(_SAMPLES[1])
    bends = abs(np.diff(gauges, 2, axis=0)).max(axis=0) / (0.5 * abs(gauges).max(axis=0) + noise)
    roughness = np.where(np.isfinite(bends), bends, 0.0).max()
    return Survey(changed.any(), first * spacing, (first + 1) * spacing, levels[1:][first], roughness)


class Crossing(NamedTuple):
    """`which` marks the one switch whose time this is. Others that have `changed` too get a step of their own."""

    fraction: Any
    levels: Any
    changed: Any
    which: Any


def located(read_at: Callable[[Any], Reading], held: Any, found: Survey, is_first_step: Any) -> Crossing:
    """By bisection, which needs no smoothness and always ends just past the change."""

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

    def gauge(fraction: Any) -> Any:
        return np.where(which, read_at(fraction).gauges, 0.0).sum()

    rate = func.jvp(gauge, [high], [np.float64(1)])[1]
    fraction = implicit("solve_ivp", high, gauge, lambda r: r / rate, lambda r: r / rate)
    # A state that starts on a threshold, as zero does for `y > 0`, leaves it and does not cross it.
    return Crossing(np.where(is_first_step & (high < AT_ONCE), high, fraction), levels, changed, which)
