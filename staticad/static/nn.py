"""Layers as functions that create their own parameters, and Paddle's names for loops and branches."""

from staticad.control import cond, py_func, while_loop
from staticad.lazy import lacking
from staticad.static._cases import case, switch_case
from staticad.static._layers import (
    batch_norm,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    embedding,
    fc,
    group_norm,
    instance_norm,
    layer_norm,
    prelu,
)

__all__ = [
    "batch_norm",
    "case",
    "cond",
    "conv2d",
    "conv2d_transpose",
    "conv3d",
    "conv3d_transpose",
    "embedding",
    "fc",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "prelu",
    "py_func",
    "switch_case",
    "while_loop",
]

__getattr__ = lacking(__name__)
