"""Paddle's questions about the hardware."""

__all__ = ["is_compiled_with_cuda"]


def is_compiled_with_cuda() -> bool:
    """Whether `CUDAPlace` can be used. This version has no engine for it."""
    return False
