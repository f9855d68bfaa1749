"""Adam and its relatives, which keep two moments of the gradient.

Paddle's `multi_precision` and `use_lowprecision_moment` concern 16-bit floats and its `use_multi_tensor` speed, so
none changes a step.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

from staticad.frontend.calls import apply
from staticad.frontend.options import checked
from staticad.ops import training
from staticad.optimizer._descent import LearningRate, Optimizer
from staticad.optimizer._options import CHECKS, Check, flag, function, switched_off
from staticad.optimizer._rule import Slot, Step, blended, where


class _WithMoments(Optimizer):
    _COUNTS = True

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("moment1"), Slot("moment2")]


def _moments(step: Step, options: SimpleNamespace) -> tuple[Any, Any]:
    mean, square = step.kept[:2]
    return blended(mean, step.grad, options.beta1), blended(square, step.grad * step.grad, options.beta2)


def _unbiased(moment: Any, beta: float, step: Step) -> Any:
    """Makes up for its start at zero."""
    return moment * step.narrowed(1 / (1 - beta**step.count))


class Adam(_WithMoments):
    """Adam: each step is `learning_rate * m / (sqrt(v) + epsilon)`, with bias-corrected moments `m` and `v`.

    With `amsgrad`, `v` is made from the largest second moment so far.
    """

    _CHECKS: ClassVar[Mapping[str, Check]] = {**CHECKS, "amsgrad": flag, "lazy_mode": switched_off}

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "lazy_mode": lazy_mode, "amsgrad": amsgrad}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        slots = super()._slots(options)
        return [*slots, Slot("moment2_max")] if options.amsgrad else slots

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        mean, square, *peak = step.kept
        constants = options.beta1, options.beta2, options.epsilon
        return list(apply(training.adam, step.value, step.grad, mean, square, step.rate, step.count, *constants, *peak))


class AdamW(Adam):
    """Adam whose weight decay stays out of the moments: it scales parameters by `1 - learning_rate * weight_decay`.

    `lr_ratio(parameter)` gives a factor on the rate, and `apply_decay_param_fun(name)` says whether to decay it.
    """

    _CHECKS: ClassVar[Mapping[str, Check]] = {**Adam._CHECKS, "weight_decay": checked}

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Any], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Any = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        self._ratio = function("lr_ratio", lr_ratio)
        self._decays = function("apply_decay_param_fun", apply_decay_param_fun)
        shared = learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip, lazy_mode
        super().__init__(*shared, amsgrad=amsgrad, name=name)

    def _weight_decay(self, options: SimpleNamespace) -> None:
        return None

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        if self._ratio is not None:
            step = step._replace(rate=step.rate * checked("lr_ratio's result", self._ratio(step.parameter)))
        if self._decays is None or self._decays(step.parameter.name):
            step = step._replace(value=apply(training.shrink, step.value, step.rate, options.weight_decay))
        return super()._moved(step, options)


class Adamax(_WithMoments):
    """Adam with a fading maximum of the gradient's magnitude in place of `sqrt(v)`."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [Slot("moment"), Slot("inf_norm")]

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        mean = blended(step.kept[0], step.grad, options.beta1)
        largest = abs(step.grad).maximum(options.beta2 * step.kept[1] + options.epsilon)
        return step.along(_unbiased(mean, options.beta1, step) / largest), mean, largest


class NAdam(_WithMoments):
    """Adam with Nesterov's momentum, which rises from `beta1 / 2` to `beta1` at a pace set by `momentum_decay`."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "momentum_decay": momentum_decay}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return [*super()._slots(options), Slot("mu_product", 1.0, is_number=True)]

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        # Dozat, "Incorporating Nesterov momentum into Adam" (2016).
        mu, next_mu = (options.beta1 * (1 - 0.5 * 0.96 ** ((step.count + n) * options.momentum_decay)) for n in (0, 1))
        product = step.kept[2] * mu
        mean, square = _moments(step, options)
        ahead = step.narrowed(next_mu / (1 - product * next_mu)) * mean
        ahead = ahead + step.narrowed((1 - mu) / (1 - product)) * step.grad
        spread = _unbiased(square, options.beta2, step).sqrt() + options.epsilon
        return step.along(ahead / spread), mean, square, product


class RAdam(_WithMoments):
    """Rectified Adam: it follows the first moment alone until the second is reliable, and then phases that in."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: Any = None,
        grad_clip: Any = None,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **own)

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        # Liu et al. (2020). `rho` is the number of terms in a plain mean that is as steady as the second moment.
        faded, most = options.beta2**step.count, 2 / (1 - options.beta2) - 1
        rho = most - 2 * step.count * faded / (1 - faded)
        rectifier = ((1 - faded) * (rho - 4) * (rho - 2) * most / ((most - 4) * (most - 2) * rho)).sqrt()
        mean, square = _moments(step, options)
        scale = where(rho > 5, step.narrowed(rectifier) / (square.sqrt() + options.epsilon), 1.0)
        return step.along(_unbiased(mean, options.beta1, step) * scale), mean, square


class Lamb(_WithMoments):
    """AdamW's direction, scaled for each parameter to a length of `learning_rate` times that parameter's own.

    A parameter without decay, as when `exclude_from_weight_decay_fn(parameter)`, is scaled only with `always_adapt`.
    """

    _CHECKS: ClassVar[Mapping[str, Check]] = {**CHECKS, "exclude_from_weight_decay_fn": function, "always_adapt": flag}

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Iterable[Any] | None = None,
        grad_clip: Any = None,
        exclude_from_weight_decay_fn: Callable[[Any], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        own = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "always_adapt": always_adapt}
        decay = {"lamb_weight_decay": lamb_weight_decay, "exclude_from_weight_decay_fn": exclude_from_weight_decay_fn}
        super().__init__(learning_rate, parameters, None, grad_clip, name, **own, **decay)

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        is_excluded = options.exclude_from_weight_decay_fn
        decay = 0.0 if is_excluded is not None and is_excluded(step.parameter) else options.lamb_weight_decay
        mean, square = _moments(step, options)
        spread = _unbiased(square, options.beta2, step).sqrt() + options.epsilon
        direction = _unbiased(mean, options.beta1, step) / spread + decay * step.value
        if decay or options.always_adapt:
            size, length = (x.reshape([-1]).norm() for x in (step.value, direction))
            direction = direction * where((size > 0) & (length > 0), size / length, 1.0)
        return step.along(direction), mean, square
