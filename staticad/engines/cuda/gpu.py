"""The `Device` that is a real GPU. Work goes to the calling thread's current CuPy stream."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np

from staticad.engines.base import DeviceArray
from staticad.engines.cuda import cublas, nvrtc
from staticad.engines.cuda.device import Gemm
from staticad.ir import Array, DType
from staticad.ir.caching import cached_property


def _cupy_and_count() -> tuple[Any, int]:
    try:
        import cupy
    except ImportError as error:
        raise RuntimeError(
            "the 'cuda' engine needs CuPy, which cannot be imported; install staticad's extra 'cuda', as in"
            ' pip install ".[cuda]", or use CPUPlace()'
        ) from error
    try:
        return cupy, cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:  # CUDA's way to say that there is no GPU, or no driver.
        raise RuntimeError(
            f"the 'cuda' engine needs an NVIDIA GPU, and CUDA finds none ({error}); check that nvidia-smi lists one"
            " and that CUDA_VISIBLE_DEVICES does not hide it, or use CPUPlace()"
        ) from error


def gpu_count() -> int:
    """How many GPUs the engine can use: none without CuPy."""
    try:
        return _cupy_and_count()[1]
    except RuntimeError:
        return 0


class Gpu:
    def __init__(self, number: int) -> None:
        self._cupy, count = _cupy_and_count()
        if not 0 <= number < count:
            raise RuntimeError(f"the 'cuda' engine cannot run on GPU {number}: CUDA finds {count}, numbered from 0")
        self.number, self._cuda, self._runtime = number, self._cupy.cuda, self._cupy.cuda.runtime

    @contextmanager
    def session(self) -> Iterator[None]:
        with self._cuda.Device(self.number):
            try:
                yield
            finally:
                self._cuda.get_current_stream().synchronize()

    def load(self, source: str, names: Sequence[str]) -> list[Any]:
        module = self._cuda.Module()  # CuPy's RawModule would flush float32's subnormal numbers to zero.
        module.load(nvrtc.cached_for(source, int(self._cuda.Device().compute_capability)))
        return [module.get_function(name) for name in names]

    def empty(self, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        return self._cupy.empty(shape, dtype)  # CuPy's OutOfMemoryError is a MemoryError.

    def adopt(self, array: Any) -> DeviceArray:
        array = array if isinstance(array, self._cupy.ndarray) else self._cupy.from_dlpack(array)
        return array if array.flags.c_contiguous else array.copy(order="C")

    def address(self, array: DeviceArray) -> int:
        return int(array.data.ptr)

    def view(self, address: int, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        memory = self._cuda.UnownedMemory(address, int(np.prod(shape)) * dtype.itemsize, None, self.number)
        return self._cupy.ndarray(shape, dtype, self._cuda.MemoryPointer(memory, 0))

    def write(self, address: int, array: Array) -> None:
        # From pageable memory, the call returns once it no longer needs the array.
        self._copy(address, array.ctypes.data, array.nbytes, self._runtime.memcpyHostToDevice)

    def read(self, address: int, shape: tuple[int, ...], dtype: DType) -> Array:
        array = np.empty(shape, dtype)
        self._copy(array.ctypes.data, address, array.nbytes, self._runtime.memcpyDeviceToHost)
        self._cuda.get_current_stream().synchronize()
        return array

    def _copy(self, target: int, source: int, nbytes: int, kind: int) -> None:
        if nbytes:
            self._runtime.memcpyAsync(target, source, nbytes, kind, self._cuda.get_current_stream().ptr)

    def launch(self, kernel: Any, grid: tuple[int, int], block: tuple[int, int], arguments: Sequence[int]) -> None:
        kernel(grid, block, tuple(map(np.int64, arguments)))

    @cached_property
    def _blas(self) -> tuple[cublas.Handle, DeviceArray]:
        room = self.empty((cublas.WORKSPACE_BYTES,), np.dtype(np.uint8))
        return cublas.Handle(self.address(room)), room

    def gemm(self, call: Gemm) -> None:
        self._blas[0].gemm(call, self._cuda.get_current_stream().ptr)

    def record(self, work: Callable[[], None]) -> Callable[[], None]:
        with self._cuda.Stream(non_blocking=True) as stream:  # The default stream cannot be captured.
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        replay: Callable[[], None] = graph.launch
        return replay

    def raising(self) -> AbstractContextManager[None]:
        import cupyx

        state: AbstractContextManager[None] = cupyx.errstate(linalg="raise")
        return state
