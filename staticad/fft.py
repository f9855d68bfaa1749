"""Fourier transforms."""

from typing import TYPE_CHECKING, Any

from staticad.frontend.calls import lifted as _lifted

_OPS = _lifted("fft")
globals().update(_OPS)
__all__ = list(_OPS)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
