"""Trading the memory of reverse mode for time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from staticad import tree
from staticad.frontend.conversion import value_of
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import trace_for
from staticad.frontend.tracing import Recording
from staticad.frontend.trees import Values
from staticad.func._arguments import checked_function
from staticad.func._transformed import transform
from staticad.ir import Body
from staticad.transforms import blocks


@transform
def checkpoint(f: Callable[..., Any], *, static_argnums: int | Sequence[int] = ()) -> Callable[..., Any]:
    """`f`, whose intermediates reverse mode computes again instead of keeping them.

    A loop of n steps inside it, or one whose step it is, is differentiated in memory that grows like `sqrt(n)`.
    `static_argnums` is JAX's, and changes nothing: every argument reaches `f` as it was given.
    """
    with at_user_line("checkpoint"):
        checked_function(f)

    def recomputed(*args: Any, **kwargs: Any) -> Any:
        trace = trace_for(tree.leaves((args, kwargs)))
        if trace is None:
            return f(*args, **kwargs)
        recording = Recording(trace, is_plain=True)
        result = recording.call("checkpoint", lambda: f(*args, **kwargs), parse=Values.among)
        with at_user_line("checkpoint"):
            body = Body([recording.token], recording.outputs([*result.nodes, *recording.written()], lazy=True))
            ys = blocks.checkpoint([value_of(trace, True).node], [body], [y.type for y in body.outputs])
            return recording.finish(result, ys)

    return recomputed
