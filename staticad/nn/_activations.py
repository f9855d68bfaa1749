"""Activations that shrink, gate, choose or draw. The common ones are ops."""

from __future__ import annotations

import sys
from typing import Any

from staticad.nn._composing import Data, channel_axis, composed, equal_part, op, per_channel
from staticad.nn._dropouts import unless_testing
from staticad.ops.arguments import one_axis

_FRACTION_DEPTH = 12


def _with_nan_slope(x: Any) -> Any:
    """`x`, with derivative NaN where it is NaN, which a choice by `where` would hide."""
    return op.clip(x)


@composed
def hardsigmoid(x: Data, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Any:
    """`slope * x + offset`, limited to `[0, 1]`."""
    return op.hardtanh(slope * x + offset, 0.0, 1.0)


@composed
def hardswish(x: Data, name: str | None = None) -> Any:
    """`x * relu6(x + 3) / 6`."""
    return op.where(x <= -3, 0, x * (op.relu6(x + 3) / 6))


@composed
def hardshrink(x: Data, threshold: float = 0.5, name: str | None = None) -> Any:
    """`x`, or zero where it is within `threshold` of zero."""
    return op.where(op.abs(x) <= threshold, 0, _with_nan_slope(x))


@composed
def softshrink(x: Data, threshold: float = 0.5, name: str | None = None) -> Any:
    """`x` moved toward zero by `threshold`, and no further than zero."""
    if threshold < 0:
        raise ValueError(f"threshold must not be negative, got {threshold}")
    return op.where(op.abs(x) <= threshold, 0, _with_nan_slope(x) - threshold * op.sign(x))


@composed
def tanhshrink(x: Data, name: str | None = None) -> Any:
    """`x - tanh(x)`, accurate near zero."""
    # There the difference cancels, so Lambert's fraction serves: tanh(x) = x / (1 + x² / (3 + x² / (5 + ...))).
    square, tail = op.square(x), 0.0
    for level in range(_FRACTION_DEPTH, 0, -1):
        tail = square / (2 * level + 1 + tail)
    return op.where(square < 1, x * tail / (1 + tail), x - op.tanh(x))


@composed
def thresholded_relu(x: Data, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> Any:
    """`x` where it is above `threshold`, else `value`."""
    return op.where(x <= threshold, value, _with_nan_slope(x))


@composed
def prelu(x: Data, weight: Data, data_format: str = "NCHW", name: str | None = None) -> Any:
    """`x`, times `weight` where it is not positive. There is one weight, or one for each channel."""
    if weight.ndim <= 1 and weight.size == 1:
        slope = op.reshape(weight, [])
    else:
        slope = per_channel(weight, x, channel_axis(x, data_format), "a weight")
    return op.where(x > 0, x, op.multiply(_with_nan_slope(x), slope))


@composed
def rrelu(x: Data, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True, name: str | None = None) -> Any:
    """`leaky_relu` with slopes that are drawn between `lower` and `upper` in training, and else are their mean."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"expected 0 <= lower <= upper <= 1, got {lower} and {upper}")
    y = op.leaky_relu(x, (lower + upper) / 2)
    if not training:
        return y
    return unless_testing(op.where(x < 0, x * op.uniform(x.shape, y.dtype, lower, upper), y), y)


@composed
def maxout(x: Data, groups: int, axis: int = 1, name: str | None = None) -> Any:
    """The largest of every `groups` neighbours along `axis`."""
    axis = one_axis(axis, x.ndim)
    count = equal_part(x.shape[axis], groups, "channels")
    return op.max(op.reshape(x, [*x.shape[:axis], count, groups, *x.shape[axis + 1 :]]), axis + 1)


@composed
def glu(x: Data, axis: int = -1, name: str | None = None) -> Any:
    """The first half of `x` along `axis`, times the `sigmoid` of the second."""
    value, gate = op.split(x, 2, axis)
    return value * op.sigmoid(gate)


@composed
def swiglu(x: Data, y: Data = None, name: str | None = None) -> Any:
    """`silu(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    if y is None:
        x, y = op.split(x, 2, -1)
    return op.silu(x) * y


@composed
def gumbel_softmax(
    x: Data, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Any:
    """A smooth draw from the classes whose logits are `x`. If `hard`, it is one-hot, with the smooth one's slopes."""
    if not temperature > 0:
        raise ValueError(f"temperature must be positive, got {temperature}")
    axis, scaled = one_axis(axis, x.ndim), op.divide(x, temperature)
    noise = -op.log(-op.log(op.uniform(x.shape, "float64", sys.float_info.min, 1.0)))
    soft = op.softmax(scaled + op.cast(noise, scaled.dtype) / temperature, axis)
    if not hard:
        return soft
    classes = per_channel(op.arange(x.shape[axis]), x, axis, "classes")
    return op.cast(classes == op.argmax(soft, axis, keepdim=True), soft.dtype) + (soft - op.detach(soft))
