"""Optimizers that scale each element's step by its recent gradients."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from staticad.frontend.calls import apply
from staticad.frontend.settings import unique_name
from staticad.frontend.states import Parameter, State
from staticad.frontend.variable import Variable
from staticad.ops import training
from staticad.optimizer._descent import Optimizer
from staticad.optimizer._numbers import checked
from staticad.optimizer.lr import LRScheduler

_ADAM_OPTIONS = {**Optimizer._OPTIONS, "lazy_mode": False, "multi_precision": False, "amsgrad": False}


class Adam(Optimizer):
    """Adam: each step is `learning_rate * m / (sqrt(v) + epsilon)`, with bias-corrected moments `m` and `v`."""

    _OPTIONS: ClassVar[Mapping[str, Any]] = {**_ADAM_OPTIONS, "use_multi_tensor": False}

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | None = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, name=name, **options)
        self._constants = checked("beta1", beta1, 1), checked("beta2", beta2, 1), checked("epsilon", epsilon)
        self._moments: dict[Any, list[State]] = {}

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[State], Any]
    ) -> list[tuple[State, Variable]]:
        # Parameters that are stepped together share a count, so its powers are computed once.
        new = [p for p, _ in pairs if p._node not in self._moments]
        count = State(np.zeros(()), unique_name(f"{self._name}.step"))
        for p in new:
            self._moments[p._node] = [count, *self._zeros(p, ("moment1", "moment2"))]
        steps: dict[Any, tuple[State, Variable]] = {}
        updates: list[tuple[State, Variable]] = []
        for p, g in pairs:
            count, *moments = self._moments[p._node]
            if count._node not in steps:
                steps[count._node] = count, now(count) + 1.0
            rate = self._rate_for(p)
            operands = *self._decayed(now(p), g, rate), *map(now, moments), rate, steps[count._node][1]
            values = apply(training.adam, *operands, *self._constants)
            updates += zip([p, *moments], values, strict=True)
        return [*updates, *steps.values()]


class AdamW(Adam):
    """Adam whose weight decay stays out of the moments: it scales parameters by `1 - learning_rate * weight_decay`."""

    _OPTIONS: ClassVar[Mapping[str, Any]] = {
        **_ADAM_OPTIONS,
        "use_lowprecision_moment": False,
        "lr_ratio": None,
        "apply_decay_param_fun": None,
    }

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        weight_decay: float = 0.01,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            checked("weight_decay", weight_decay),
            name=name,
            **options,
        )

    def _decayed(self, value: Any, grad: Variable, rate: Any) -> tuple[Any, Variable]:
        return apply(training.shrink, value, rate, self._decay), grad


class RMSProp(Optimizer):
    """Each step is `learning_rate * grad / sqrt(v + epsilon)`, plus `momentum` times the step before.

    `v` is a mean of the squared gradient that forgets by `rho`. With `centered`, it is the variance instead.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | None = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, name=name, **options)
        self._constants = checked("rho", rho, 1), checked("epsilon", epsilon), checked("momentum", momentum)
        self._kinds = ("momentum", "mean_square", "mean_grad") if centered else ("momentum", "mean_square")
        self._states: dict[Any, list[State]] = {}

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[State], Any]
    ) -> list[tuple[State, Variable]]:
        updates: list[tuple[State, Variable]] = []
        for p, g in pairs:
            if p._node not in self._states:
                self._states[p._node] = self._zeros(p, self._kinds)
            state, rate = self._states[p._node], self._rate_for(p)
            values = apply(training.rmsprop, *self._decayed(now(p), g, rate), rate, *self._constants, *map(now, state))
            updates += zip([p, *state], values, strict=True)
        return updates
