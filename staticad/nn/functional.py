"""Activations, layers and losses as functions."""

from typing import TYPE_CHECKING, Any

from staticad.frontend.calls import lifted as _lifted
from staticad.nn._batch_norm import batch_norm

_OPS = _lifted("functional")
globals().update(_OPS)
__all__ = [*_OPS, "batch_norm"]

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
