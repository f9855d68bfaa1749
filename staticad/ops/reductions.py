"""Sums, extrema and statistics over axes."""

from __future__ import annotations

import builtins
import math
from typing import Any

import numpy as np

from staticad import prims
from staticad.ir import BOOL, INT64, Array, Node, as_dtype, show_shape, sizes
from staticad.ops.arguments import as_float, keep_dims, some_axes
from staticad.ops.logic import isfinite
from staticad.ops.original import Axes, DTypeLike, original


def _reduce(reduction: prims.Reduction, x: Node, axis: Axes, keepdim: bool) -> Node:
    axes = some_axes(axis, x.ndim)
    return keep_dims(reduction(x, axes), x.shape, axes, keepdim)


def _extremum(reduction: prims.Reduction, x: Node, axis: Axes, keepdim: bool) -> Node:
    if builtins.any(x.shape[a] == 0 for a in some_axes(axis, x.ndim)):
        raise ValueError(f"an empty axis of shape {show_shape(x.shape)} has no extremum")
    return _reduce(reduction, x, axis, keepdim)


def _count(x: Node, axis: Axes) -> sizes.Dim:
    return sizes.product(x.shape[a] for a in some_axes(axis, x.ndim))


@original()
def sum(x: Node, axis: Axes = None, dtype: DTypeLike = None, keepdim: bool = False) -> Node:
    """The sum over `axis`, or over everything. Integers and booleans give int64."""
    chosen = as_dtype(dtype or (x.dtype if x.dtype.kind == "f" else INT64))
    return _reduce(prims.reduce_sum, prims.cast(x, chosen), axis, keepdim)


@original()
def mean(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """The mean over `axis`, or over everything."""
    return sum(as_float(x), axis, keepdim=keepdim) / _count(x, axis)


@original()
def var(x: Node, axis: Axes = None, unbiased: bool = True, keepdim: bool = False) -> Node:
    """The variance over `axis`, divided by n - 1 if `unbiased`."""
    deviation = as_float(x) - mean(x, axis, keepdim=True)
    return sum(deviation * deviation, axis, keepdim=keepdim) / sizes.maximum(_count(x, axis) - int(unbiased), 0)


@original()
def std(x: Node, axis: Axes = None, unbiased: bool = True, keepdim: bool = False) -> Node:
    """The square root of `var`."""
    return prims.sqrt(var(x, axis, unbiased, keepdim))


@original()
def max(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """The largest value over `axis`. Ties share the derivative equally."""
    return _extremum(prims.reduce_max, x, axis, keepdim)


@original()
def min(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """The smallest value over `axis`. Ties share the derivative equally."""
    return _extremum(prims.reduce_min, x, axis, keepdim)


amax = original("amax")(max.body)
amin = original("amin")(min.body)


@original()
def any(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """Whether any element over `axis` is non-zero."""
    return _reduce(prims.reduce_sum, prims.cast(x, BOOL), axis, keepdim)


@original()
def all(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """Whether every element over `axis` is non-zero."""
    return ~any(~prims.cast(x, BOOL), axis, keepdim)


def finite_peak(x: Node, axis: Axes) -> Node:
    """The shift that keeps `exp(x - shift)` from overflowing. It cancels, so it carries no derivative."""
    peak = _reduce(prims.reduce_max, prims.stop_gradient(x), axis, keepdim=True)
    return prims.select(isfinite(peak), peak, 0)


def finite_peak_numpy(x: Array, axis: Axes) -> Array:
    peak = x.max(some_axes(axis, x.ndim), keepdims=True, initial=-np.inf)
    return np.where(np.isfinite(peak), peak, 0)


def _one_if_zero(total: Node) -> Node:
    """Adding, where a select would do, spares every cotangent upstream a mask."""
    return total + prims.cast(prims.equal(total, 0), total.dtype)


@original()
def logsumexp(x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    """`log(sum(exp(x)))` without overflow. An entry of -inf has weight zero, even if all are."""
    x = as_float(x)
    peak = finite_peak(x, axis)
    total = sum(prims.exp(x - peak), axis, keepdim=keepdim)
    offset = prims.select(prims.equal(total, 0), -math.inf, prims.reshape(peak, total.shape))
    return prims.log(_one_if_zero(total)) + offset


@logsumexp.def_jvp
def _logsumexp_jvp(x_dot: Node, y: Node, x: Node, axis: Axes = None, keepdim: bool = False) -> Node:
    weights = prims.exp(x - finite_peak(x, axis))
    return sum(x_dot * (weights / _one_if_zero(sum(weights, axis, keepdim=True))), axis, keepdim=keepdim)


@logsumexp.def_numpy
def _logsumexp_numpy(x: Array, axis: Axes = None, keepdim: bool = False) -> Any:
    axes, peak = some_axes(axis, x.ndim), finite_peak_numpy(x, axis)
    y = np.log(np.exp(x - peak).sum(axes, keepdims=True)) + peak
    return y if keepdim else y.squeeze(axes)
