"""Activations, layers and losses as functions."""

from typing import TYPE_CHECKING, Any

from staticad.frontend.calls import lifted as _lifted
from staticad.nn._batch_norm import batch_norm
from staticad.nn._convolutions import conv1d, conv1d_transpose, conv2d, conv2d_transpose, conv3d, conv3d_transpose
from staticad.nn._pools import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)

_OPS = _lifted("functional")
globals().update(_OPS)
__all__ = [
    *_OPS,
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv1d_transpose",
    "conv2d_transpose",
    "conv3d_transpose",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "max_pool1d",
    "adaptive_avg_pool1d",
    "adaptive_max_pool1d",
    "max_pool2d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool2d",
    "max_pool3d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool3d",
]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
