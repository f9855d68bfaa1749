"""The minimum of a quadratic within a radius. It is Newton's step, with the curvatures raised until that fits."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from staticad.control import while_loop
from staticad.scipy.optimize._searching import EPS, TINY, Function, largest, length

_SLACK = 1.02  # By which a step may exceed the radius.
_MOST_SHIFTS = 30
_WORST_CONDITION = 1e9  # Up to here a step is found by solving, which is many times as quick as a spectrum.


class Spectrum(NamedTuple):
    """The `axes` are rows. Their `curvatures` are not negative, and are `resolved` unless rounding hides some."""

    axes: Any
    slopes: Any
    curvatures: Any
    is_resolved: Any = True


class Hessian:
    """A model's `matrix` is its Hessian."""

    @staticmethod
    def hessian(matrix: Any) -> Any:
        return matrix

    @staticmethod
    def curvature(matrix: Any, step: Any) -> Any:
        return step @ matrix @ step

    @staticmethod
    def unit_of_slope(cost: Any) -> Any:
        return 1.0

    @staticmethod
    def spectrum(matrix: Any, scales: Any, gradient: Any, radius: Any) -> Spectrum:
        values, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
        slopes, noise = gradient @ vectors, len(values) * EPS * largest(values)
        # The slope at a saddle is zero, but the way down is along the axis of the lowest curvature.
        least = np.where((np.arange(len(values)) == 0) & (values < -noise), -values * radius * EPS**0.5, 0.0)
        slopes = np.where(abs(slopes) <= len(values) * EPS * largest(slopes), 0.0, slopes)
        curvatures = np.where(values[0] < -noise, values - values[0], abs(values))
        is_resolved = np.sum(values > noise) == np.sum(scales > 0)
        return Spectrum(vectors.T, np.where(abs(slopes) < least, least, slopes), curvatures, is_resolved)


class Factor:
    """A model's Hessian is `matrix.T @ matrix`, whose spectrum is taken without that loss of digits."""

    @staticmethod
    def hessian(matrix: Any) -> Any:
        return matrix.T @ matrix

    @staticmethod
    def curvature(matrix: Any, step: Any) -> Any:
        return np.sum((matrix @ step) ** 2)

    @staticmethod
    def unit_of_slope(cost: Any) -> Any:
        """Small residuals have a small gradient even far from the best fit."""
        return np.clip(cost, TINY**0.5, 1.0)

    @staticmethod
    def spectrum(matrix: Any, scales: Any, gradient: Any, radius: Any) -> Spectrum:
        _, values, axes = np.linalg.svd(np.linalg.qr(matrix * scales, mode="r"), full_matrices=False)
        return Spectrum(axes, np.where(values > EPS * values[0], axes @ gradient, 0.0), values**2)


def _within(solve: Function, gradient: Any, shift: Any, radius: Any) -> tuple[Any, Any]:
    """`solve(shift, v)` is with the shifted Hessian. The first `shift` must not be too large."""

    def raised(shift: Any, step: Any, count: Any) -> tuple[Any, Any, Any]:
        """Newton's method on the reciprocal of the length, which rises to its root from below."""
        unit = step / length(step)
        shift = shift + (length(step) / radius - 1) / (unit @ solve(shift, unit))
        return shift, -solve(shift, gradient), count + 1

    def is_long(shift: Any, step: Any, count: Any) -> Any:
        return (length(step) > _SLACK * radius) & (count < _MOST_SHIFTS)

    shift, step, _ = while_loop(is_long, raised, [shift, -solve(shift, gradient), 0])
    return step, shift == 0


def _by_spectrum(spectrum: Spectrum, radius: Any) -> tuple[Any, Any]:
    axes, slopes, curvatures, is_resolved = spectrum
    least = np.maximum(np.max(abs(slopes) / radius - curvatures), 0.0)
    step, is_newtons = _within(lambda shift, v: v / np.maximum(curvatures + shift, TINY), slopes, least, radius)
    return step @ axes, is_newtons & is_resolved


def best_step(form: type[Hessian | Factor], matrix: Any, gradient: Any, scales: Any, radius: Any) -> tuple[Any, Any]:
    """The step, whose length is in units of `scales`, and whether it is Newton's. A variable whose scale is 0 stays."""
    identity, slopes = np.eye(len(scales)), gradient * scales
    hessian = form.hessian(matrix) * scales * scales[:, None] + identity * (scales == 0)
    is_definite = np.isfinite(np.linalg.cholesky(hessian)).all()
    is_easy = is_definite & (np.sum(abs(np.linalg.inv(hessian) * hessian)) < _WORST_CONDITION)
    easy = np.where(is_easy, hessian, identity)
    solved = _within(
        lambda shift, v: np.linalg.solve(easy + shift * identity, v),
        np.where(is_easy, slopes, 0),
        np.float64(0),
        radius,
    )

    def by_spectrum(is_done: Any, step: Any, is_newtons: Any) -> list[Any]:
        return [np.True_, *_by_spectrum(form.spectrum(matrix, scales * ~is_done, slopes, radius), radius)]

    # A loop and not a branch, since under `vmap` it is skipped when no row needs it.
    _, step, is_newtons = while_loop(lambda is_done, *_: ~is_done, by_spectrum, [is_easy, *solved])
    return scales * step, is_newtons
