"""Keeping threads from changing the same stored values at once, while those with values of their own run freely."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_serials = itertools.count()


class Turn:
    """A lock. The turns of values that change together are joined, so a step never needs more than one."""

    def __init__(self) -> None:
        self._serial = next(_serials)
        self._locks: dict[int, threading.RLock] = {}
        self._successor: Turn | None = None

    @property
    def _lock(self) -> threading.RLock:
        """A forked child gets its own, as the thread that had the parent's does not exist there."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    def _current(self) -> Turn:
        turn = self
        while turn._successor is not None:
            turn = turn._successor
        return turn

    def take(self, step: Callable[..., T], *arguments: Any) -> T:
        """`step(*arguments)`, while no other thread has this turn or one that is joined with it."""
        while True:
            turn = self._current()
            with turn._lock:
                if turn._successor is None:
                    return step(*arguments)

    @staticmethod
    def joined(turns: Iterable[Turn]) -> Turn:
        """A turn gives way only to an older one, and only while no step has it."""
        remaining = set(turns) or {Turn()}
        while len(remaining := {turn._current() for turn in remaining}) > 1:
            oldest = min(remaining, key=lambda turn: turn._serial)
            for turn in remaining - {oldest}:
                with turn._lock:
                    turn._successor = turn._successor or oldest
        return remaining.pop()
