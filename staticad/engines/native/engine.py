"""Compiling a graph to machine code, and running it in one native call."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import starmap

import numpy as np

from staticad import prims
from staticad.compiler.kernels import Machine
from staticad.compiler.schedule import make_schedule
from staticad.engines.base import Runner
from staticad.engines.native import callbacks, status
from staticad.engines.native.bridge import Bridge, gemm_addresses
from staticad.engines.native.host import MachineCode, Processor, host_processor
from staticad.engines.native.lanes import Header
from staticad.engines.native.pool import Pool
from staticad.engines.native.program import ENTRY, ProgramCode
from staticad.engines.native.results import SMALLEST_RECYCLED, Recycler, aligned_bytes
from staticad.ir import Array, Graph
from staticad.ir.sizes import evaluate, evaluate_all, product, total
from staticad.memory import require_memory

_SMALL_RUN = 4096  # Elements in all of a graph's values. Below this, handing over the GIL costs more than the run.

_the_bridge = functools.cache(Bridge)
# Arrays are arguments of the code, not part of it, so graphs of equal structure give equal text.
_machine_code = functools.lru_cache(maxsize=64)(MachineCode)


class NativeEngine:
    optimizes = True

    def __init__(self, processor: Processor | None = None) -> None:
        self._processor = processor or host_processor()

    @property
    def machine(self) -> Machine:
        return Machine(self._processor.vector_bytes, _the_bridge().pool.threads)

    def compile(self, graph: Graph) -> NativeExecutable:
        return NativeExecutable(graph, self._processor, self.machine)


class TimingEngine(NativeEngine):
    """Runs on one thread, and adds up the clock ticks of each call of the graph that it compiled last."""

    def compile(self, graph: Graph) -> NativeExecutable:
        executable = NativeExecutable(graph, self._processor, self.machine, timed=True)
        self.calls, self.ticks = executable.timed_calls, executable.ticks
        return executable


class NativeExecutable:
    def __init__(self, graph: Graph, processor: Processor, machine: Machine, *, timed: bool = False) -> None:
        schedule, bridge = make_schedule(graph, machine), _the_bridge()
        program = ProgramCode(schedule, processor, timed=timed)
        self._code = _machine_code(program.source, processor)
        self._launch, self._outputs = bridge.launch, [y.type for y in graph.outputs]
        self._sizes, self._workspace_bytes = list(program.header.sizes), schedule.workspace_bytes
        self._elements = total(_SMALL_RUN if node.op.multiple_results else product(node.shape) for node in graph.nodes)
        self._constants = aligned_bytes(len(schedule.constants))
        self._constants[:] = np.frombuffer(schedule.constants, np.uint8)
        self._fields = [0] * Header.FIRST_SIZE
        self._fields[Header.ENTRY] = self._code.address(ENTRY)
        self._fields[Header.POOL], self._fields[Header.RUN_CHUNKS] = bridge.pool.address, bridge.run_chunks
        if timed:
            self.timed_calls, self._alone = program.timed_calls or [], Pool(1, 0)
            self.ticks = np.zeros(len(self.timed_calls), np.int64)
            self._fields[Header.POOL], self._fields[Header.TICKS] = self._alone.address, self.ticks.ctypes.data
        if program.uses_blas:
            self._fields[Header.SGEMM], self._fields[Header.DGEMM] = gemm_addresses()
        self._host_kernels, self._tapes = program.host_kernels, program.tapes
        self._checks = [node for node in graph.all_nodes() if isinstance(node.op, prims.Check)]
        self._recycler = Recycler()
        self._idle_workspaces: list[Array] = []  # One for each thread that has run it at the same time.

    def specialize(self, sizes: Mapping[str, int]) -> Runner:
        header = np.array(self._fields + [evaluate(n, sizes) for n in self._sizes], np.int64)
        header[Header.RELEASES_GIL] = evaluate(self._elements, sizes) > _SMALL_RUN
        callback = callbacks.Callback(self._host_kernels, sizes)
        header[Header.CALLBACK] = callback.address
        outputs = [(evaluate_all(shape, sizes), dtype) for shape, dtype in self._outputs]
        workspace_bytes, launch = evaluate(self._workspace_bytes, sizes), self._launch
        result_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in outputs)
        require_memory(workspace_bytes + result_bytes, "the run")
        empty: Callable[..., Array] = np.empty if result_bytes < SMALLEST_RECYCLED else self._recycler

        def run(arrays: Sequence[Array]) -> list[Array]:
            results = [*starmap(empty, outputs)]
            try:
                workspace = self._idle_workspaces.pop()
            except IndexError:
                workspace = aligned_bytes(workspace_bytes)
            if len(workspace) < workspace_bytes:
                del workspace  # First, so that the two are never held together.
                workspace = aligned_bytes(workspace_bytes)
            failed = launch(header, workspace, self._constants, *arrays, *results)
            if failed:
                raise (
                    callback.error()
                    if failed == status.CALLBACK_FAILED
                    else status.error(failed, self._tapes, self._checks)
                )
            self._idle_workspaces.append(workspace)
            return results

        return run
