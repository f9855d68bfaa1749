"""Refusing what cannot fit. The system would grant the memory, and kill the process once it was touched."""

from __future__ import annotations

import functools
import os
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def memory_bytes() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def require_memory(nbytes: int, what: str, hint: str = "") -> None:
    if nbytes > memory_bytes():
        raise MemoryError(f"{what} needs {nbytes / 1e9:,.1f} GB, but there are {memory_bytes() / 1e9:,.1f} GB{hint}")
