"""Paddle's pools for one, two and three spatial axes. Each kind is one op."""

from __future__ import annotations

from typing import Any

from staticad.nn._convolutions import apply_for
from staticad.ops import pooling


def _chosen(maxima: list[Any], return_mask: bool) -> Any:
    return tuple(maxima) if return_mask else maxima[0]


def avg_pool1d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The mean of each window. Padding counts as zeros, unless it is `exclusive`."""
    return apply_for(pooling.avg_pool, "avg_pool1d", x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL")


def avg_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The mean of each window, or its sum over `divisor_override`. Padding counts, unless it is `exclusive`."""
    options = kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format
    return apply_for(pooling.avg_pool, "avg_pool2d", x, *options)


def avg_pool3d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The mean of each window, or its sum over `divisor_override`. Padding counts, unless it is `exclusive`."""
    options = kernel_size, stride, padding, ceil_mode, exclusive, divisor_override, data_format
    return apply_for(pooling.avg_pool, "avg_pool3d", x, *options)


def max_pool1d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window, and with `return_mask` its flat position among the spatial axes."""
    maxima = apply_for(pooling.max_pool, "max_pool1d", x, kernel_size, stride, padding, ceil_mode, "NCL")
    return _chosen(maxima, return_mask)


def adaptive_avg_pool1d(x: Any, output_size: Any, name: str | None = None) -> Any:
    """The means of `output_size` windows, which cover the spatial axes as evenly as they can."""
    return apply_for(pooling.adaptive_avg_pool, "adaptive_avg_pool1d", x, output_size, "NCL")


def adaptive_max_pool1d(x: Any, output_size: Any, return_mask: bool = False, name: str | None = None) -> Any:
    """The maxima of the windows of `adaptive_avg_pool1d`, and with `return_mask` their positions."""
    return _chosen(apply_for(pooling.adaptive_max_pool, "adaptive_max_pool1d", x, output_size, "NCL"), return_mask)


def max_pool2d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window, and with `return_mask` its flat position among the spatial axes."""
    maxima = apply_for(pooling.max_pool, "max_pool2d", x, kernel_size, stride, padding, ceil_mode, data_format)
    return _chosen(maxima, return_mask)


def adaptive_avg_pool2d(x: Any, output_size: Any, data_format: str = "NCHW", name: str | None = None) -> Any:
    """The means of `output_size` windows, which cover the spatial axes as evenly as they can."""
    return apply_for(pooling.adaptive_avg_pool, "adaptive_avg_pool2d", x, output_size, data_format)


def adaptive_max_pool2d(x: Any, output_size: Any, return_mask: bool = False, name: str | None = None) -> Any:
    """The maxima of the windows of `adaptive_avg_pool2d`, and with `return_mask` their positions."""
    return _chosen(apply_for(pooling.adaptive_max_pool, "adaptive_max_pool2d", x, output_size, "NCHW"), return_mask)


def max_pool3d(
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window, and with `return_mask` its flat position among the spatial axes."""
    maxima = apply_for(pooling.max_pool, "max_pool3d", x, kernel_size, stride, padding, ceil_mode, data_format)
    return _chosen(maxima, return_mask)


def adaptive_avg_pool3d(x: Any, output_size: Any, data_format: str = "NCDHW", name: str | None = None) -> Any:
    """The means of `output_size` windows, which cover the spatial axes as evenly as they can."""
    return apply_for(pooling.adaptive_avg_pool, "adaptive_avg_pool3d", x, output_size, data_format)


def adaptive_max_pool3d(x: Any, output_size: Any, return_mask: bool = False, name: str | None = None) -> Any:
    """The maxima of the windows of `adaptive_avg_pool3d`, and with `return_mask` their positions."""
    return _chosen(apply_for(pooling.adaptive_max_pool, "adaptive_max_pool3d", x, output_size, "NCDHW"), return_mask)
