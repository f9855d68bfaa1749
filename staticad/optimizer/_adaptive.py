"""Optimizers that scale each element's step by its recent gradients."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

from staticad.frontend.calls import apply
from staticad.ops import training
from staticad.optimizer._descent import LearningRate, Optimizer
from staticad.optimizer._options import CHECKS, Check, flag
from staticad.optimizer._rule import Slot, Step, blended


class Adagrad(Optimizer):
    """Each step is `learning_rate * grad / (sqrt(s) + epsilon)`, where `s` sums all squared gradients so far."""

    def __init__(
        self,
        learning_rate: LearningRate,
        epsilon: float = 1e-6,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        own = {"epsilon": epsilon, "initial_accumulator_value": initial_accumulator_value}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("moment", options.initial_accumulator_value)]

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        squares = step.kept[0] + step.grad * step.grad
        return step.along(step.grad / (squares.sqrt() + options.epsilon)), squares


class Adadelta(Optimizer):
    """Each step is `learning_rate * grad * sqrt((u + epsilon) / (v + epsilon))`.

    `v` and `u` are means that forget by `rho`: of the squared gradient, and of the squared step at a rate of 1.
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, epsilon=epsilon, rho=rho)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("mean_square"), Slot("mean_square_step")]

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        square, square_step = step.kept
        square = blended(square, step.grad * step.grad, options.rho)
        direction = step.grad * ((square_step + options.epsilon) / (square + options.epsilon)).sqrt()
        return step.along(direction), square, blended(square_step, direction * direction, options.rho)


class RMSProp(Optimizer):
    """Each step is `learning_rate * grad / sqrt(v + epsilon)`, plus `momentum` times the step before.

    `v` is a mean of the squared gradient that forgets by `rho`. With `centered`, it is the variance instead.
    """

    _CHECKS: ClassVar[Mapping[str, Check]] = {**CHECKS, "centered": flag}

    def __init__(
        self,
        learning_rate: LearningRate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        own = {"rho": rho, "epsilon": epsilon, "momentum": momentum, "centered": centered}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        slots = [Slot("momentum"), Slot("mean_square")]
        return [*slots, Slot("mean_grad")] if options.centered else slots

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        constants = options.rho, options.epsilon, options.momentum
        return list(apply(training.rmsprop, step.value, step.grad, step.rate, *constants, *step.kept))
