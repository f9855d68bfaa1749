"""Activations, layers and losses as functions."""

from typing import TYPE_CHECKING, Any

from staticad.frontend.variable import lifted as _lifted

_OPS = _lifted("functional")
globals().update(_OPS)
__all__ = list(_OPS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
