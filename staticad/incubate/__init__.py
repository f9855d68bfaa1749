"""Paddle's import path for derivatives."""

from staticad.incubate import autograd

__all__ = ["autograd"]
