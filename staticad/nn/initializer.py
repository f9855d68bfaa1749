"""Ways to choose a parameter's initial value. Random ones follow `staticad.seed`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from staticad.frontend.settings import generator
from staticad.ir import Array

__all__ = ["Assign", "Constant", "Initializer", "Normal", "Uniform", "XavierNormal", "XavierUniform"]


class Initializer:
    """The base of all initializers."""

    def _sample(self, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError


@dataclass
class Constant(Initializer):
    """Every element is `value`."""

    value: float = 0.0

    def _sample(self, shape: tuple[int, ...]) -> Array:
        return np.full(shape, self.value)


@dataclass
class Assign(Initializer):
    """A copy of the array `value`."""

    value: Any

    def _sample(self, shape: tuple[int, ...]) -> Array:
        if np.shape(self.value) != shape:
            raise ValueError(f"cannot initialize shape {list(shape)} from shape {list(np.shape(self.value))}")
        return np.array(self.value)


@dataclass
class Normal(Initializer):
    """Normally distributed."""

    mean: float = 0.0
    std: float = 1.0

    def _sample(self, shape: tuple[int, ...]) -> Array:
        return generator().normal(self.mean, self.std, shape)


@dataclass
class Uniform(Initializer):
    """Uniformly distributed between `low` and `high`."""

    low: float = -1.0
    high: float = 1.0

    def _sample(self, shape: tuple[int, ...]) -> Array:
        return generator().uniform(self.low, self.high, shape)


@dataclass
class _Xavier(Initializer):
    fan_in: float | None = None
    fan_out: float | None = None
    gain: float = 1.0

    def _deviation(self, shape: tuple[int, ...]) -> float:
        first, second, *field = shape if len(shape) > 1 else (math.prod(shape),) * 2
        fans = (self.fan_in or first * math.prod(field)) + (self.fan_out or second * math.prod(field))
        return self.gain * math.sqrt(2 / max(fans, 1))


class XavierNormal(_Xavier):
    """Normal, with variance `2 / (fan_in + fan_out)`."""

    def _sample(self, shape: tuple[int, ...]) -> Array:
        return generator().normal(0, self._deviation(shape), shape)


class XavierUniform(_Xavier):
    """Uniform, up to `sqrt(6 / (fan_in + fan_out))` either side of zero."""

    def _sample(self, shape: tuple[int, ...]) -> Array:
        return generator().uniform(-1, 1, shape) * math.sqrt(3) * self._deviation(shape)
