"""Reading a Paddle layer's ops into plain data, which outlives the layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.tensor import Tensor
from staticad.ir import Array, DType, as_dtype


class Input(NamedTuple):
    id: int
    shape: list[int]
    dtype: DType

    def checked(self, x: Any) -> Any:
        """The trace holds only for the shapes with which it was made."""
        if not isinstance(x, Tensor):
            x = cast_within_kind(x, self.dtype, "an input of the imported layer")
        if x.ndim != len(self.shape) or any(n not in (-1, m) for n, m in zip(self.shape, x.shape, strict=True)):
            raise ValueError(f"the layer was imported for an input of shape {self.shape}, got {list(x.shape)}")
        return x


class Weight(NamedTuple):
    id: int
    path: str
    name: str
    array: Array
    trainable: bool


class Step(NamedTuple):
    op: str
    attrs: dict[str, Any]
    operands: list[int | None]  # None stands for an optional operand that is absent.
    result: int


@dataclass
class Trace:
    """Values are known by Paddle's ids."""

    outputs: list[int]
    inputs: list[Input] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    constants: dict[int, Array] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)


def read_layer(layer: Any, input_spec: Sequence[Any]) -> Trace:
    from staticad.engines.paddle import paddle

    if not isinstance(layer, paddle.nn.Layer):
        raise TypeError(f"expected a paddle.nn.Layer, got {type(layer).__name__}")
    if not paddle.in_dynamic_mode():
        raise RuntimeError("a Paddle layer can be read only in Paddle's dynamic mode; call paddle.disable_static()")
    # Given the layer itself, Paddle would replace its `forward`.
    traced = paddle.jit.to_static(layer.forward, input_spec=list(input_spec), full_graph=True).concrete_program
    tensors = {tensor.name: tensor for tensor in traced.parameters[0]}
    paths = {parameter.name: path for path, parameter in layer.named_parameters()}
    outputs = paddle.utils.flatten(traced.outputs)
    trace = Trace([y.id for y in outputs])
    ops = traced.main_program.global_block().ops
    read = {x.id for op in ops for x in op.operands_source() if x.initialized()}.union(trace.outputs)
    for op in ops:
        name, attrs, results = op.name().partition(".")[2], op.attrs(), [y.id for y in op.results()]
        if name == "data":
            trace.inputs.append(Input(results[0], list(attrs["shape"]), as_dtype(attrs["dtype"].name.lower())))
        elif name == "parameter":
            tensor = tensors[attrs["parameter_name"]]
            if tensor.name in paths:
                weight = Weight(results[0], paths[tensor.name], tensor.name, tensor.numpy(), not tensor.stop_gradient)
                trace.weights.append(weight)
            else:
                trace.constants[results[0]] = np.array(tensor.numpy())
        else:
            trace.steps += _steps(op, name, attrs, results, read)
    return trace


def _steps(op: Any, name: str, attrs: dict[str, Any], results: list[int], read: set[int]) -> list[Step]:
    """A step for each result that is read. What has no translation is named so that the user can recognise it."""
    operands = [x.id if x.initialized() else None for x in op.operands_source()]
    if "dtype" in attrs:
        attrs["dtype"] = attrs["dtype"].name.lower()
    if name == "split" and op.name().startswith("builtin"):
        return [Step("item", {"index": i}, operands, result) for i, result in enumerate(results)]
    if name == "scale" and (source := op.operand_source(1).get_defining_op()).name() == "pd_op.full":
        attrs["factor"] = source.attrs()["value"]  # As an array it would be rounded to float32.
    if name == "dropout" and not attrs["is_test"]:
        name = "dropout (in training mode; call eval() first)"
    if name.rstrip("_") == "batch_norm" and not (attrs["is_test"] or attrs["use_global_stats"]):
        name = "batch_norm (in training mode; call eval() first)"
    if read.intersection(results[1:]):
        name += " (its further results)"
    return [Step(name, attrs, operands, result) for result in results[:1]]
