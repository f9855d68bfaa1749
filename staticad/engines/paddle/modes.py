"""Entering Paddle's static mode, and leaving it as it was."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle

_LOCK = threading.RLock()  # Paddle's default program and its Executor's caches are shared by all threads.


@contextmanager
def static_mode() -> Iterator[None]:
    # `enable_static` and `disable_static` would replace the tracer, and with it the user's dynamic settings.
    with _LOCK, paddle.base.framework._dygraph_guard(None):
        yield


@contextmanager
def new_program() -> Iterator[Any]:
    """An empty Paddle Program, to which Paddle's ops go within the `with` block."""
    with static_mode():
        program = paddle.static.Program()
        with paddle.static.program_guard(program, paddle.static.Program()):
            yield program
