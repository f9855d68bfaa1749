"""Limits on gradients, for an optimizer's `grad_clip`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from staticad.frontend.calls import apply
from staticad.frontend.options import checked
from staticad.frontend.program import setting
from staticad.frontend.states import option_of
from staticad.ops import arithmetic, norms, shapes

__all__ = ["ClipGradByGlobalNorm", "ClipGradByNorm", "ClipGradByValue"]


class _Clip:
    def __call__(self, params_grads: Iterable[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """The (parameter, gradient) pairs after clipping. It leaves out of account those without `need_clip`."""
        pairs = [(parameter, grad) for parameter, grad in params_grads if grad is not None]
        chosen = [i for i, (parameter, _) in enumerate(pairs) if option_of(parameter, "need_clip", True)]
        if chosen:
            for i, grad in zip(chosen, self._clipped([pairs[i][1] for i in chosen]), strict=True):
                pairs[i] = pairs[i][0], grad
        return pairs

    def _clipped(self, grads: Sequence[Any]) -> list[Any]:
        raise NotImplementedError


class ClipGradByValue(_Clip):
    """Keeps each element of each gradient between `min`, which defaults to `-max`, and `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        self.max, self.min = float(max), float(-max if min is None else min)
        if not self.min <= self.max:
            raise ValueError(f"min must not be above max, got min={self.min} and max={self.max}")

    def _clipped(self, grads: Sequence[Any]) -> list[Any]:
        return [apply(arithmetic.clip, grad, setting(self, "min"), setting(self, "max")) for grad in grads]


class ClipGradByNorm(_Clip):
    """Scales each gradient whose 2-norm is above `clip_norm` down to that norm."""

    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = checked("clip_norm", clip_norm)

    def _clipped(self, grads: Sequence[Any]) -> list[Any]:
        return [_scaled_together([grad], setting(self, "clip_norm"))[0] for grad in grads]


class ClipGradByGlobalNorm(_Clip):
    """Scales all gradients by one factor, so that their joint 2-norm is at most `clip_norm`.

    The other options are Paddle's, and change no result.
    """

    def __init__(self, clip_norm: float, group_name: str = "default_group", auto_skip_clip: bool = False) -> None:
        self.clip_norm = checked("clip_norm", clip_norm)

    def _clipped(self, grads: Sequence[Any]) -> list[Any]:
        return _scaled_together(grads, setting(self, "clip_norm"))


def _scaled_together(grads: Sequence[Any], limit: float) -> list[Any]:
    lengths = [apply(norms.norm, apply(shapes.flatten, grad)).astype("float64") for grad in grads]
    length = apply(norms.norm, lengths)
    factor = limit / apply(arithmetic.maximum, length, limit) if limit else 0 * length
    # The factor itself may be too small for a float32.
    wide = [apply(arithmetic.cast, grad, np.promote_types(grad.dtype, np.float64)) for grad in grads]
    return [(x * factor).astype(grad.dtype) for x, grad in zip(wide, grads, strict=True)]
