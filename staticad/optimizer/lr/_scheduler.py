"""The base of all schedules, and the ways in which a compiled step finds its rate."""

from __future__ import annotations

import copy
import inspect
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from staticad.control.python_calls import py_func
from staticad.frontend.options import checked
from staticad.frontend.program import default_startup_program, recording_in, setting
from staticad.frontend.settings import fresh_names, unique_name
from staticad.frontend.states import State, is_tracing
from staticad.frontend.trace import Trace


class LRScheduler:
    """The base of all schedules. A subclass defines `get_lr` from `base_lr` and `last_epoch`.

    `last_epoch` is the epoch before the first, and `verbose` prints each new rate.
    """

    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False) -> None:
        self.base_lr, self.verbose = checked("learning_rate", learning_rate), verbose
        self.last_epoch: Any = last_epoch
        self._rate = State(np.array(self.base_lr), unique_name("learning_rate"))
        # A startup program cannot reset the epoch, so it must leave the rate alone too.
        default_startup_program().resets.discard(self._rate._cell)
        if not self._takes_feedback():
            with recording_in(Trace()):  # It may be made in a traced function.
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

    def step(self, epoch: float | None = None) -> None:
        """Go on to the next epoch, or to `epoch`. Nothing is compiled again."""
        self._advance(epoch)
        self._set_rate(self.get_lr())

    def _advance(self, epoch: float | None) -> None:
        if is_tracing():
            raise RuntimeError(
                "a scheduler counts in Python, so it would step only once here; step it between calls. An optimizer's"
                " update() counts by itself"
            )
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch

    def _set_rate(self, rate: float) -> None:
        self.last_lr = rate
        if self.verbose:
            print(f"{type(self).__name__}: the learning rate is {self.last_lr} in epoch {self.last_epoch}")

    def state_keys(self) -> None:
        """Set `keys` to the attributes that a state dict holds. A subclass with more state adds to them."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        """The epoch, the rate, and whatever else `state_keys` names."""
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go back to a `state_dict`."""
        self.state_keys()
        values = {key: state_dict[key] for key in self.keys}
        checked("the learning rate", values.get("last_lr", 0))
        for key, value in values.items():
            setattr(self, key, value)

    def _takes_feedback(self) -> bool:
        """Whether `step` needs an argument, such as a loss, so that the count alone does not give the rate."""
        try:
            inspect.signature(self.step).bind()
        except TypeError:
            return True
        return False

    def _traced_rate(self, epoch: Any) -> Any:
        """The rate at a traced `epoch`. Python code cannot be traced in general, so it is called at each step."""
        self.state_keys()
        for name in vars(self).keys() - {*self.keys, "keys"}:
            if not name.startswith("_"):
                setting(self, name)
        return self._rate_at(epoch) if self._is_traceable() else py_func(_Replay(self), epoch, np.zeros(()))

    def _is_traceable(self) -> bool:
        return False

    def _rate_at(self, epoch: Any) -> Any:
        raise NotImplementedError


class Formula(LRScheduler):
    """A schedule whose `_rate_at` is written with NumPy's functions, and so serves a traced epoch too."""

    def get_lr(self) -> float:
        """The rate for the epoch `last_epoch`."""
        return float(self._rate_at(self.last_epoch))

    def _is_traceable(self) -> bool:
        """Not if a user's subclass has changed the rate."""
        return all(method.__module__.startswith("staticad.") for method in (self.get_lr, self.step))


class _Replay:
    """The rate at any epoch, from a copy of a schedule. That is stepped in order, as a rate may build on the last."""

    def __init__(self, schedule: LRScheduler) -> None:
        self._origin, self._ahead = _silent_copy(schedule), _silent_copy(schedule)
        self._rates = [float(schedule._rate._cell.array)]
        self._lock = threading.Lock()

    def __call__(self, epoch: Any) -> Any:
        steps = float(epoch) - self._origin.last_epoch
        with self._lock, recording_in(Trace()):
            if steps < 0 or not steps.is_integer():
                other = _silent_copy(self._origin)
                other.step(int(epoch) if float(epoch).is_integer() else float(epoch))
                return np.array(other.last_lr)
            while len(self._rates) <= steps:
                self._ahead.step()
                self._rates.append(self._ahead.last_lr)
            return np.array(self._rates[int(steps)])


def _silent_copy(schedule: LRScheduler) -> LRScheduler:
    with fresh_names(""):
        other = copy.deepcopy(schedule)
    other.verbose = False
    return other
