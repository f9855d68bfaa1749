"""The engines that run a graph, behind the interface in `base`."""

from __future__ import annotations

import functools

from staticad.engines.base import Engine, Executable, Runner
from staticad.engines.reference import NumpyEngine


@functools.cache
def get_engine(name: str) -> Engine:
    if name == "numpy":
        return NumpyEngine()
    if name == "native":
        from staticad.engines.native import NativeEngine  # Loading LLVM is left until a program needs it.

        return NativeEngine()
    if name in ("paddle", "cuda"):
        raise RuntimeError(f"this version of staticad has no {name!r} engine; use 'native' or 'numpy' on CPUPlace()")
    raise ValueError(f"unknown engine {name!r}; use 'native' or 'numpy'")
