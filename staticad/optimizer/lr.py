"""Learning rates that change as training goes on. Give one to an optimizer, and call its `step` between runs."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from staticad.frontend.program import default_startup_program
from staticad.frontend.settings import unique_name
from staticad.frontend.states import State, is_tracing
from staticad.optimizer._numbers import checked

__all__ = ["InverseTimeDecay", "LRScheduler", "StepDecay"]


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr` from `base_lr` and `last_epoch`.

    `last_epoch` is the epoch before the first, and `verbose` prints each new rate.
    """

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr, self.last_epoch, self.verbose = checked("learning_rate", learning_rate), last_epoch, verbose
        self._rate = State(np.array(self.base_lr), unique_name("learning_rate"))
        # A startup program cannot reset the epoch, so it must leave the rate alone too.
        default_startup_program().resets.discard(self._rate._cell)
        self.step()

    @property
    def last_lr(self) -> float:
        """The rate that the next run uses."""
        return float(self._rate.numpy())

    @last_lr.setter
    def last_lr(self, value: float) -> None:
        self._rate.set_value(checked("the learning rate", value))

    def __call__(self) -> float:
        return self.last_lr

    def get_lr(self) -> float:
        """The rate for the epoch `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr()")

    def step(self, epoch: int | None = None) -> None:
        """Go on to the next epoch, or to `epoch`. Nothing is compiled again."""
        if is_tracing():
            raise RuntimeError("a scheduler counts in Python, so it would step only once here; step it between calls")
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = self.get_lr()
        if self.verbose:
            print(f"{type(self).__name__}: the learning rate is {self.last_lr} in epoch {self.last_epoch}")

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the rate."""
        return {"last_epoch": self.last_epoch, "last_lr": self.last_lr}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go back to a `state_dict`."""
        self.last_lr, self.last_epoch = state_dict["last_lr"], state_dict["last_epoch"]


class StepDecay(LRScheduler):
    """The rate is multiplied by `gamma` once in every `step_size` epochs."""

    def __init__(
        self, learning_rate: float, step_size: int, gamma: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if operator.index(step_size) < 1:
            raise ValueError(f"step_size must be at least 1, got {step_size}")
        self.step_size, self.gamma = step_size, checked("gamma", gamma, 1)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        """`learning_rate * gamma ** (epoch // step_size)`."""
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class InverseTimeDecay(LRScheduler):
    """The reciprocal of the rate grows in step with the epoch."""

    def __init__(self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False) -> None:
        self.gamma = checked("gamma", gamma)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        """`learning_rate / (1 + gamma * epoch)`."""
        return self.base_lr / (1 + self.gamma * self.last_epoch)
