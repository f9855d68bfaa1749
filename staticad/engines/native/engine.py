"""Compiling a graph to machine code, and running it in one native call."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from itertools import starmap
from typing import NoReturn

import numpy as np

from staticad.compiler.kernels import Machine
from staticad.compiler.schedule import make_schedule
from staticad.engines.base import Runner
from staticad.engines.failures import failures_of
from staticad.engines.guards import Guards
from staticad.engines.native import status
from staticad.engines.native.bridge import gemm_addresses, pool_code, the_bridge, the_pool
from staticad.engines.native.callbacks import callback_of
from staticad.engines.native.host import Processor, host_processor, machine_code
from staticad.engines.native.lanes import Header
from staticad.engines.native.launch import Plan, shapes_of
from staticad.engines.native.pool import Pool
from staticad.engines.native.program import ENTRY, ProgramCode
from staticad.engines.native.recycling import SMALLEST_RECYCLED, aligned_bytes, recycler_for
from staticad.ir import Graph
from staticad.ir.sizes import evaluate, evaluate_all, product, total
from staticad.memory import require_memory
from staticad.transforms.control import TapeFull

_SMALL_RUN = 4096  # Elements in all of a graph's values. Below this, handing over the GIL costs more than the run.
_BYTE = np.dtype(np.uint8)


class NativeEngine:
    optimizes = True

    def __init__(self, processor: Processor | None = None) -> None:
        self._processor = processor or host_processor()

    @property
    def machine(self) -> Machine:
        return Machine(self._processor.vector_bytes, lambda: the_pool().threads)

    @property
    def guards(self) -> Guards:
        return the_bridge().guards

    def compile(self, graph: Graph) -> NativeExecutable:
        return NativeExecutable(graph, self._processor, self.machine)


class TimingEngine(NativeEngine):
    """Runs on one thread, and adds up the clock ticks of each call of the graph that it compiled last."""

    def compile(self, graph: Graph) -> NativeExecutable:
        executable = NativeExecutable(graph, self._processor, self.machine, timed=True)
        self.calls, self.ticks = executable.timed_calls, executable.ticks
        return executable


class NativeExecutable:
    """It keeps no node of its graph, and no memory for runs."""

    def __init__(self, graph: Graph, processor: Processor, machine: Machine, *, timed: bool = False) -> None:
        schedule = make_schedule(graph, machine)
        program = ProgramCode(schedule, processor, timed=timed)
        self._code = machine_code(program.source, processor, ENTRY)
        self._outputs = [y.type for y in graph.outputs]
        self._sizes, self._workspace_bytes = list(program.header.sizes), schedule.workspace_bytes
        self._elements = total(_SMALL_RUN if node.op.multiple_results else product(node.shape) for node in graph.nodes)
        self._constants = aligned_bytes(len(schedule.constants))
        self._constants[:] = np.frombuffer(schedule.constants, np.uint8)
        self._fields = [0] * Header.FIRST_SIZE
        self._fields[Header.ENTRY] = self._code.addresses[ENTRY]
        if program.has_regions:
            self._fields[Header.RUN_CHUNKS] = pool_code().addresses["run_chunks"]
        if timed:
            self.timed_calls, self._alone = program.timed_calls or [], Pool(1, 0)
            self.ticks = np.zeros(len(self.timed_calls), np.int64)
            self._fields[Header.POOL], self._fields[Header.TICKS] = self._alone.address, self.ticks.ctypes.data
        elif program.has_regions:
            self._fields[Header.POOL] = the_pool().address
        if program.kernels.use_blas:
            self._fields[Header.SGEMM], self._fields[Header.DGEMM] = gemm_addresses()
        self._host_kernels, self._failures = program.kernels.on_host, failures_of(graph)
        for number, tape in enumerate(program.tapes):
            self._failures[status.of_tape(number)] = partial(TapeFull, tape)

    def specialize(self, sizes: Mapping[str, int]) -> Runner:
        header = np.array([*self._fields, *evaluate_all(self._sizes, sizes)], np.int64)
        header[Header.RELEASES_GIL] = evaluate(self._elements, sizes) > _SMALL_RUN
        callbacks = tuple(callback_of(kernel, sizes) for kernel in self._host_kernels)
        header[Header.CALLBACKS] = id(callbacks)
        outputs = [(evaluate_all(shape, sizes), dtype) for shape, dtype in self._outputs]
        workspace_bytes = evaluate(self._workspace_bytes, sizes)
        result_bytes = sum(math.prod(shape) * dtype.itemsize for shape, dtype in outputs)
        need = workspace_bytes + result_bytes
        require_memory(need, "the run")
        recycled = partial(recycler_for(need).empty, need=need)
        plan = Plan(
            header,
            self._constants,
            shapes_of([shape for shape, _ in outputs]),
            tuple(dtype for _, dtype in outputs),
            make_results=None if result_bytes < SMALLEST_RECYCLED else lambda: [*starmap(recycled, outputs)],
            make_workspace=None if workspace_bytes < SMALLEST_RECYCLED else lambda: recycled((workspace_bytes,), _BYTE),
            fail=self._fail,
            kept=(self, callbacks),
        )
        return the_bridge().runner(plan)

    def _fail(self, status: int) -> NoReturn:
        raise self._failures[status]()
