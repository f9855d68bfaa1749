"""Paddle's import path for derivatives."""

from staticad.incubate import autograd
from staticad.lazy import lacking as _lacking

__all__ = ["autograd"]

__getattr__ = _lacking(__name__)
