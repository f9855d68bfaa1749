"""The minimum of a quadratic within a radius. It is Newton's step, with the curvatures raised until that fits."""

from __future__ import annotations

import abc
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import while_loop
from staticad.scipy.optimize._searching import EPS, TINY, Function, largest, length

_SLACK = 1.02  # By which a step may exceed the radius.
_MOST_SHIFTS = 30
_WORST_CONDITION = 1e9  # Up to here a step is found by solving, which is many times as quick as a spectrum.


class Model(NamedTuple):
    x: Any
    cost: Any
    gradient: Any
    matrix: Any


class Spectrum(NamedTuple):
    """The `axes` are rows. Their `curvatures` are not negative, and are `resolved` unless rounding hides some."""

    axes: Any
    slopes: Any
    curvatures: Any
    is_resolved: Any = True


class Form(abc.ABC):
    """What a model's `matrix` stands for."""

    @abc.abstractmethod
    def blank(self) -> Any:
        """A matrix for a model that has none yet."""

    @abc.abstractmethod
    def curvature(self, matrix: Any, step: Any) -> Any: ...

    @abc.abstractmethod
    def step(self, model: Model, scales: Any, radius: Any) -> tuple[Any, Any]:
        """The step, whose length is in units of `scales`, and whether it is Newton's. Where a scale is 0, it is 0."""

    def unit_of_slope(self, cost: Any) -> Any:
        return 1.0

    def column_lengths(self, matrix: Any) -> Any:
        return np.sqrt(np.sum(matrix * matrix, axis=0))


class Hessian(Form):
    """The `matrix` is the Hessian."""

    def __init__(self, size: int) -> None:
        self._size = size

    def blank(self) -> Any:
        return np.eye(self._size)

    def curvature(self, matrix: Any, step: Any) -> Any:
        return step @ matrix @ step

    def step(self, model: Model, scales: Any, radius: Any) -> tuple[Any, Any]:
        return _dense_step(model.matrix, self._spectrum, model, scales, radius)

    @staticmethod
    def _spectrum(matrix: Any, scales: Any, gradient: Any, radius: Any) -> Spectrum:
        values, vectors = np.linalg.eigh(matrix * scales * scales[:, None])
        slopes, noise = gradient @ vectors, len(values) * EPS * largest(values)
        # The slope at a saddle is zero, but the way down is along the axis of the lowest curvature.
        least = np.where((np.arange(len(values)) == 0) & (values < -noise), -values * radius * EPS**0.5, 0.0)
        slopes = np.where(abs(slopes) <= len(values) * EPS * largest(slopes), 0.0, slopes)
        curvatures = np.where(values[0] < -noise, values - values[0], abs(values))
        is_resolved = np.sum(values > noise) == np.sum(scales > 0)
        return Spectrum(vectors.T, np.where(abs(slopes) < least, least, slopes), curvatures, is_resolved)


class Factor(Form):
    """The Hessian is `matrix.T @ matrix`, whose spectrum is taken without that loss of digits."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape = shape

    def linearized(self, function: Function, x: Any) -> tuple[Any, Any]:
        """The Jacobian as a model's matrix, and the value."""
        jacobian, value = func.jacfwd(function, return_value=True)(x)
        return jacobian, value

    def operand(self, matrix: Any) -> Any:
        """A model's matrix, as something to multiply by."""
        return matrix

    def weighted(self, matrix: Any, row_weights: Any) -> Any:
        return row_weights[:, None] * matrix

    def blank(self) -> Any:
        return np.eye(*self.shape)

    def curvature(self, matrix: Any, step: Any) -> Any:
        return np.sum((self.operand(matrix) @ step) ** 2)

    def step(self, model: Model, scales: Any, radius: Any) -> tuple[Any, Any]:
        return _dense_step(model.matrix.T @ model.matrix, self._spectrum, model, scales, radius)

    def unit_of_slope(self, cost: Any) -> Any:
        """Small residuals have a small gradient even far from the best fit."""
        return np.clip(cost, TINY**0.5, 1.0)

    @staticmethod
    def _spectrum(matrix: Any, scales: Any, gradient: Any, radius: Any) -> Spectrum:
        """With the longest columns first, a value is accurate beside those that its axis is made of, however short."""
        lengths = np.sqrt(np.sum((matrix * scales) ** 2, axis=0))
        order = np.argsort(-lengths)
        _, values, axes = np.linalg.svd(np.linalg.qr((matrix * scales)[:, order], mode="r"), full_matrices=False)
        axes = axes[:, np.argsort(order)]
        return Spectrum(axes, np.where(values > 2 * EPS * (abs(axes) @ lengths), axes @ gradient, 0.0), values**2)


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


def _dense_step(hessian: Any, spectrum: Function, model: Model, scales: Any, radius: Any) -> tuple[Any, Any]:
    identity, slopes = np.eye(len(scales)), model.gradient * scales
    hessian = hessian * scales * scales[:, None] + identity * (scales == 0)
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
        return [np.True_, *_by_spectrum(spectrum(model.matrix, scales * ~is_done, slopes, radius), radius)]

    # A loop and not a branch, since under `vmap` it is skipped when no row needs it.
    _, step, is_newtons = while_loop(lambda is_done, *_: ~is_done, by_spectrum, [is_easy, *solved])
    return scales * step, is_newtons
