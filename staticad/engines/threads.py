"""How many threads compiled code may use."""

from __future__ import annotations

import os


def thread_count() -> int:
    own, shared = os.environ.get("STATICAD_NUM_THREADS", ""), os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    if own and not (own.isdecimal() and int(own) > 0):
        raise ValueError(f"STATICAD_NUM_THREADS must be a positive integer, got {own!r}")
    if own or (shared.isdecimal() and int(shared) > 0):
        return int(own or shared)
    import joblib  # Slow to import. It knows the cores that this process may use, and a container's quota.

    neighbours = os.environ.get("MPI_LOCALNRANKS") or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") or "1"
    share = (os.cpu_count() or 1) // int(neighbours)  # The MPI ranks on one machine share its cores.
    return max(1, min(int(joblib.cpu_count()), share))
