"""The engines that run a graph, behind the interface in `base`."""

from __future__ import annotations

import functools
from typing import Any

from staticad.engines.base import Accelerator, Engine, Executable, Runner, gpu_of
from staticad.engines.reference import NumpyEngine


def accelerator(gpu: int) -> Accelerator:
    from staticad.engines import cuda  # Few programs need it.

    return cuda.engine_on(gpu)


def gpu_count() -> int:
    from staticad.engines import cuda

    return cuda.gpu_count()


def off_gpu(value: Any) -> Any:
    """`value`, or a NumPy copy of it if it is an array on a GPU."""
    gpu = gpu_of(value)
    return value if gpu is None else accelerator(gpu).get(value)


@functools.cache
def get_engine(name: str, gpu: int | None = None) -> Engine:
    """The engine called `name`. `gpu` is the number of the device, for an engine that can use one."""
    if name == "numpy":
        return NumpyEngine()
    if name == "native":
        from staticad.engines.native import NativeEngine  # Loading LLVM is left until a program needs it.

        return NativeEngine()
    if name == "paddle":
        from staticad.engines.paddle import PaddleEngine  # Paddle is optional, and slow to import.

        return PaddleEngine(gpu)
    if name == "cuda":
        return accelerator(gpu or 0)
    raise ValueError(f"unknown engine {name!r}; use 'native', 'numpy', 'cuda' or 'paddle'")
