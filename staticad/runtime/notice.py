"""Telling a person at a terminal why nothing seems to happen."""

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
