"""Penalties on the size of parameters, for an optimizer's `weight_decay` and for `ParamAttr(regularizer=...)`."""

from __future__ import annotations

from typing import Any

from staticad.frontend.calls import apply
from staticad.frontend.options import checked
from staticad.ops import arithmetic

__all__ = ["L1Decay", "L2Decay", "WeightDecayRegularizer"]


class WeightDecayRegularizer:
    """The base of all penalties. A subclass defines `__call__`, which gives what is added to the gradient."""

    def __call__(self, param: Any, grad: Any = None, block: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(param, grad, block)")


class _Scaled(WeightDecayRegularizer):
    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = checked("coeff", coeff)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._coeff})"


class L1Decay(_Scaled):
    """The penalty `coeff * sum(abs(param))`, which adds `coeff * sign(param)` to the gradient."""

    def __call__(self, param: Any, grad: Any = None, block: Any = None) -> Any:
        return self._coeff * apply(arithmetic.sign, param)


class L2Decay(_Scaled):
    """The penalty `coeff * sum(param**2) / 2`, which adds `coeff * param` to the gradient."""

    def __call__(self, param: Any, grad: Any = None, block: Any = None) -> Any:
        return self._coeff * param
