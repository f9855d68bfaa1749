"""A Paddle layer as a staticad Layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.frontend.settings import unique_name
from staticad.frontend.states import Parameter
from staticad.interop._paddle_ops import TRANSLATIONS
from staticad.interop._trace import Trace, read_layer
from staticad.nn import Layer


def from_paddle(layer: Any, input_spec: Sequence[Any]) -> Layer:
    """A Layer that computes what the dynamic Paddle `layer` does, with copies of its weights as parameters.

    `input_spec` has a `paddle.static.InputSpec` for each argument. The parameters keep the paths that they have in
    `layer.state_dict()`; buffers become constants.
    """
    trace = read_layer(layer, input_spec)
    if unknown := sorted({step.op for step in trace.steps} - TRANSLATIONS.keys()):
        raise NotImplementedError(f"cannot import {type(layer).__name__}: unsupported Paddle ops {', '.join(unknown)}")
    return ImportedLayer(trace)


class ImportedLayer(Layer):
    """Replays a Paddle layer's ops as staticad's."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace
        for weight in trace.weights:
            self.add_parameter(
                weight.path, Parameter(weight.array, unique_name(weight.name), trainable=weight.trainable)
            )

    def forward(self, *inputs: Any) -> Any:
        trace = self._trace
        if len(inputs) != len(trace.inputs):
            raise TypeError(f"the imported layer takes {len(trace.inputs)} inputs, got {len(inputs)}")
        values = {**trace.constants, **{weight.id: getattr(self, weight.path) for weight in trace.weights}}
        values.update((spec.id, spec.checked(x)) for spec, x in zip(trace.inputs, inputs, strict=True))
        for step in trace.steps:
            operands = [None if x is None else values[x] for x in step.operands]
            values[step.result] = TRANSLATIONS[step.op](step.attrs, *operands)
        outputs = [values[y] for y in trace.outputs]
        return outputs[0] if len(outputs) == 1 else outputs
