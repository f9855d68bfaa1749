"""The states that `Layer.register_buffer` makes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from staticad.frontend.settings import unique_name
from staticad.frontend.states import State, computed_now, is_tracing


class Buffer(State):
    """An array that a layer keeps, and that is not trained."""

    def __init__(self, value: Any, *, is_saved: bool) -> None:
        if is_tracing([value]):
            raise TypeError("a buffer cannot be made in a traced function; register it in the layer's __init__")
        value = computed_now(value, reads_states=True)
        super().__init__(value.numpy() if isinstance(value, State) else value, unique_name("buffer"))
        self.is_saved = is_saved


def saved(states: Mapping[str, State]) -> dict[str, State]:
    """Those that belong in a `state_dict`."""
    return {path: state for path, state in states.items() if not isinstance(state, Buffer) or state.is_saved}
