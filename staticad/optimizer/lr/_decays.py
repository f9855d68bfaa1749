"""Schedules that fall, with or without a rise at first."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from staticad.frontend.options import checked, counted
from staticad.optimizer.lr._scheduler import Formula, LRScheduler


def _rising(name: str, epochs: Sequence[int]) -> list[int]:
    if any(a >= b for a, b in itertools.pairwise(epochs)):
        raise ValueError(f"{name} must increase, got {list(epochs)}")
    return list(epochs)


def _stairs(epoch: Any, boundaries: Sequence[int], values: Sequence[float]) -> Any:
    rate: Any = values[-1]
    for boundary, value in reversed(list(zip(boundaries, values, strict=False))):
        rate = np.where(epoch < boundary, value, rate)
    return rate


def _function(lr_lambda: Callable[[int], float]) -> Callable[[int], float]:
    if not callable(lr_lambda):
        raise TypeError(f"lr_lambda must be a function of the epoch, got {type(lr_lambda).__name__}")
    return lr_lambda


class StepDecay(Formula):
    """The rate is multiplied by `gamma` once in every `step_size` epochs."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.step_size, self.gamma = counted("step_size", step_size), checked("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def _rate_at(self, epoch: Any) -> Any:
        return self.base_lr * self.gamma ** (epoch // self.step_size)


class MultiStepDecay(Formula):
    """The rate is multiplied by `gamma` at each of the epochs in `milestones`."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones, self.gamma = _rising("milestones", milestones), checked("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def _rate_at(self, epoch: Any) -> Any:
        rates = [self.base_lr * self.gamma**passed for passed in range(len(self.milestones) + 1)]
        return _stairs(epoch, self.milestones, rates)


class PiecewiseDecay(Formula):
    """The rate is `values[i]` before the epoch `boundaries[i]`, and the last of the values after them all."""

    def __init__(
        self, boundaries: Sequence[int], values: Sequence[float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if len(values) <= len(boundaries):
            raise ValueError(f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, got {len(values)}")
        self.boundaries, self.values = _rising("boundaries", boundaries), [checked("a value", x) for x in values]
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def _rate_at(self, epoch: Any) -> Any:
        return _stairs(epoch, self.boundaries, self.values)


class ExponentialDecay(Formula):
    """`learning_rate * gamma ** epoch`."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = checked("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def _rate_at(self, epoch: Any) -> Any:
        return self.base_lr * self.gamma**epoch


class _Fading(Formula):
    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = checked("gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)


class NaturalExpDecay(_Fading):
    """`learning_rate * exp(-gamma * epoch)`."""

    def _rate_at(self, epoch: Any) -> Any:
        return self.base_lr * np.exp(-self.gamma * epoch)


class InverseTimeDecay(_Fading):
    """`learning_rate / (1 + gamma * epoch)`."""

    def _rate_at(self, epoch: Any) -> Any:
        return self.base_lr / (1 + self.gamma * epoch)


class PolynomialDecay(Formula):
    """Falls to `end_lr` as a `power` of the epochs that are left of `decay_steps`.

    With `cycle`, the end then moves on by another `decay_steps` each time it is passed.
    """

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps, self.end_lr = counted("decay_steps", decay_steps), checked("end_lr", end_lr)
        self.power, self.cycle = checked("power", power), cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def _rate_at(self, epoch: Any) -> Any:
        end = self.decay_steps * np.maximum(-(-epoch // self.decay_steps), 1) if self.cycle else self.decay_steps
        return (self.base_lr - self.end_lr) * (np.maximum(end - epoch, 0) / end) ** self.power + self.end_lr


class LinearLR(Formula):
    """A factor on `learning_rate` goes in a line from `start_factor` to `end_factor` over `total_steps` epochs."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = counted("total_steps", total_steps)
        self.start_factor, self.end_factor = checked("start_factor", start_factor), checked("end_factor", end_factor)
        super().__init__(learning_rate, last_epoch, verbose)

    def _rate_at(self, epoch: Any) -> Any:
        done = np.minimum(epoch, self.total_steps) / self.total_steps
        return self.base_lr * (self.start_factor * (1 - done) + self.end_factor * done)


class NoamDecay(Formula):
    """Rises in a line for `warmup_steps` epochs, and is `learning_rate / sqrt(d_model * epoch)` from then on."""

    def __init__(
        self, d_model: int, warmup_steps: int, learning_rate: float = 1.0, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.d_model, self.warmup_steps = counted("d_model", d_model), counted("warmup_steps", warmup_steps)
        super().__init__(learning_rate, last_epoch, verbose)

    def _rate_at(self, epoch: Any) -> Any:
        return self.base_lr * self.d_model**-0.5 * epoch / np.maximum(epoch, self.warmup_steps) ** 1.5


class LinearWarmup(Formula):
    """Goes in a line from `start_lr` to `end_lr` over `warmup_steps` epochs. Then `learning_rate` takes over.

    That is a number, or a schedule, which then starts at its epoch 0.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not isinstance(learning_rate, LRScheduler):
            learning_rate = checked("learning_rate", learning_rate)
        elif learning_rate._takes_feedback():
            raise TypeError(f"{type(learning_rate).__name__} needs a metric at each step, which a warm-up cannot give")
        self.learning_rate, self.warmup_steps = learning_rate, counted("warmup_steps", warmup_steps)
        self.start_lr, self.end_lr = checked("start_lr", start_lr), checked("end_lr", end_lr)
        super().__init__(start_lr, last_epoch, verbose)

    def _rising_at(self, epoch: Any) -> Any:
        return (self.end_lr - self.start_lr) * epoch / self.warmup_steps + self.start_lr

    def get_lr(self) -> float:
        """The rate for the epoch `last_epoch`, to which it also steps the schedule that follows."""
        if self.last_epoch < self.warmup_steps:
            return float(self._rising_at(self.last_epoch))
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        if self.learning_rate.last_epoch != self.last_epoch - self.warmup_steps:
            self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def _rate_at(self, epoch: Any) -> Any:
        later: Any = self.learning_rate
        if isinstance(later, LRScheduler):
            later = later._traced_rate(np.maximum(epoch - self.warmup_steps, 0))
        return np.where(epoch < self.warmup_steps, self._rising_at(epoch), later)

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the rate, and the state of the schedule that follows."""
        if isinstance(self.learning_rate, LRScheduler):
            return super().state_dict() | {"LinearWarmup_LR": self.learning_rate.state_dict()}
        return super().state_dict()

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go back to a `state_dict`."""
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict["LinearWarmup_LR"])
        super().set_state_dict(state_dict)


class LambdaDecay(LRScheduler):
    """`learning_rate * lr_lambda(epoch)`."""

    def __init__(
        self, learning_rate: float, lr_lambda: Callable[[int], float], last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.lr_lambda = _function(lr_lambda)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        """The rate for the epoch `last_epoch`."""
        return self.base_lr * float(self.lr_lambda(self.last_epoch))


class MultiplicativeDecay(LambdaDecay):
    """At each epoch from 1 on, the rate is multiplied by `lr_lambda(epoch)`."""

    _reached = 0, 1.0  # An epoch and the product up to it, so that a step takes one more factor.

    def get_lr(self) -> float:
        """The rate for the epoch `last_epoch`."""
        start, product = self._reached if self._reached[0] <= self.last_epoch else (0, 1.0)
        for epoch in range(start + 1, self.last_epoch + 1):
            product *= float(self.lr_lambda(epoch))
        self._reached = self.last_epoch, product
        return self.base_lr * product
