"""Telling a person at a terminal why nothing seems to happen, and how far a long search has come."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from staticad.frontend.lines import user_line

_PATIENCE = 3.0  # Seconds.
_REDRAWING = 0.2  # Seconds between two versions of a line.


def _terminal() -> TextIO | None:
    stream = sys.stderr
    try:
        return stream if stream.isatty() else None
    except (AttributeError, ValueError):  # There is none, or it is closed.
        return None


def _say(stream: TextIO, text: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # A terminal that has gone is no reason to fail.
        stream.write(text)
        stream.flush()


@contextlib.contextmanager
def announced() -> Iterator[None]:
    """If the block takes long, start a line on the terminal meanwhile, and end it afterwards."""
    stream = _terminal()
    if stream is None:
        yield
        return
    source, start, is_shown = user_line(), time.monotonic(), False
    place = f" for {os.path.basename(source.file)}:{source.line}" if source else ""

    def show() -> None:
        nonlocal is_shown
        is_shown = True
        _say(stream, f"staticad: compiling{place} ... ")

    timer, outcome = threading.Timer(_PATIENCE, show), "stopped"
    timer.daemon = True
    try:
        with contextlib.suppress(RuntimeError):  # No thread can start while Python exits.
            timer.start()
        yield
        outcome = "done"
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if is_shown:
            _say(stream, f"{outcome} after {time.monotonic() - start:.0f} s\n")


class Progress:
    """A line on the terminal that follows a search, once that has taken long."""

    def __init__(self, what: str, max_steps: int | None, is_wanted: bool) -> None:
        self._what, self._max_steps, self._stream = what, max_steps, _terminal() if is_wanted else None
        self._start = time.monotonic()
        self._due, self._steps, self._loss, self._width = self._start + _PATIENCE, 0, 0.0, 0

    def advance(self, loss: float) -> None:
        self._steps, self._loss = self._steps + 1, loss
        if time.monotonic() >= self._due:
            self._draw("")

    def close(self) -> None:
        if self._width:
            self._draw("\n")

    def _draw(self, end: str) -> None:
        if self._stream is None:
            return
        now, limit = time.monotonic(), f" of {self._max_steps}" if self._max_steps else ""
        text = f"{self._what}: step {self._steps}{limit}, loss {self._loss:.3e}, {now - self._start:.0f} s"
        self._due, self._width = now + _REDRAWING, max(self._width, len(text))
        _say(self._stream, f"\r{text.ljust(self._width)}{end}")
