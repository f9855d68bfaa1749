"""From a task to an engine's executable: off the shelf if it is there, and else by lowering and compiling."""

from __future__ import annotations

from typing import Any, NamedTuple

from staticad.engines import Engine, Executable
from staticad.engines.base import Description, Storing
from staticad.engines.failures import check_lines, failures_at
from staticad.frontend.collecting import with_fewer_collections
from staticad.ir import Graph
from staticad.runtime import shelf
from staticad.runtime.fingerprint import Fingerprint
from staticad.runtime.notice import announced
from staticad.runtime.tapes import Growing, compile_with_tapes
from staticad.runtime.task import Task
from staticad.transforms.control import is_tape
from staticad.transforms.sizing import equal_symbols, symbols_in


class Built(NamedTuple):
    executable: Executable
    used: list[int]  # The positions of the task's inputs that it reads.
    symbols: set[str]  # The sizes that it must be told.
    graph: Graph | None  # What was compiled, if the task is `checked`.


@with_fewer_collections
def built(task: Task, engine: Engine) -> Built:
    if not isinstance(engine, Storing) or (fingerprint := _fingerprint(task, engine)) is None:
        return _compiled(task, engine)[0]
    if found := _fetched(fingerprint, engine):
        return found
    made, graph = _compiled(task, engine)
    _store(fingerprint, engine, made, graph)
    return made


def _compiled(task: Task, engine: Engine) -> tuple[Built, Graph]:
    with announced():
        graph, used = task.lowered(engine)
        executable = compile_with_tapes(graph, engine)
    symbols = {symbol for symbol in symbols_in(graph.all_nodes()) if not is_tape(symbol)}
    return Built(executable, used, symbols, graph if task.checked else None), graph


def _fingerprint(task: Task, engine: Storing) -> Fingerprint | None:
    target = engine.target()
    if target is None or task.checked:
        return None
    aliases = tuple(sorted(equal_symbols(task.needs).items()))
    options = ("code", target, task.ranks, bool(task.derived), aliases)
    return shelf.fingerprint_of([*task.fed, *task.stored], task.derived or task.outputs, *options)


def _store(fingerprint: Fingerprint, engine: Storing, made: Built, graph: Graph) -> None:
    executable = made.executable
    tapes: tuple[Any, ...] = ()
    if isinstance(executable, Growing):
        tapes, executable = (executable.tapes, executable.nbytes), executable.executable
    description, lines, checks = engine.describe(executable), fingerprint.lines, check_lines(graph)
    if description is not None and all(line in lines for own in checks.values() for line in own):
        places = tuple((status, tuple(lines[line] for line in own)) for status, own in checks.items())
        facts = (tuple(made.used), tuple(sorted(made.symbols)), places, tapes, description.facts)
        shelf.put(fingerprint, Description(facts, description.data))


def _fetched(fingerprint: Fingerprint, engine: Storing) -> Built | None:
    stored = shelf.get(fingerprint)
    if stored is None:
        return None
    (used, symbols, places, tapes, facts), lines = stored.facts, list(fingerprint.lines)
    failures = failures_at({status: [lines[i] for i in own] for status, own in places})
    executable = engine.restore(Description(facts, stored.data), failures)
    if executable is None:
        return None
    return Built(Growing(executable, *tapes) if tapes else executable, list(used), set(symbols), None)
