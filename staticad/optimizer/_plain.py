"""Optimizers that follow the gradient, a mean of recent ones, or its signs.

Paddle's `multi_precision` concerns 16-bit floats and its `use_multi_tensor` speed, so neither changes a step.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NoReturn

from staticad.frontend.calls import apply
from staticad.frontend.options import checked, counted
from staticad.ops import updating
from staticad.optimizer._descent import LearningRate, Optimizer
from staticad.optimizer._options import CHECKS, Check, flag
from staticad.optimizer._rule import Slot, Step, where
from staticad.optimizer.lr import LRScheduler


class SGD(Optimizer):
    """Gradient descent: each step subtracts the gradient times the learning rate."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        return [step.along(step.grad)]


class Momentum(Optimizer):
    """Each step follows the velocity `v = momentum * v + grad`, or with `use_nesterov`, `grad + momentum * v`.

    `rescale_grad` multiplies the gradient after it is clipped, and before weight decay.
    """

    _CHECKS: ClassVar[Mapping[str, Check]] = {**CHECKS, "use_nesterov": flag}

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        momentum: float = 0.9,
        parameters: Iterable[Any] | None = None,
        use_nesterov: bool = False,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        own = {"momentum": momentum, "use_nesterov": use_nesterov, "rescale_grad": rescale_grad}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("velocity")]

    def _regularized(self, step: Step, options: SimpleNamespace) -> Step:
        if options.rescale_grad != 1:
            step = step._replace(grad=options.rescale_grad * step.grad)
        return super()._regularized(step, options)

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        velocity = options.momentum * step.kept[0] + step.grad
        direction = step.grad + options.momentum * velocity if options.use_nesterov else velocity
        return step.along(direction), velocity


class ASGD(Optimizer):
    """Stochastic average gradient: each step follows the mean of the last `batch_num` gradients, which it stores."""

    _CHECKS: ClassVar[Mapping[str, Check]] = {**CHECKS, "batch_num": counted}
    _COUNTS = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        batch_num: int = 1,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, batch_num=batch_num)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("total"), Slot("history", copies=options.batch_num)]

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        total, history = step.kept
        oldest = (step.count.astype("int64") - 1) % options.batch_num
        total = total - history[oldest] + step.grad
        mean = total / step.narrowed(step.count.clip(max=options.batch_num))
        return step.along(mean), total, apply(updating.setitem, history, oldest, step.grad)


def _interval(name: str, value: Any) -> tuple[float, float]:
    low, high = (checked(name, end) for end in value)
    if not 0 < low <= high:
        raise ValueError(f"{name} must be a pair with 0 < low <= high, got {value}")
    return low, high


def _etas(name: str, value: Any) -> tuple[float, float]:
    shrinking, growing = _interval(name, value)
    if not shrinking < 1 < growing:
        raise ValueError(f"{name} must be a factor below 1 and one above 1, got {value}")
    return shrinking, growing


class Rprop(Optimizer):
    """Each element moves against the sign of its gradient, by a length that starts at `learning_rate`.

    The length is multiplied by `etas[1]` while that sign stays, and by `etas[0]` when it flips. It is for full batches.
    """

    _CHECKS: ClassVar[Mapping[str, Check]] = {**CHECKS, "learning_rate_range": _interval, "etas": _etas}
    _COUNTS = True
    _FIXED = "Rprop adapts its own steps, and learning_rate is only their first length"

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Iterable[Any] | None = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Any = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, parameters, None, grad_clip, name, learning_rate_range=learning_rate_range, etas=etas
        )
        low, high = learning_rate_range
        if isinstance(learning_rate, int | float) and not low <= learning_rate <= high:
            raise ValueError(f"learning_rate must lie in learning_rate_range, {low} to {high}, got {learning_rate}")

    def _follow(self, schedule: LRScheduler) -> NoReturn:
        raise TypeError(f"{self._FIXED}; give it a number")

    def set_lr(self, value: float) -> NoReturn:
        """An error, since it would change nothing."""
        raise RuntimeError(f"{self._FIXED}; make a new optimizer to start them again")

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("signs"), Slot("lengths")]

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        previous, length = step.kept
        shrinking, growing = options.etas
        sign = step.grad.sign()
        has_flipped, has_stayed = sign * previous < 0, sign * previous > 0
        length = where(step.count == 1, step.narrowed(step.rate), length)
        length = where(has_flipped, shrinking * length, where(has_stayed, growing * length, length))
        length, sign = length.clip(*options.learning_rate_range), where(has_flipped, 0.0, sign)
        return step.value - sign * length, sign, length


class LBFGS:
    """An error that points to `minimize_scipy`: Paddle's class needs its dynamic mode."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "L-BFGS evaluates the loss several times for a step, so it is no part of a run; call"
            " optimizer.minimize_scipy(loss, executor, feed), or for a function, staticad.scipy.optimize.minimize"
        )
