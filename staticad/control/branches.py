"""`cond`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from staticad import tree
from staticad.control.matching import adapted, matched, predicate
from staticad.frontend.frames import Frame
from staticad.frontend.handles import Handle
from staticad.frontend.tracing import Recording, commit, variable
from staticad.frontend.variable import at_user_line
from staticad.func._application import Nodes
from staticad.func._arguments import checked_function
from staticad.ir import Body
from staticad.runtime.staging import program_of
from staticad.transforms import blocks


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
    return_names: Any = None,
) -> Any:
    """`true_fn()` if the one bool `pred` holds, else `false_fn()`. Both must give trees of the same types.

    Only the branch that is taken runs, and the other contributes nothing to any derivative.
    """
    program = program_of([pred])
    with at_user_line("cond"):
        functions = [(lambda: None) if f is None else checked_function(f) for f in (true_fn, false_fn)]
        known = program is None or not isinstance(pred, Handle)
        if known and (np.size(pred) != 1 or np.asarray(pred).dtype != bool):
            raise TypeError(f"the condition must be one bool, got {pred!r}")
    if program is None or known:
        return functions[not np.asarray(pred).item()]()
    with at_user_line("cond"):
        taken = predicate(program, pred)
    recordings, sides, leaves = [], [], []
    for function in functions:
        recordings.append(Recording(program, Frame()))
        with recordings[-1].open():
            value = function()
            with at_user_line("cond"):
                sides.append(Nodes.of(program, value))
        leaves.append(tree.leaves(value))
    cells = list(recordings[0].frame.written | recordings[1].frame.written)
    with at_user_line("cond"):
        first = list(map(adapted, sides[0].leaves, leaves[0], (y.dtype for y in sides[1].leaves)))
        like = Nodes(sides[0].structure, [*first, *sides[0].leaves[len(first) :]])
        second = matched(sides[1], leaves[1], like, "true_fn gives {}, but false_fn gives {}")
        bodies = []
        for recording, nodes in zip(recordings, (first, second), strict=True):
            states = [recording.frame.values.get(cell) or program._value_of(cell) for cell in cells]
            bodies.append(Body([recording.token], recording.outputs([*nodes, *states], lazy=True)))
        ys = blocks.cond([taken], bodies, [y.type for y in bodies[0].outputs])
        commit(program, cells, ys[len(first) :])
        return like.holding([variable(program, y) for y in ys[: len(first)]])
