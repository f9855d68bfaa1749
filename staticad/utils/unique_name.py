"""The numbering behind names such as `linear_0.w_0`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from staticad.frontend import settings

__all__ = ["generate", "guard"]


def generate(key: str) -> str:
    """A new name: `key_0`, then `key_1`, and so on."""
    return settings.unique_name(key)


@contextmanager
def guard(new_generator: str | None = None) -> Iterator[None]:
    """Within the `with` block, and in this thread alone, number names from 0 and put `new_generator` before them.

    A model built twice this way has the same names, so one's state dict fits the other. If both builds
    have the same startup program, they share their parameters.
    """
    if not isinstance(new_generator, str | None):
        raise TypeError(f"the prefix must be a string, got {type(new_generator).__name__}")
    with settings.fresh_names(new_generator or ""):
        yield
