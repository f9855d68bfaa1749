"""The engines that run a graph, behind the interface in `base`."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any

from staticad.engines.base import Accelerator, Engine, Executable, Runner, gpu_of
from staticad.engines.reference import NumpyEngine
from staticad.lazy import once


@once
def _cuda() -> ModuleType:
    from staticad.engines import cuda  # Few programs need it.

    return cuda


def accelerator(gpu: int) -> Accelerator:
    engine: Accelerator = _cuda().engine_on(gpu)
    return engine


def gpu_count() -> int:
    return int(_cuda().gpu_count())


def off_gpu(value: Any) -> Any:
    """`value`, or a NumPy copy of it if it is an array on a GPU."""
    gpu = gpu_of(value)
    return value if gpu is None else accelerator(gpu).get(value)


@functools.cache
def get_engine(name: str, gpu: int | None = None) -> Engine:
    """The engine called `name`. `gpu` is the number of the device, for an engine that can use one."""
    return accelerator(gpu or 0) if name == "cuda" else _the_engine(name, gpu)


@once
def _the_engine(name: str, gpu: int | None) -> Engine:
    if name == "numpy":
        return NumpyEngine()
    if name == "native":
        from staticad.engines.native import NativeEngine  # Loading LLVM is left until a program needs it.

        return NativeEngine()
    if name == "paddle":
        from staticad.engines.paddle import PaddleEngine  # Paddle is optional, and slow to import.

        return PaddleEngine(gpu)
    raise ValueError(f"unknown engine {name!r}; use 'native', 'numpy', 'cuda' or 'paddle'")
