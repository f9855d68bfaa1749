"""Paddle's questions about the hardware."""

from staticad.engines import gpu_count

__all__ = ["is_compiled_with_cuda"]


def is_compiled_with_cuda() -> bool:
    """Whether `CUDAPlace` can be used: CuPy is installed, and there is a GPU."""
    return gpu_count() > 0
