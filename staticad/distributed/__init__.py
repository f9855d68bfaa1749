"""Several processes under `mpiexec`. In a process that is alone, everything here works as for a job of one."""

from staticad.distributed._collectives import all_gather, all_reduce, get_rank, get_world_size, mean

__all__ = ["all_gather", "all_reduce", "get_rank", "get_world_size", "mean"]
