"""Optimizers whose update is part of the Program."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from staticad.autograd._products import gradients
from staticad.frontend.inputs import Parameter, Stored
from staticad.frontend.program import Operator, Program, program_for, program_guard
from staticad.frontend.settings import unique_name
from staticad.frontend.variable import Variable, apply, at_user_line
from staticad.ops import training


def program_of_loss(what: str, loss: Any) -> Program:
    with at_user_line(what):
        if not isinstance(loss, Variable):
            raise TypeError(f"the loss must be a Variable, got {type(loss).__name__}")
        if any(n != 1 for n in loss.shape):
            raise ValueError(f"the loss must be one number, got shape {loss.shape}; take its mean or its sum")
        program = program_for([loss])
        assert program is not None
        program._adopt(loss)
    return program


def parameter_gradients(
    what: str, loss: Variable, program: Program, parameters: Iterable[Any] | None, no_grad_set: Any = None
) -> list[tuple[Parameter, Variable]]:
    """The trainable ones among `parameters`, or the program's, that `loss` depends on, each with its gradient."""
    named = program.all_parameters() if parameters is None else parameters
    chosen = {id(p): p for p in (program.global_block().var(p) if isinstance(p, str) else p for p in named)}.values()
    with at_user_line(what):
        for item in chosen:
            if not isinstance(item, Parameter):
                raise TypeError(f"expected parameters, got {item!r}")
    trainable = [p for p in chosen if p.trainable]
    grads = gradients(loss, trainable, no_grad_set=no_grad_set) if trainable else []
    pairs = [(p, g) for p, g in zip(trainable, grads, strict=True) if g is not None]
    with at_user_line(what):
        if not pairs:
            raise ValueError("the loss depends on no trainable parameter")
    return pairs


def _checked(name: str, value: Any, below: float = np.inf) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {type(value).__name__}")
    if not 0 <= float(value) < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, got {value}")
    return float(value)


class Optimizer:
    """The base of SGD and Adam."""

    def __init__(
        self, learning_rate: float = 0.001, parameters: Iterable[Any] | None = None, *, name: str | None = None
    ) -> None:
        self._name = unique_name(name or type(self).__name__.lower())
        self._parameters = None if parameters is None else list(parameters)
        self._rate = Stored(np.array(_checked("learning_rate", learning_rate)), f"{self._name}.learning_rate")

    def get_lr(self) -> float:
        """The learning rate."""
        return float(self._rate.numpy())

    def set_lr(self, value: float) -> None:
        """Change the learning rate for the following runs. Nothing is compiled again."""
        self._rate.set_value(_checked("the learning rate", value))

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Iterable[Any] | None = None,
        no_grad_set: Any = None,
    ) -> tuple[list[Operator], list[tuple[Parameter, Variable]]]:
        """Make every run of the program take a step down `loss`.

        Returns the ops of the update, and the (parameter, gradient) pairs.
        """
        program = program_of_loss("minimize", loss)
        with program_guard(program, startup_program):
            chosen = self._parameters if parameters is None else parameters
            pairs = parameter_gradients("minimize", loss, program, chosen, no_grad_set)
            known = len(program._variables)
            for target, value in self._step(pairs, program._after_updates):
                program._update(target, value)
        added = {handle.name for handle in list(program._variables.values())[known:]}
        return [op for op in program.global_block().ops if added.intersection(op.output_arg_names)], pairs

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[Stored], Any]
    ) -> list[tuple[Stored, Variable]]:
        """Each stored value that a step changes, with its new value. `now` includes the program's earlier steps."""
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent: each step subtracts the gradient times the learning rate."""

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[Stored], Any]
    ) -> list[tuple[Stored, Variable]]:
        return [(p, apply(training.sgd, now(p), g, self._rate)) for p, g in pairs]


class Adam(Optimizer):
    """Adam: each step is `learning_rate * m / (sqrt(v) + epsilon)`, with bias-corrected moments `m` and `v`."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Iterable[Any] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, name=name)
        self._constants = _checked("beta1", beta1, 1), _checked("beta2", beta2, 1), _checked("epsilon", epsilon)
        self._moments: dict[Any, list[Stored]] = {}

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[Stored], Any]
    ) -> list[tuple[Stored, Variable]]:
        # Parameters that are stepped together share a count, so its powers are computed once.
        new = [p for p, _ in pairs if p._node not in self._moments]
        count = Stored(np.zeros(()), unique_name(f"{self._name}.step"))
        for p in new:
            zeros = np.zeros_like(p.numpy())
            self._moments[p._node] = [count, *(Stored(zeros, f"{self._name}.{p.name}.moment{i}") for i in (1, 2))]
        steps: dict[Any, tuple[Stored, Variable]] = {}
        updates: list[tuple[Stored, Variable]] = []
        for p, g in pairs:
            count, *moments = self._moments[p._node]
            if count._node not in steps:
                steps[count._node] = count, now(count) + 1.0
            values = apply(
                training.adam, now(p), g, *map(now, moments), self._rate, steps[count._node][1], *self._constants
            )
            updates += zip([p, *moments], values, strict=True)
        return [*updates, *steps.values()]
