"""From a graph of primitives to a schedule of kernel calls."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from staticad import prims
from staticad.compiler.calls import StageWriter, place_pieces, stored_values
from staticad.compiler.control import add_branch, add_loop
from staticad.compiler.fusion import fuse
from staticad.compiler.kernels import Machine, Region, Schedule, Step
from staticad.compiler.legalize import legalize
from staticad.compiler.memory import CACHE_LINE, place_buffers
from staticad.compiler.rows import Stage, find_stages, work
from staticad.compiler.scopes import ProgramScope, TileScope
from staticad.compiler.traffic import streams, with_prefetches
from staticad.compiler.views import Buffer, Space, View, base_of, dense_strides
from staticad.ir import BOOL, Dim, Graph, Node, sizes
from staticad.transforms import control

STATUS_BYTES = CACHE_LINE  # The workspace starts with a word in which kernels report a failed check.

_L1_BUDGET, _L2_BUDGET = 32 << 10, 400 << 10
_SCRATCH_GAP = 4096  # Bytes. A core reads ahead to the end of a page, and would take lines from the next thread.
_MOST_ROWS = 512
_WIDE_ROW = 128  # Elements along the last axis, from which on a row fills the vectors by itself.
_MOST_CHUNKS = 64
_LEAST_CHUNK_WORK = 1 << 17
_WORK_PER_PARTIAL_SUM = 128  # Keeps clearing and combining the partial sums cheap beside the chunk's own work.


def make_schedule(graph: Graph, machine: Machine) -> Schedule:
    arguments = [
        View(Buffer(Space.ARGUMENT, node.dtype, place=place), node.shape, dense_strides(node.shape))
        for place, node in enumerate((*graph.inputs, *graph.outputs))
    ]
    constants = bytearray()
    steps = _Scheduler(machine, constants).steps(graph, arguments[: len(graph.inputs)], arguments[len(graph.inputs) :])
    return Schedule(steps, constants, place_buffers(steps, Space.WORKSPACE, STATUS_BYTES))


class _Scheduler:
    def __init__(self, machine: Machine, constants: bytearray) -> None:
        self._machine, self._constants = machine, constants
        self._positions = (f"loop.{number}" for number in itertools.count())

    def steps(self, graph: Graph, inputs: Sequence[View], outputs: Sequence[View]) -> list[Step]:
        """The steps that compute `graph` into `outputs`, which are dense."""
        graph = legalize(graph)
        stages = find_stages(graph, tiled=not self._machine.is_gpu)
        home = {node: stage for stage in stages for node in stage.nodes}
        exported = set(graph.outputs)
        for node, stage in home.items():
            exported.update(base for base in map(base_of, node.inputs) if home.get(base) is not stage)
        targets = [
            View(view.buffer, y.shape, dense_strides(y.shape), view.offset)
            for y, view in zip(graph.outputs, outputs, strict=True)
        ]
        scope = ProgramScope(zip((*graph.inputs, *graph.outputs), (*inputs, *targets), strict=True), self._constants)
        scope.packs = not self._machine.is_gpu
        for stage in stages:
            if stage.rows is None:
                place_pieces(scope, stage)

        def nested(node: Node, operands: list[View], results: list[View]) -> None:
            if node.op is control.loop:
                add_loop(scope, node, operands, results, next(self._positions), self.steps)
            else:
                add_branch(scope, node, operands, results, self.steps)

        for stage in stages:
            if stage.rows is None:
                StageWriter(scope, stage, fuse(stage), exported).write(nested)
            else:
                _add_region(scope, stage, stage.rows, exported, self._machine)
        return scope.steps


def _add_region(program: ProgramScope, stage: Stage, rows: Dim, exported: set[Node], machine: Machine) -> None:
    groups = fuse(stage)
    row_bytes = _live_bytes(stage, groups, exported) // sizes.estimate(rows) + 1
    rows_in_lanes = not _has_wide_rows(stage)
    tile = _tile_size(stage, rows, row_bytes, machine.vector_bytes, rows_in_lanes)
    chunks = _chunk_count(stage, rows, tile)
    scope = TileScope(program, stage, exported, tile, chunks, rows_in_lanes=rows_in_lanes)
    StageWriter(scope, stage, groups, exported).write()
    used = place_buffers(scope.runs.calls, Space.SCRATCH, place_buffers(scope.per_tile, Space.SCRATCH))
    sent, used = streams(scope.per_tile, scope.exports, tile, used)
    scratch_bytes = 0 if used == 0 else used + _SCRATCH_GAP
    scratch = Buffer(Space.WORKSPACE, BOOL, scratch_bytes * machine.threads())
    per_tile = with_prefetches(scope.per_tile, tile)
    program.steps.append(
        Region(rows, tile, chunks, scope.per_chunk, per_tile, scope.runs, scratch, scratch_bytes, sent)
    )
    program.steps += scope.combinations


def _live_bytes(stage: Stage, groups: Sequence[Sequence[Node]], exported: set[Node]) -> int:
    """The most memory that the stage's values would hold at once if it were not tiled."""
    changes = [0] * (len(groups) + 1)
    last_use = stored_values(groups, exported)
    for position, group in enumerate(groups):
        for node in group:
            if node in last_use and stage.nodes[node].output is not None:
                nbytes = sizes.estimate(*node.shape) * node.dtype.itemsize
                changes[position] += nbytes
                changes[last_use[node] + 1] -= nbytes
    sources = {
        x
        for node, tiling in stage.nodes.items()
        for x, axis in zip(node.inputs, tiling.operands, strict=True)
        if axis is not None
    }
    loaded = max(sizes.estimate(*x.shape) * x.dtype.itemsize for x in sources)
    return max(itertools.accumulate(changes)) + loaded


def _has_wide_rows(stage: Stage) -> bool:
    """Whether most work runs along a long last axis. Such arrays are best left in their own order."""
    balance = 0
    for node, tiling in stage.nodes.items():
        x, axis = (node, tiling.output) if node.op is prims.dot else (node.inputs[-1], tiling.operands[-1])
        wide = axis != x.ndim - 1 and sizes.estimate(x.shape[-1]) >= _WIDE_ROW
        balance += work(node) if wide else -work(node)
    return balance > 0


def _tile_size(stage: Stage, rows: Dim, row_bytes: int, vector_bytes: int, rows_in_lanes: bool) -> int:
    """Elementwise work likes a tile that fits in L1. Products need more rows, to reuse each weight."""
    has_products = any(node.op is prims.dot for node in stage.nodes)
    lanes = vector_bytes // 4
    tile = lanes if rows_in_lanes else 8 if has_products else 1
    while 2 * tile <= min(_MOST_ROWS, max(sizes.estimate(rows) // 4, 2 * lanes)):
        wanted = 4 * lanes if has_products else 2 * lanes if rows_in_lanes else 0
        if 2 * tile * row_bytes > (_L2_BUDGET if tile < wanted else _L1_BUDGET):
            break
        tile *= 2
    return tile


def _chunk_count(stage: Stage, rows: Dim, tile: int) -> Dim:
    """It depends on the problem alone, never on the threads, since it fixes the order of the sums."""
    totals = {stage.totals.get(node, node) for node, tiling in stage.nodes.items() if tiling.output is None}
    least_work = max(_LEAST_CHUNK_WORK, _WORK_PER_PARTIAL_SUM * sum(sizes.estimate(*total.shape) for total in totals))
    row_work = sum(map(work, stage.nodes)) // sizes.estimate(rows) + 1
    least_rows = max(tile, least_work // row_work)
    return sizes.minimum(sizes.maximum(rows // least_rows, 1), _MOST_CHUNKS)
