"""Paddle's questions about the hardware."""

from staticad.engines import gpu_count
from staticad.lazy import lacking as _lacking
from staticad.runtime.places import CPUPlace

__all__ = ["get_device", "is_compiled_with_cuda", "set_device"]


def is_compiled_with_cuda() -> bool:
    """Whether `CUDAPlace` can be used: CuPy is installed, and there is a GPU."""
    return gpu_count() > 0


def get_device() -> str:
    """Where an Executor without a place runs, which is always `"cpu"`."""
    return "cpu"


def set_device(device: str) -> CPUPlace:
    """The place for `"cpu"`. A GPU is chosen for each Executor instead."""
    if device != "cpu":
        raise ValueError(f"the default device is 'cpu', and cannot be {device!r}; use Executor(CUDAPlace(0)) for a GPU")
    return CPUPlace()


__getattr__ = _lacking(__name__)
