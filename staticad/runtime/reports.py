"""What the compiler chose for a program, and where a run's time goes."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from staticad.compiler.schedule import make_schedule
from staticad.compiler.summary import line_of, name_of, summary
from staticad.compiler.tilings import work
from staticad.engines import Engine, get_engine
from staticad.frontend.cells import Cell
from staticad.ir import INPUT, Array, Node
from staticad.runtime.code import Constants
from staticad.runtime.compiled import Compiled
from staticad.runtime.task import Task

_ROWS_SHOWN = 15
_PROFILE_SECONDS = 0.25


def explanation(task: Task, engine: Engine, earlier_notes: Mapping[Node, str]) -> str:
    """`earlier_notes` tell how `orig2prim` expanded the derivatives."""
    notes = dict(earlier_notes) if task.derived else {}
    graph, _ = task.lowered(engine, notes)
    choices = Counter(
        f"{line_of(node.source)} {node.source.called if node.source else ''}: {note}" for node, note in notes.items()
    )
    lines = ["Derivatives:"] if notes else []
    lines += [f"  {text} ({n} times)" if n > 1 else f"  {text}" for text, n in choices.items()]
    lines.append(f"Graph: {sum(node.op is not INPUT for node in graph.all_nodes()):,} ops")
    machine = getattr(engine, "machine", None)
    return "\n".join(
        lines + (["Kernels: one for each op"] if machine is None else summary(make_schedule(graph, machine)))
    )


def profile(task: Task, chosen: Engine, arrays: Sequence[Any], stored: Mapping[Cell, Array]) -> str:
    """Ticks become seconds by the runs' total time. A fused kernel's time is shared among its ops by their costs."""
    from staticad.engines.native.engine import TimingEngine  # Loading LLVM is left until a program needs it.

    if chosen is not get_engine("native"):
        raise RuntimeError(
            "only the native engine can be profiled; use Executor(engine='native'), or arrays on the CPU"
        )
    engine, by_node = TimingEngine(), {cell.node: Cell(cell.name, array) for cell, array in stored.items()}
    # Copies of the cells are read and none is written, so the program's parameters and random keys stay.
    compiled = Compiled(task, [by_node[x] for x in task.stored], [], engine, Constants.ALL)
    compiled.run(arrays)
    engine.ticks[:], runs, start = 0, 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _PROFILE_SECONDS or not runs:
        compiled.run(arrays)
        runs += 1
    by_line: defaultdict[str, float] = defaultdict(float)
    by_kernel: defaultdict[str, float] = defaultdict(float)
    for call, share in zip(engine.calls, engine.ticks / max(engine.ticks.sum(), 1), strict=True):
        costs: Counter[str] = Counter()
        for node in call.origins:
            if node.source is not None:
                costs[f"{line_of(node.source)} {node.source.role}"] += _cost(node)
        costs = costs or Counter(["moving data"])
        for origin, cost in costs.items():
            by_line[origin] += share * cost / costs.total()
        by_kernel[f"{name_of(call)}  {costs.most_common(1)[0][0]}{', ...' if len(costs) > 1 else ''}"] += share

    def table(heading: str, shares: Mapping[str, float]) -> list[str]:
        rows = sorted(shares.items(), key=lambda row: -row[1])
        if rest := rows[_ROWS_SHOWN:]:
            rows[_ROWS_SHOWN:] = [(f"{len(rest)} others", sum(share for _, share in rest))]
        return [heading, *(f"  {share:6.1%} {share * elapsed / runs * 1e6:12,.1f} us  {name}" for name, share in rows)]

    total = f"{elapsed / runs * 1e6:,.1f} us a run, on one thread"
    return "\n".join([total, *table("By line:", by_line), *table("By kernel:", by_kernel)])


def _cost(node: Node) -> int:
    return 1 if node.op.multiple_results else 1 + work(node)
