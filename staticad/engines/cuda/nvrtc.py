"""Compiling CUDA C with NVRTC, which needs no GPU."""

from __future__ import annotations

import ctypes
from ctypes import byref
from typing import Any

from staticad.engines import disk_cache
from staticad.engines.cuda.libraries import library

# NVRTC's defaults keep subnormal numbers and round divisions and roots correctly, and they fuse multiplies with adds.
_OPTIONS = ("--std=c++17",)


def compile_for(source: str, architecture: int, *extra: str) -> bytes:
    """Machine code for `sm_<architecture>`. For a GPU that this NVRTC does not know, PTX for its driver to finish."""
    known = max(number for number in _architectures() if number <= architecture)
    target, kind = ("sm", "CUBIN") if known == architecture else ("compute", "PTX")
    options = [option.encode() for option in (*_OPTIONS, *extra, f"--gpu-architecture={target}_{known}")]
    program = ctypes.c_void_p()
    _call("CreateProgram", byref(program), source.encode(), b"staticad.cu", 0, None, None)
    try:
        if library("nvrtc").nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options)):
            raise RuntimeError(f"NVRTC rejected a kernel:\n{_output(program, 'ProgramLog')[:-1].decode()}")
        return _output(program, kind)
    finally:
        _call("DestroyProgram", byref(program))


def cached_for(source: str, architecture: int) -> bytes:
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("Version", byref(major), byref(minor))
    key = [f"NVRTC {major.value}.{minor.value} for {architecture}", *_OPTIONS, source]
    return disk_cache.fetched(key, lambda: compile_for(source, architecture))


def _architectures() -> list[int]:
    count = ctypes.c_int()
    _call("GetNumSupportedArchs", byref(count))
    numbers = (ctypes.c_int * count.value)()
    _call("GetSupportedArchs", numbers)
    return list(numbers)


def _output(program: ctypes.c_void_p, kind: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"Get{kind}Size", program, byref(size))
    data = ctypes.create_string_buffer(size.value)
    _call(f"Get{kind}", program, data)
    return data.raw


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(library("nvrtc"), f"nvrtc{name}")(*arguments):
        raise RuntimeError(f"nvrtc{name} failed with status {status}")
