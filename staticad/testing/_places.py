"""The places that a test can run on."""

from __future__ import annotations

from staticad import device
from staticad.runtime.places import CPUPlace, CUDAPlace


def places() -> list[CPUPlace | CUDAPlace]:
    """The usable places: `CPUPlace()`, and `CUDAPlace(0)` where there is CUDA."""
    return [CPUPlace(), CUDAPlace(0)] if device.is_compiled_with_cuda() else [CPUPlace()]
