"""Normalizing by groups, instances, root mean squares and lengths; and the distances that rest on lengths."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from staticad.frontend.conversion import plain
from staticad.frontend.options import require_defaults
from staticad.nn._composing import Data, channel_axis, composed, equal_part, moved, op, per_channel, with_shape
from staticad.nn._pools import avg_pool1d


@composed
def group_norm(
    x: Data,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Data = None,
    bias: Data = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """`x` with zero mean and unit variance in each group of a sample's channels; then scaled and shifted by channel."""
    if hasattr(epsilon, "shape") and epsilon.shape:
        raise TypeError("the third argument is epsilon; pass the others by name, as weight= and bias=")
    axis = channel_axis(x, data_format)
    first = moved(x, axis, 1)
    group = [equal_part(x.shape[axis], num_groups, "channels"), *first.shape[2:]]
    y = op.layer_norm(op.reshape(first, [x.shape[0], num_groups, *group]), group, epsilon=epsilon)
    y = moved(op.reshape(y, first.shape), 1, axis)
    if weight is not None:
        y = y * per_channel(weight, x, axis, "a weight")
    return y if bias is None else y + per_channel(bias, x, axis, "a bias")


@composed
def instance_norm(
    x: Data,
    running_mean: None = None,
    running_var: None = None,
    weight: Data = None,
    bias: Data = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """`group_norm` with a group for each channel. As in Paddle, there are no running statistics for `momentum`."""
    given = {"running_mean": running_mean, "running_var": running_var, "use_input_stats": use_input_stats}
    require_defaults("instance_norm", given, {"running_mean": None, "running_var": None, "use_input_stats": True})
    return group_norm(x, int(x.shape[channel_axis(x, data_format)]), eps, weight, bias, data_format)


def root_of_squares(x: Any, reduce: Callable[..., Any], axes: Sequence[int], eps: float) -> Any:
    """`sqrt(reduce(x ** 2) + eps)`, with the `axes` kept. The scale cancels, so it carries no derivative."""
    scale = op.clip(op.max(op.abs(op.detach(x)), axes, keepdim=True), math.sqrt(eps))
    return scale * op.sqrt(reduce(op.square(x / scale), axes, keepdim=True) + op.square(math.sqrt(eps) / scale))


@composed
def rms_norm(
    input: Data, normalized_shape: int | Sequence[int], weight: Data = None, eps: float = 1e-5, name: str | None = None
) -> Any:
    """`input` over the root mean square of its last axes, times `weight`; and a vector of the factors that did that."""
    shape = list(normalized_shape) if isinstance(normalized_shape, Sequence) else [normalized_shape]
    x = with_shape(input, [*input.shape[: -len(shape)], *shape], "an input")
    root = root_of_squares(x, op.mean, range(-len(shape), 0), eps)
    y = x / root if weight is None else x / root * with_shape(weight, shape, "a weight")
    return y, op.flatten(1 / root)


@composed
def local_response_norm(
    x: Data,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean of the squares in the `size` channels around each."""
    axis = channel_axis(x, data_format)
    squares = moved(op.square(x), axis, -1)
    lines = op.reshape(squares, [x.shape[0], math.prod(squares.shape[1:-1]), x.shape[axis]])
    means = avg_pool1d(lines, size, 1, [size // 2, (size - 1) // 2], exclusive=False)
    return x * (k + alpha * moved(op.reshape(means, squares.shape), -1, axis)) ** -beta


@composed
def normalize(x: Data, p: float = 2, axis: int = 1, epsilon: float = 1e-12, *, name: str | None = None) -> Any:
    """`x` over its `p`-norm along `axis`, or over `epsilon` if that is larger."""
    return x / op.clip(op.vector_norm(x, p, axis, keepdim=True), epsilon)


@composed
def pairwise_distance(
    x: Data, y: Data, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: str | None = None
) -> Any:
    """The `p`-norm of `x - y + epsilon` along the last axis."""
    return op.vector_norm(x - y + epsilon, p, -1, keepdim)


@composed
def cosine_similarity(x1: Data, x2: Data, axis: int = 1, eps: float = 1e-8) -> Any:
    """The inner product along `axis`, over the product of the two lengths or over `eps` if that is larger."""
    if x1.ndim != x2.ndim or plain(x1.shape[axis]) != plain(x2.shape[axis]):
        x1, x2 = x1 * op.ones_like(x2), x2 * op.ones_like(x1)
    first, second = (op.vector_norm(x, 2, axis, keepdim=True) for x in (x1, x2))
    return op.sum(op.where(first * second <= eps, x1 * x2 / eps, (x1 / first) * (x2 / second)), axis)
