"""What the adaptive loop carries from one trial to the next."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import tree
from staticad.scipy.integrate._flaws import Flaws
from staticad.scipy.integrate._probes import Probe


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
    held: Any  # The levels during the trial.
    is_smooth: Any  # Whether their formulas hold through all of its span.
    levels: Any
    stalls: Any
    is_doubtful: Any  # Whether the time of the last crossing has no derivative.
    records: Sequence[Record]
    flaws: Flaws

    @property
    def reached(self) -> Point:
        return Point(*tree.map(functools.partial(np.where, self.is_accepted), self.end, self.start))
