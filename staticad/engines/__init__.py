"""The engines that run a graph, behind the interface in `base`."""

from __future__ import annotations

import functools

from staticad.engines.base import Engine, Executable, Runner
from staticad.engines.reference import NumpyEngine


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
        raise RuntimeError("this version of staticad has no 'cuda' engine; use engine='paddle', or CPUPlace()")
    raise ValueError(f"unknown engine {name!r}; use 'native', 'numpy' or 'paddle'")
