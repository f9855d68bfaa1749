"""How many threads compiled code may use."""

from __future__ import annotations

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # Of versions 2 and 1.


def _usable_cores() -> int:
    """Those that this process may run on, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        words = [word for name in names if os.access(_CGROUP / name, os.R_OK) for word in _words(_CGROUP / name)]
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):  # No limit is "max", or -1.
            return min(cores, math.ceil(int(words[0]) / int(words[1])))
    return cores


def _words(path: Path) -> list[str]:
    return path.read_text().split()


def thread_count() -> int:
    own, shared = os.environ.get("STATICAD_NUM_THREADS", ""), os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if own and not (own.isdecimal() and int(own) > 0):
        raise ValueError(f"STATICAD_NUM_THREADS must be a positive integer, got {own!r}")
    if own or (shared.isdecimal() and int(shared) > 0):
        return int(own or shared)
    neighbours = os.environ.get("MPI_LOCALNRANKS") or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") or "1"
    share = (os.cpu_count() or 1) // int(neighbours)  # The MPI ranks on one machine share its cores.
    return max(1, min(_usable_cores(), share))
