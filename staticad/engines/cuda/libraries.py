"""Finding NVIDIA's shared libraries, in its wheels or in a CUDA toolkit, as CuPy does."""

from __future__ import annotations

import ctypes

from staticad.lazy import once


@once
def library(name: str) -> ctypes.CDLL:
    from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

    try:
        return ctypes.CDLL(load_nvidia_dynamic_lib(name).abs_path)
    except DynamicLibNotFoundError as error:
        raise RuntimeError(f"the 'cuda' engine cannot find {name}; staticad's extra 'cuda' installs it") from error
