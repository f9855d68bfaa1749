"""Trading the memory of reverse mode for time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from staticad import tree
from staticad.frontend.frames import Frame
from staticad.frontend.tracing import Layout, Recording, commit, node_of, variable
from staticad.frontend.variable import at_user_line
from staticad.func._arguments import checked_function
from staticad.ir import Body
from staticad.runtime.staging import program_of
from staticad.transforms import blocks


def checkpoint(f: Callable[..., Any], *, static_argnums: int | Sequence[int] = ()) -> Callable[..., Any]:
    """`f`, whose intermediates reverse mode computes again instead of keeping them.

    A `scan` of n steps inside it, or one whose step it is, is differentiated in memory that grows like `sqrt(n)`.
    `static_argnums` is JAX's, and changes nothing: every argument reaches `f` as it was given.
    """
    with at_user_line("checkpoint"):
        checked_function(f)

    @functools.wraps(f, updated=())
    def recomputed(*args: Any, **kwargs: Any) -> Any:
        program = program_of(tree.leaves((args, kwargs)))
        if program is None:
            return f(*args, **kwargs)
        recording = Recording(program, Frame())
        with recording.open():
            value = f(*args, **kwargs)
            with at_user_line("checkpoint"):
                leaves, layout = Layout.split(value)
                nodes, writes = [node_of(program, y) for y in leaves], recording.frame.writes
        with at_user_line("checkpoint"):
            body = Body([recording.token], recording.outputs([*nodes, *writes.values()], lazy=True))
            ys = blocks.checkpoint([node_of(program, True)], [body], [y.type for y in body.outputs])
            commit(program, list(writes), ys[len(nodes) :])
            return layout.filled([variable(program, y) for y in ys[: len(nodes)]])

    return recomputed
