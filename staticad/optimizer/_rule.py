"""One step, from gradients to new values: clipping, weight decay and an optimizer's own rule.

Nothing here knows where the values are kept, so it serves Programs and trees alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

from staticad.frontend.calls import apply
from staticad.frontend.lines import at_user_line
from staticad.frontend.options import checked
from staticad.frontend.program import setting
from staticad.frontend.states import option_of
from staticad.ir import FLOAT64
from staticad.ops import logic, training
from staticad.optimizer._options import CHECKS, Check, Group, Groups
from staticad.regularizer import L2Decay, WeightDecayRegularizer


class Slot(NamedTuple):
    """An array that a rule keeps for each parameter: one like it, or a stack of `copies`, or one float64."""

    name: str
    start: float = 0.0
    copies: int | None = None
    is_number: bool = False

    def shape_for(self, parameter: Any) -> list[Any]:
        if self.is_number:
            return []
        return list(parameter.shape) if self.copies is None else [self.copies, *parameter.shape]

    def dtype_for(self, parameter: Any) -> Any:
        return FLOAT64 if self.is_number else parameter.dtype

    def start_for(self, parameter: Any) -> complex:
        return complex(self.start, self.start) if self.dtype_for(parameter).kind == "c" else self.start


class Step(NamedTuple):
    """One parameter's step. `kept` has an array for each slot. `count` starts at 1; it and `rate` are float64."""

    parameter: Any
    value: Any
    grad: Any
    kept: Sequence[Any]
    count: Any
    rate: Any

    def narrowed(self, number: Any) -> Any:
        """A float64 number in the parameter's dtype, which it would otherwise widen."""
        return number.astype(self.value.dtype)

    def along(self, direction: Any) -> Any:
        """The value after a move against `direction`, at the learning rate."""
        return apply(training.sgd, self.value, direction, self.rate)


def blended(mean: Any, new: Any, memory: float) -> Any:
    """A running mean after one more term."""
    return memory * mean + (1 - memory) * new


def where(condition: Any, a: Any, b: Any) -> Any:
    return apply(logic.where, condition, a, b)


class Rule:
    """A subclass gives its `_slots` and says how a parameter is `_moved`."""

    _CHECKS: ClassVar[Mapping[str, Check]] = CHECKS
    _COUNTS: ClassVar[bool] = False  # Whether it reads a step's `count`.

    def __init__(self, parameters: Iterable[Any] | None, options: Mapping[str, Any]) -> None:
        self._groups = Groups(parameters, options, self._CHECKS)

    def _slots(self, options: SimpleNamespace) -> list[Slot]:
        return []

    def _moved(self, step: Step, options: SimpleNamespace) -> Sequence[Any]:
        """The parameter's new value, followed by those of its slots."""
        raise NotImplementedError(f"{type(self).__name__} has no rule; use one of the optimizers, such as Adam")

    def _weight_decay(self, options: SimpleNamespace) -> float | WeightDecayRegularizer | None:
        """The penalty on parameters that have none of their own."""
        return getattr(options, "weight_decay", None)

    def _regularized(self, step: Step, options: SimpleNamespace) -> Step:
        penalty = option_of(step.parameter, "regularizer") or self._weight_decay(options)
        if not penalty:
            return step
        regularizer = penalty if isinstance(penalty, WeightDecayRegularizer) else L2Decay(penalty)
        return step._replace(grad=step.grad + regularizer(step.value, step.grad, None))

    def _taken(self, steps: Sequence[Step], groups: Sequence[Group]) -> list[list[Any]]:
        """For each step, the parameter's new value and those of its slots."""
        results = []
        for given, step, group in zip(steps, _clipped(list(map(_in_parts, steps)), groups), groups, strict=True):
            factor = _own_factor(step.parameter) if group.factor is None else group.factor
            if factor != 1:
                step = step._replace(rate=step.rate * factor)
            moved = self._moved(self._regularized(step, group.options), group.options)
            pairs = zip([given.value, *given.kept], moved, strict=True)
            results.append([new.as_complex() if old.dtype.kind == "c" else new for old, new in pairs])
        return results


def gradient_for(what: str, parameter: Any, grad: Any) -> Any:
    """`grad` in the dtype of `parameter`, if it has its shape."""
    with at_user_line(what):
        if list(grad.shape) != list(parameter.shape):
            shapes = f"{list(parameter.shape)}, but its gradient {list(grad.shape)}"
            raise ValueError(f"{parameter.name!r} has shape {shapes}")
        if grad.dtype.kind == "c" and parameter.dtype.kind != "c":
            raise TypeError(f"{parameter.name!r} is real, but its gradient is complex")
    return grad if grad.dtype == parameter.dtype and not grad._value.is_weak else grad.cast(parameter.dtype)


def _in_parts(step: Step) -> Step:
    """The two parts of a complex parameter are stepped as two real ones."""
    value, grad, *kept = (x.as_real() if x.dtype.kind == "c" else x for x in (step.value, step.grad, *step.kept))
    return step._replace(value=value, grad=grad, kept=kept)


def _clipped(steps: Sequence[Step], groups: Sequence[Group]) -> list[Step]:
    clipped = list(steps)
    for group in {id(group): group for group in groups}.values():
        if group.options.grad_clip is not None:
            members = [i for i, other in enumerate(groups) if other is group]
            pairs = group.options.grad_clip([(steps[i].parameter, steps[i].grad) for i in members])
            for i, (_, grad) in zip(members, pairs, strict=True):
                clipped[i] = steps[i]._replace(grad=grad)
    return clipped


def _own_factor(parameter: Any) -> float:
    options = option_of(parameter, "optimize_attr")
    given = setting(options, "learning_rate", dict.get) if options else None
    return 1.0 if given is None else checked(f"the learning rate of {parameter.name!r}", given)
