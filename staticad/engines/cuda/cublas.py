"""Calling cuBLAS directly, since CuPy's binding refuses to while a CUDA graph is being recorded."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_longlong, c_size_t, c_void_p
from typing import Any

from staticad.engines.cuda.device import Gemm, Matrices
from staticad.engines.cuda.libraries import library

WORKSPACE_BYTES = 32 << 20  # With room of its own, cuBLAS puts no allocation into a graph.

_DEFAULT_MATH, _TF32_MATH = 0, 3
_ALLOC_FAILED = 3


class Handle:
    """For the current device, and for one thread at a time."""

    def __init__(self, workspace: int) -> None:
        self._handle, self._workspace = c_void_p(), workspace
        _call("Create_v2", byref(self._handle))
        _call("SetMathMode", self._handle, _TF32_MATH if os.environ.get("STATICAD_TF32") == "1" else _DEFAULT_MATH)

    def gemm(self, call: Gemm, stream: int) -> None:
        if max(call.batch, call.m, call.n, call.k, call.a.leading, call.b.leading, call.out.leading) >> 31:
            raise ValueError("the 'cuda' engine cannot multiply matrices with 2**31 or more rows or columns")
        letter, real = ("S", ctypes.c_float) if call.dtype.itemsize == 4 else ("D", ctypes.c_double)
        _call("SetStream_v2", self._handle, c_void_p(stream))  # This forgets the workspace.
        _call("SetWorkspace_v2", self._handle, c_void_p(self._workspace), c_size_t(WORKSPACE_BYTES))
        _call(
            f"{letter}gemmStridedBatched",
            *(self._handle, int(call.a.transposed), int(call.b.transposed), call.m, call.n, call.k),
            *(byref(real(1)), *_arguments(call.a), *_arguments(call.b)),
            *(byref(real(0)), *_arguments(call.out), call.batch),
        )


def _arguments(matrices: Matrices) -> tuple[c_void_p, int, c_longlong]:
    return c_void_p(matrices.address), matrices.leading, c_longlong(matrices.stride)


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library("cublas"), f"cublas{name}")(*arguments):
        raise (MemoryError if status == _ALLOC_FAILED else RuntimeError)(f"cublas{name} failed with status {status}")
