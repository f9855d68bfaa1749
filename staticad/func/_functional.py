"""A Layer as a function of its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from staticad.frontend.lines import at_user_line
from staticad.frontend.states import Holder, set_values
from staticad.frontend.trace import Trace
from staticad.frontend.tracing import Recording
from staticad.frontend.trees import Values
from staticad.func._tables import indexable
from staticad.runtime.staging import staged


def functional_call(
    layer: Holder, states: Mapping[str, Any], /, *args: Any, return_states: bool = False, **kwargs: Any
) -> Any:
    """`layer(*args, **kwargs)`, with the arrays in `states` standing in for its states at those paths.

    The states that are stood in for do not change, and the others are read and written as in any call. With
    `return_states`, the result is `(output, states)`, with what the call wrote, such as running statistics.
    """
    with at_user_line("functional_call"):
        if not isinstance(layer, Holder):
            raise TypeError(f"expected a Layer, got {type(layer).__name__}")
        if not isinstance(states, Mapping):
            raise TypeError(f"states must be a dict by path, like layer.state_dict(), got {type(states).__name__}")
    own = layer.states()
    if unknown := [path for path in states if path not in own]:
        raise KeyError(f"the layer has no state at {unknown[0]!r}; its paths are {', '.join(own)}")
    replaced = {path: own[path] for path in states}

    def build(trace: Trace, values: list[Any]) -> Any:
        recording = Recording(trace, is_plain=True)
        with recording.open():
            set_values(list(zip(replaced.values(), values, strict=True)))
            output = layer(*map(indexable, args), **{name: indexable(x) for name, x in kwargs.items()})
            if return_states:
                output = output, {path: state.value for path, state in replaced.items()}
            with at_user_line("functional_call"):
                result = Values.among(trace, output)
        for state in replaced.values():  # What was written to them ends with the frame.
            recording.frame.versions.pop(state._cell, None)
        with at_user_line("functional_call"):
            return recording.finish(result, recording.outputs([*result.nodes, *recording.written()]))

    return staged("functional_call", build, list(states.values()), beside=(args, kwargs))
