"""Integrals of sampled functions."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from staticad.numpy._mirror import Traced, as_traced, mirrors


def _samples_and_steps(y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """Both run along their last axis."""
    samples = np.moveaxis(y, axis, -1)
    if x is None:
        return samples, np.broadcast_to(as_traced(dx), samples[..., 1:].shape)
    if x.ndim not in (1, y.ndim):
        raise ValueError("x must be a vector, or have as many axes as y")
    points = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if points.shape[-1] != samples.shape[-1]:
        raise ValueError(f"there are {points.shape[-1]} points for {samples.shape[-1]} samples")
    return samples, points[..., 1:] - points[..., :-1]


def _trapezoids(y: Any, h: Any) -> Any:
    return h * (y[..., 1:] + y[..., :-1]) / 2.0


@mirrors(integrate.trapezoid)
def trapezoid(y: Traced, x: Traced = None, dx: Traced = 1.0, axis: int = -1) -> Any:
    return _trapezoids(*_samples_and_steps(y, x, dx, axis)).sum(-1)


@mirrors(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Traced, x: Traced = None, dx: Traced = 1.0, axis: int = -1, initial: float | None = None
) -> Any:
    if initial not in (None, 0):
        raise ValueError("initial must be None or 0")
    totals = _trapezoids(*_samples_and_steps(y, x, dx, axis)).cumsum(-1)
    if initial is not None:
        totals = np.pad(totals, [(0, 0)] * (totals.ndim - 1) + [(1, 0)])
    return np.moveaxis(totals, -1, axis)


def _ratio(a: Any, b: Any) -> Any:
    """SciPy leaves out the terms that a repeated point would make infinite."""
    return np.where(b != 0, a / b, 0.0)


@mirrors(integrate.simpson)
def simpson(y: Traced, x: Traced = None, *, dx: Traced = 1.0, axis: int = -1) -> Any:
    y, h = _samples_and_steps(y, x, dx, axis)
    count = int(y.shape[-1])
    if count < 3:
        return _trapezoids(y, h).sum(-1)
    end = (count - 1) // 2 * 2
    left, right = h[..., 0:end:2], h[..., 1:end:2]
    width = left + right
    weighted = (
        (2 - _ratio(right, left)) * y[..., 0:end:2]
        + _ratio(width, left) * _ratio(width, right) * y[..., 1:end:2]
        + (2 - _ratio(left, right)) * y[..., 2 : end + 1 : 2]
    )
    total = (width / 6 * weighted).sum(-1)
    if count % 2:
        return total
    # The interval that is left over lies under the parabola through the last three points.
    left, right = h[..., -2], h[..., -1]
    share, stretch = _ratio(right, left + right), _ratio(right, left)
    middle = np.where(left != 0, 3 + stretch, 0.0)
    return total + right / 6 * ((3 - share) * y[..., -1] + middle * y[..., -2] - share * stretch * y[..., -3])
