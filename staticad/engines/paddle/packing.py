"""The form in which values enter and leave Paddle's loops and branches, which lose an empty tensor."""

from __future__ import annotations

import paddle

from staticad import prims
from staticad.engines.paddle.emitter import Emitter
from staticad.engines.paddle.layout import reshaped
from staticad.engines.paddle.values import Value, literal
from staticad.ir import DType, TensorType, sizes


def packed(x: Value, dtype: DType) -> Value:
    """The elements of `x` and one more."""
    return paddle.concat([paddle.flatten(x), literal([0], dtype)])


def unpacked(emitter: Emitter, flat: Value, type: TensorType, start: Value | None = None) -> Value:
    """The array of `type` whose elements begin at `start` in `flat`."""
    if 0 in type.shape:
        return emitter.value(prims.full(type.shape, 0, type.dtype))
    [count] = emitter.shape([sizes.product(type.shape)])
    bounds = ([0], [count]) if start is None else ([start], [start + emitter.size(sizes.product(type.shape))])
    return reshaped(emitter, paddle.slice(flat, [0], *bounds), type.shape)
