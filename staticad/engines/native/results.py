"""Memory for large results. The system clears fresh pages, which can take as long as computing what goes in them."""

from __future__ import annotations

import math
import weakref

import numpy as np

from staticad.compiler.memory import CACHE_LINE
from staticad.ir import Array, DType

SMALLEST_RECYCLED = 2 << 20  # Bytes. Below this, malloc reuses memory by itself.
_MOST_SPARES = 4


def aligned_bytes(count: int) -> Array:
    room = np.empty(count + CACHE_LINE, np.uint8)
    start = -room.ctypes.data % CACHE_LINE
    return room[start : start + count]


class Recycler:
    """Like `np.empty`, but once the caller has dropped an array and all views of it, its memory is used again."""

    def __init__(self) -> None:
        self._spares: list[Array] = []

    def __call__(self, shape: tuple[int, ...], dtype: DType) -> Array:
        nbytes = math.prod(shape) * dtype.itemsize
        if nbytes < SMALLEST_RECYCLED:
            return np.empty(shape, dtype)
        memory = self._spare(nbytes)
        # Views keep the array that wraps the memoryview alive, so its end is that of them all.
        lent = np.frombuffer(memory.data, dtype)
        weakref.finalize(lent, _give_back, weakref.ref(self), memory).atexit = False
        return lent.reshape(shape)

    def _spare(self, nbytes: int) -> Array:
        for _ in range(len(self._spares)):
            try:
                memory = self._spares.pop(0)
            except IndexError:  # Another thread took it.
                break
            if len(memory) == nbytes:
                return memory
            self._spares.append(memory)
        return aligned_bytes(nbytes)


def _give_back(owner: weakref.ref[Recycler], memory: Array) -> None:
    if recycler := owner():
        recycler._spares.append(memory)
        del recycler._spares[:-_MOST_SPARES]
