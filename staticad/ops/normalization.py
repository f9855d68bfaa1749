"""Layer and batch normalization."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from staticad import prims
from staticad.ir import BOOL, Node, show_shape, sizes
from staticad.ops import reductions
from staticad.ops.arguments import agree, as_float, shape_of
from staticad.ops.arithmetic import add, multiply
from staticad.ops.original import IsTraining, original


class Statistics(NamedTuple):
    mean: Node
    variance: Node
    has_elements: Node


def _spread(x: Node, values: Node, axes: Sequence[int]) -> Node:
    """`values`, which hold one number for each position along `axes` of `x`, at the shape of `x`."""
    shape = tuple(x.shape[axis] for axis in axes)
    fitted = agree(values, shape) or (prims.reshape(values, shape) if values.ndim == 1 and len(shape) > 1 else None)
    if fitted is None:
        raise ValueError(
            f"expected shape {show_shape(shape)} to fit {show_shape(x.shape)}, got {show_shape(values.shape)}"
        )
    return prims.broadcast(fitted, x.shape, axes)


def _affine(x: Node, weight: Node | None, bias: Node | None, axes: Sequence[int]) -> Node:
    x = x if weight is None else multiply(x, _spread(x, weight, axes))
    return x if bias is None else add(x, _spread(x, bias, axes))


@original(namespaces=("functional",))
def layer_norm(
    x: Node,
    normalized_shape: int | Sequence[int],
    weight: Node | None = None,
    bias: Node | None = None,
    epsilon: float = 1e-5,
) -> Node:
    """`x` with zero mean and unit variance over its last axes, of `normalized_shape`; then scaled and shifted."""
    shape = shape_of(normalized_shape)
    fitted = agree(as_float(x), x.shape[: max(x.ndim - len(shape), 0)] + shape)
    if fitted is None or not shape:
        raise ValueError(f"shape {show_shape(x.shape)} does not end in {show_shape(shape)}")
    axes = tuple(range(x.ndim - len(shape), x.ndim))
    deviation = fitted - reductions.mean(fitted, axes, keepdim=True)
    variance = reductions.mean(deviation * deviation, axes, keepdim=True)
    return _affine(deviation / prims.sqrt(variance + epsilon), weight, bias, axes)


@original(namespaces=())
def batch_norm(
    x: Node,
    running_mean: Node,
    running_var: Node,
    weight: Node | None,
    bias: Node | None,
    use_batch: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    *,
    is_training: IsTraining = None,
) -> list[Node]:
    """The normalized `x`, and the running mean and variance after this batch. An empty one changes neither."""
    running = [running_mean, running_var]
    return normalized(
        x, running, weight, bias, _own if use_batch else None, momentum, epsilon, data_format, is_training
    )


def _own(x: Node, axes: tuple[int, ...]) -> Statistics:
    has_elements = prims.scalar(sizes.product(x.shape[axis] for axis in axes), BOOL)
    return Statistics(reductions.mean(x, axes), reductions.var(x, axes, unbiased=False), has_elements)


def normalized(
    x: Node,
    running: list[Node],
    weight: Node | None,
    bias: Node | None,
    statistics: Callable[[Node, tuple[int, ...]], Statistics] | None,
    momentum: float,
    epsilon: float,
    data_format: str,
    is_training: Node,
) -> list[Node]:
    """`batch_norm`, which gets the batch's `statistics` over some axes from that function."""
    if x.ndim < 2 or data_format not in ("NC", "NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC"):
        raise ValueError(f"cannot find the channels of shape {show_shape(x.shape)} in format {data_format!r}")
    x, channels = as_float(x), [1 if data_format.startswith("NC") else x.ndim - 1]
    used = [_spread(x, prims.cast(prims.stop_gradient(value), x.dtype), channels) for value in running]
    if statistics is not None:
        batch = statistics(x, prims.other_axes(x.ndim, channels))
        learns = is_training & batch.has_elements
        for i, value in enumerate([batch.mean, batch.variance]):
            used[i] = prims.select(learns, _spread(x, value, channels), used[i])
            blended = momentum * running[i] + (1 - momentum) * prims.cast(value, running[i].dtype)
            running[i] = prims.select(learns, blended, running[i])
    return [_affine((x - used[0]) / prims.sqrt(used[1] + epsilon), weight, bias, channels), *running]
