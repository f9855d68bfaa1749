"""The user's line, with which new nodes and errors are marked."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from staticad.ir import Builder, Source, building

_LIBRARY = (os.path.dirname(os.path.dirname(__file__)) + os.sep, contextlib.__file__, functools.__file__)


def user_line(called: str = "") -> Source | None:
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARY):
        frame = frame.f_back
    return None if frame is None else Source(frame.f_code.co_filename, frame.f_lineno, called)


@contextlib.contextmanager
def at_user_line(what: str) -> Iterator[None]:
    """Stamp new nodes with the user's line, and name `what` and that line in any error about the arguments."""
    source = user_line(what)
    try:
        with building(Builder(source)):
            yield
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        # The frames below here are the library's, and say nothing that the message does not.
        raise type(error)(f"{what}: {error}\n  {source}") from None
