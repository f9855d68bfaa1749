"""Optimizers whose update is part of the Program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from staticad.autograd._products import gradients
from staticad.distributed._training import in_step
from staticad.frontend.calls import apply
from staticad.frontend.lines import at_user_line
from staticad.frontend.listing import Operator
from staticad.frontend.options import require_defaults
from staticad.frontend.program import Program, recording_in, trace_for
from staticad.frontend.settings import unique_name
from staticad.frontend.states import Parameter, State
from staticad.frontend.trace import Trace
from staticad.frontend.variable import Variable
from staticad.ops import training
from staticad.optimizer._numbers import checked
from staticad.optimizer.lr import LRScheduler


def trace_of_loss(what: str, loss: Any) -> Trace:
    with at_user_line(what):
        if not isinstance(loss, Variable):
            raise TypeError(f"the loss must be a Variable, got {type(loss).__name__}")
        if any(n != 1 for n in loss._node.shape):
            raise ValueError(f"the loss must be one number, got shape {loss.shape}; take its mean or its sum")
        trace = trace_for([loss])
        assert trace is not None
        trace.own(loss)
    return trace


def parameter_gradients(
    what: str, loss: Variable, trace: Trace, parameters: Iterable[Any] | None, no_grad_set: Any = None
) -> list[tuple[Parameter, Variable]]:
    """The trainable ones among `parameters`, or the program's, that `loss` depends on, each with its gradient."""
    named = trace.all_parameters() if parameters is None else parameters
    given = [trace.named(p) if isinstance(p, str) else p for p in named]
    with at_user_line(what):
        for item in given:
            if not isinstance(item, Parameter):
                raise TypeError(f"expected parameters, got {item!r}")
    chosen = {p._node: p for p in given}.values()
    trainable = [p for p in chosen if trace.setting(getattr, p, "trainable")]
    grads = gradients(loss, trainable, no_grad_set=no_grad_set) if trainable else []
    pairs = [(p, g) for p, g in zip(trainable, grads, strict=True) if g is not None]
    with at_user_line(what):
        if not pairs:
            raise ValueError("the loss depends on no trainable parameter")
    return pairs


def _in_parts(x: Any) -> Any:
    return x.as_real() if x.dtype.kind == "c" else x


class Optimizer:
    """The base of all optimizers.

    `learning_rate` is a number or a schedule from `optimizer.lr`. `weight_decay` times a parameter is added to
    its gradient. Paddle's further `options`, such as `grad_clip`, are accepted only at their defaults.
    """

    _OPTIONS: ClassVar[Mapping[str, Any]] = {"grad_clip": None}

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Iterable[Any] | None = None,
        weight_decay: float | None = None,
        *,
        name: str | None = None,
        **options: Any,
    ) -> None:
        require_defaults(type(self).__name__, options, self._OPTIONS)
        self._name = unique_name(name or type(self).__name__.lower())
        self._parameters = None if parameters is None else list(parameters)
        self._decay = 0.0 if weight_decay is None else checked("weight_decay", weight_decay)
        self._scheduled = isinstance(learning_rate, LRScheduler)
        if isinstance(learning_rate, LRScheduler):
            self._rate = learning_rate._rate
            self._rate._cell.schedule = learning_rate
        else:
            self._rate = State(np.array(checked("learning_rate", learning_rate)), f"{self._name}.learning_rate")

    def get_lr(self) -> float:
        """The learning rate."""
        return float(self._rate.numpy())

    def set_lr(self, value: float) -> None:
        """Change the learning rate for the following runs. Nothing is compiled again."""
        if self._scheduled:
            raise RuntimeError("this optimizer's learning rate follows a scheduler; call that one's step()")
        self._rate.set_value(checked("the learning rate", value))

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Iterable[Any] | None = None,
        no_grad_set: Any = None,
        *,
        data_parallel: bool = False,
    ) -> tuple[list[Operator], list[tuple[Parameter, Variable]]]:
        """Make every run of the program take a step down `loss`.

        Returns the ops of the update, and the (parameter, gradient) pairs. With `data_parallel`, the ranks of an
        MPI job all start from the first's parameters, and all follow the mean of their gradients.
        """
        trace = trace_of_loss("minimize", loss)
        with recording_in(trace, startup_program):
            chosen = self._parameters if parameters is None else parameters
            pairs = parameter_gradients("minimize", loss, trace, chosen, no_grad_set)
            if data_parallel:
                pairs = list(zip([p for p, _ in pairs], in_step(trace, [g for _, g in pairs]), strict=True))
            known = len(trace.frames[0].handles)
            # The two parts of a complex parameter are stepped as two real ones.
            steps = self._step([(p, _in_parts(g)) for p, g in pairs], lambda state: _in_parts(state._latest(trace)))
            for state, value in steps:
                trace.update(state._cell, (value.as_complex() if state.dtype.kind == "c" else value)._node)
        if not isinstance(trace, Program) or len(trace.frames) > 1:
            return [], pairs
        added = {handle.name for handle in list(trace.frames[0].handles.values())[known:]}
        return [op for op in trace.global_block().ops if added.intersection(op.output_arg_names)], pairs

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[State], Any]
    ) -> list[tuple[State, Variable]]:
        """Each stored value that a step changes, with its new value. `now` includes the program's earlier steps."""
        raise NotImplementedError

    def _rate_for(self, parameter: Parameter) -> Any:
        trace = trace_for([parameter])
        assert trace is not None
        given = trace.setting(dict.get, trace.setting(getattr, parameter, "optimize_attr"), "learning_rate", 1.0)
        factor = checked(f"the learning rate of {parameter.name!r}", given)
        return self._rate if factor == 1 else self._rate * factor

    def _decayed(self, value: Any, grad: Variable, rate: Any) -> tuple[Any, Variable]:
        """The value from which a step starts and the gradient that it follows, once weight decay is applied."""
        return value, (grad + self._decay * value if self._decay else grad)

    def _zeros(self, parameter: Parameter, kinds: Iterable[str]) -> list[State]:
        return [
            State(np.zeros(parameter.shape, parameter.dtype), f"{self._name}.{parameter.name}.{kind}") for kind in kinds
        ]


class SGD(Optimizer):
    """Gradient descent: each step subtracts the gradient times the learning rate."""

    _OPTIONS: ClassVar[Mapping[str, Any]] = {**Optimizer._OPTIONS, "multi_precision": False}

    def _step(
        self, pairs: Sequence[tuple[Parameter, Variable]], now: Callable[[State], Any]
    ) -> list[tuple[State, Variable]]:
        rated = ((p, g, self._rate_for(p)) for p, g in pairs)
        return [(p, apply(training.sgd, *self._decayed(now(p), g, rate), rate)) for p, g, rate in rated]
