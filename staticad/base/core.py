"""The question about CUDA, where Paddle has it."""

from staticad.device import is_compiled_with_cuda

__all__ = ["is_compiled_with_cuda"]
