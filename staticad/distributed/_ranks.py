"""The ranks of an MPI job, and the one exchange that every collective is made of."""

from __future__ import annotations

import atexit
import functools
import os
import sys
import time
import zlib
from types import ModuleType
from typing import Any

import numpy as np

from staticad.ir import Array

_LAUNCHER_VARIABLES = ("PMI_SIZE", "PMIX_RANK", "OMPI_COMM_WORLD_SIZE")
_LEAVING = -1
_FAREWELL_SECONDS = 1.0
_known: dict[int, Ranks] = {}


@functools.cache
def _mpi() -> ModuleType:
    try:
        from mpi4py import MPI
    except ImportError as error:
        raise ImportError(
            f'several ranks need mpi4py ({error}); from the source of staticad, pip install ".[mpi]"'
        ) from error
    module: ModuleType = MPI
    return module


def _is_running() -> bool:
    return bool(_mpi().Is_initialized() and not _mpi().Is_finalized())


def _require_running() -> None:
    """MPI itself would abort the process."""
    if not _is_running():
        raise RuntimeError("MPI is not running: ranks can only work together between MPI.Init() and MPI.Finalize()")


@functools.cache
def _whole_job() -> Ranks | None:
    """Its rank and size are kept, so they can still be asked for when MPI is finalized."""
    _require_running()
    comm, report = _mpi().COMM_WORLD, sys.excepthook
    if comm.size == 1:
        return None

    def end_the_job(*exception: Any) -> None:
        report(*exception)
        if _is_running():
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(0.1)  # The launcher drops what it has not passed on yet.
            comm.Abort(1)

    sys.excepthook = end_the_job
    return _ranks_of(comm)


class Ranks:
    """Before each exchange the ranks compare what they are about to do, so a mismatch is an error and not a hang."""

    def __init__(self, comm: Any) -> None:
        self._comm, self._mpi, self._process = comm, _mpi(), os.getpid()
        self.rank: int = comm.rank
        self.size: int = comm.size
        atexit.register(self._leave)

    def __repr__(self) -> str:
        return f"<{self.size} ranks>"

    def _announce(self, intent: int) -> tuple[Any, Array]:
        extremes = np.array([intent, -intent], np.int64)
        return self._comm.Iallreduce(self._mpi.IN_PLACE, extremes, self._mpi.MAX), extremes

    def _agree(self, *intent: Any) -> None:
        _require_running()
        request, extremes = self._announce(zlib.crc32(repr(intent).encode()))
        request.Wait()
        if -extremes[1] == _LEAVING:
            atexit.unregister(self._leave)
            raise RuntimeError(f"rank {self.rank} is in a collective, but another rank has exited")
        if extremes[0] != -extremes[1]:
            raise RuntimeError(
                f"the ranks are in different collectives; that of rank {self.rank} is {intent[:3]}."
                " Every rank must make the same calls in the same order, on the same shapes"
            )

    def _leave(self) -> None:
        """Tell any rank that is waiting for this one. `sys.exit` does not pass through `sys.excepthook`."""
        if os.getpid() == self._process and _is_running() and self._comm != self._mpi.COMM_NULL:
            self._farewell = request, _ = self._announce(_LEAVING)
            deadline = time.monotonic() + _FAREWELL_SECONDS
            while not request.Test() and time.monotonic() < deadline:
                time.sleep(1e-3)

    def reduce(self, x: Array, combiner: str, turn: int = 0) -> Array:
        total = np.array(x, order="C")
        self._agree(combiner, x.dtype.name, x.shape, turn)
        names = {"add": "LOR", "maximum": "LOR"} if x.dtype.kind == "b" else {"add": "SUM", "maximum": "MAX"}
        self._comm.Allreduce(self._mpi.IN_PLACE, total, getattr(self._mpi, names[combiner]))
        if combiner == "maximum" and x.dtype.kind == "f":  # MPI leaves it open whether a NaN wins.
            total[self.reduce(np.isnan(x), "add", turn)] = np.nan
        return total

    def placement(self, count: int) -> tuple[int, int]:
        """The sum of `count` over the lower ranks, and over all."""
        counts = self.reduce(count * (np.arange(self.size) == self.rank), "add")
        return int(counts[: self.rank].sum()), int(counts.sum())

    def from_first(self, x: Array) -> Array:
        value = np.array(x, order="C")
        self._agree("broadcast", x.dtype.name, x.shape)
        self._comm.Bcast(value)
        return value


def ranks_of(comm: Any) -> Ranks:
    if not hasattr(comm, "Iallreduce"):
        raise TypeError(f"comm must be a communicator of mpi4py, such as MPI.COMM_WORLD, got {type(comm).__name__}")
    _whole_job()  # From here on, an exception on one rank ends the job.
    return _ranks_of(comm)


def _ranks_of(comm: Any) -> Ranks:
    if comm.handle not in _known or _known[comm.handle]._comm != comm:
        _require_running()
        _known[comm.handle] = Ranks(comm)
    return _known[comm.handle]


def world() -> Ranks | None:
    """None in a process that is alone. It then never starts MPI, and needs no mpi4py."""
    is_launched = any(name in os.environ for name in _LAUNCHER_VARIABLES)
    is_known = _whole_job.cache_info().currsize > 0
    if is_known or is_launched or ("mpi4py.MPI" in sys.modules and _is_running()):
        return _whole_job()
    return None
