"""Resampling the spatial axes of a batch, one at a time."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from staticad import prims
from staticad.ir import FLOAT64, INT64, Dim, Node, show_shape, sizes
from staticad.ops.arguments import as_float, length
from staticad.ops.indexing import take
from staticad.ops.original import original
from staticad.ops.pooling import adaptive_avg_pool
from staticad.ops.sliding import FORMATS, Layout, PerAxis

_SPATIAL_AXES = {"nearest": None, "area": None, "linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_CUBIC_SLOPE = -0.75  # Of Keys's kernel, one element from its middle.


@original(namespaces=("functional",))
def interpolate(
    x: Node,
    size: PerAxis = None,
    scale_factor: PerAxis = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
) -> Node:
    """A batch resized to `size`, or by `scale_factor`.

    `mode` is "nearest", "area", "linear", "bilinear", "trilinear" or "bicubic". With `align_corners` the first and
    the last elements keep their places. Else the outer edges do, or with `align_mode=1` in the linear modes the first
    element.
    """
    mode = mode.lower()
    if mode not in _SPATIAL_AXES:
        raise ValueError(f"mode must be one of {', '.join(_SPATIAL_AXES)}, got {mode!r}")
    if x.ndim - 2 not in FORMATS or _SPATIAL_AXES[mode] not in (None, x.ndim - 2):
        raise ValueError(f"mode {mode!r} cannot resize shape {show_shape(x.shape)}")
    if align_mode not in (0, 1) or (align_corners and mode == "nearest"):
        raise ValueError("align_mode must be 0 or 1, and mode 'nearest' cannot have align_corners")
    data_format = (data_format or FORMATS[x.ndim - 2][0]).upper()
    layout = Layout(x, data_format)
    targets = _targets(layout, size, scale_factor, recompute=bool(recompute_scale_factor))
    if mode == "area":
        return adaptive_avg_pool(x, [count for count, _ in targets], data_format)
    for axis, (count, spacing) in zip(layout.axes, targets, strict=True):
        if mode == "nearest":
            x = _nearest(x, axis, count, spacing)
            continue
        if align_corners:
            spacing = x.shape[axis] - 1, sizes.maximum(count - 1, 1)
        shift = 0 if align_corners or (align_mode == 1 and mode != "bicubic") else 0.5
        step = prims.scalar(spacing[0], FLOAT64) / spacing[1]
        places = (prims.cast(prims.iota(count), FLOAT64) + shift) * step - shift
        x = _cubic(as_float(x), axis, places) if mode == "bicubic" else _linear(as_float(x), axis, places)
    return x


upsample = original("upsample", namespaces=("functional",))(interpolate.body)


def _as_fraction(factor: Any, name: str) -> Fraction:
    """So that 0.7 times 10 is 7, and a third of 9 is 3."""
    if not isinstance(factor, int | float) or not 1e-6 <= factor < math.inf:
        raise ValueError(f"{name} must be a positive number, got {factor!r}")
    return Fraction(factor).limit_denominator(10**6)


def _targets(
    layout: Layout, size: PerAxis, scale_factor: PerAxis, *, recompute: bool
) -> list[tuple[Dim, tuple[Dim, Dim]]]:
    """For each axis the new length, and the distance between new elements as a numerator and a denominator."""
    if (size is None) == (scale_factor is None) or (recompute and size is not None):
        raise ValueError("give either size, or scale_factor and perhaps recompute_scale_factor")
    spacings: list[tuple[Dim, Dim]] = []
    if size is None:
        factors = layout.each(scale_factor, "scale_factor", _as_fraction)
        counts = [n * factor.numerator // factor.denominator for n, factor in zip(layout.lengths, factors, strict=True)]
        spacings = [] if recompute else [(factor.denominator, factor.numerator) for factor in factors]
    else:
        counts = layout.each(size, "size", length)
    if any(sizes.at_most(n, 0) for n in (*counts, *layout.lengths)):
        raise ValueError(f"cannot resize axes of lengths {layout.lengths} to {counts}")
    return list(zip(counts, spacings or zip(layout.lengths, counts, strict=True), strict=True))


def _at(x: Node, axis: int, index: Node) -> Node:
    """The nearest elements to `index` that exist."""
    n = x.shape[axis]
    return take(x, prims.check_index(prims.minimum(prims.maximum(prims.cast(index, INT64), 0), n - 1), n), axis)


def _nearest(x: Node, axis: int, count: Dim, spacing: tuple[Dim, Dim]) -> Node:
    copies = spacing[1] // spacing[0]
    if copies * spacing[0] == spacing[1]:  # A broadcast, whose derivative is a plain sum.
        repeated = prims.unreduce(x, (*x.shape[: axis + 1], copies, *x.shape[axis + 1 :]), [axis + 1])
        return prims.reshape(repeated, prims.replaced(x.shape, axis, count))
    return _at(x, axis, prims.floor_divide(prims.iota(count) * spacing[0], spacing[1]))


def _blend(x: Node, axis: int, first: Node, weights: list[Node]) -> Node:
    """The sum of `weights` times the elements from `first` on."""
    parts = [_at(x, axis, first + offset) for offset in range(len(weights))]
    factors = (prims.broadcast(prims.cast(weight, x.dtype), parts[0].shape, [axis]) for weight in weights)
    total = prims.add_all([part * factor for part, factor in zip(parts, factors, strict=True)])
    assert total is not None
    return total


def _linear(x: Node, axis: int, places: Node) -> Node:
    below = prims.floor(places)
    return _blend(x, axis, below, [1 - (places - below), places - below])


def _cubic(x: Node, axis: int, places: Node) -> Node:
    def near(t: Node) -> Node:
        return ((_CUBIC_SLOPE + 2) * t - (_CUBIC_SLOPE + 3)) * t * t + 1

    def far(t: Node) -> Node:
        """At a distance of `1 + t`."""
        return _CUBIC_SLOPE * t * (1 - t) * (1 - t)

    below = prims.floor(places)
    t = places - below
    return _blend(x, axis, below - 1, [far(t), near(t), near(1 - t), far(1 - t)])
