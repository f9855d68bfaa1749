"""Several processes under `mpiexec`. In a process that is alone, everything here works as for a job of one."""

from staticad.distributed._collectives import all_gather, all_reduce, get_rank, get_world_size, mean
from staticad.lazy import lacking as _lacking

__all__ = ["all_gather", "all_reduce", "get_rank", "get_world_size", "mean"]

__getattr__ = _lacking(__name__)
