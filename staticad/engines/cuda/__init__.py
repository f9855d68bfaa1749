"""The CUDA engine: the compiler's kernels as CUDA C, compiled by NVRTC and replayed as CUDA graphs."""

from __future__ import annotations

import functools

from staticad.engines.cuda.engine import CudaEngine
from staticad.engines.cuda.gpu import Gpu, gpu_count


@functools.cache
def engine_on(gpu: int) -> CudaEngine:
    return CudaEngine(Gpu(gpu))
