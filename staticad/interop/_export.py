"""A Program as a Paddle program that stands on its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.frontend.program import Program
from staticad.ir import Graph, Node, Size, toposort
from staticad.runtime.feeds import missing
from staticad.runtime.selection import checked_program, input_names, nodes_of
from staticad.transforms.control import is_tape
from staticad.transforms.lower import lower
from staticad.transforms.sizing import equal_symbols, rename_sizes, requirements


def to_paddle(program: Program | None, inputs: Any, outputs: Any) -> Any:
    """A `paddle.static.Program` that computes `outputs` from `inputs`, derivatives and all.

    Parameters become constants with their current values, and no optimizer's step is taken. Inputs keep their
    names and unknown lengths. The result's `feed_vars` and `fetch_vars` are Paddle's values for the two lists.
    """
    from staticad.engines.paddle import Emitter, new_program

    program = checked_program(program)
    names, targets = input_names(program, inputs), nodes_of(program, outputs)
    fed = [program.inputs[name] for name in names]
    graph = Graph.of(lower(targets, optimize=True))
    for node in graph.all_nodes():
        if node.attrs.get("tape") and len(node.types) > node.attrs["carries"]:
            raise NotImplementedError(
                "reverse mode through a while_loop cannot be exported, since its tape grows by running again;"
                f" use forward mode or scan\n  {node.source}"
            )
    stored = [node for node in graph.inputs if node not in fed]
    for node in stored:
        if node not in program.cells:
            raise missing(node.attrs["name"], node)
    graph = rename_sizes(Graph((*fed, *stored), graph.outputs), equal_symbols(requirements(toposort(targets))))

    with new_program() as exported:
        emitter = Emitter(lambda symbol: _length(symbol, graph.inputs, feeds), strict=True)
        feeds = [emitter.declare(node, name) for node, name in zip(graph.inputs, names, strict=False)]
        for node, source in zip(graph.inputs[len(fed) :], stored, strict=True):
            emitter.fix(node, program.cells[source].array)
        exported.feed_vars, exported.fetch_vars = feeds, emitter.outputs(graph.outputs)
    return exported


def _length(symbol: str, inputs: Sequence[Node], feeds: Sequence[Any]) -> Any:
    import paddle

    if is_tape(symbol):  # Nothing is stored on it.
        return paddle.zeros([], "int64")
    for node, value in zip(inputs, feeds, strict=False):
        for axis, length in enumerate(node.shape):
            if isinstance(length, Size) and str(length) == symbol:
                return paddle.cast(paddle.shape(value)[axis], "int64")
    raise ValueError(f"the outputs depend on {symbol}, so that input must be among the inputs")
