"""Work that depends on how often the solution is differentiated, which is known only when the program is lowered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from staticad import func
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.tracing import Recording, binders_like
from staticad.frontend.trees import Values
from staticad.frontend.values import Kind, Value
from staticad.ir import INT64, Body, Node, TensorType, placeholder
from staticad.scipy._solving import nan_unless
from staticad.transforms import blocks, requests


def _handle(node: Node) -> Any:
    return (trace_for() or default_main_program()).new_handle(Value(node, Kind.ARRAY))


def over_lower_orders(
    update: Callable[[Node, Any], Any], carries: Any, first: int, last: int | None, usual: int
) -> Any:
    """`carries = update(order, carries)`, for each order from `first` to `last` that is below the highest derivative.

    If the program takes none, that is taken to be the `usual` one.
    """
    trace = trace_for() or default_main_program()
    recording, order, given = Recording(trace), placeholder(TensorType((), INT64)), Values.of(trace, carries)
    binders = binders_like(Values(given.structure, [leaf._replace(exact=None) for leaf in given.leaves]))
    updated = recording.call("solve_ivp", lambda xs: update(order, xs), binders, parse=Values.of)
    with at_user_line("solve_ivp"):
        body, types = Body([order, *binders.nodes], recording.outputs(updated.nodes)), [x.type for x in given.nodes]
        nodes = blocks.lower_orders(given.nodes, [body], types, first=first, last=last, usual=usual)
        return updated.holding(nodes).handles(trace)


def pushed(outputs: Sequence[Any], seeds: dict[Node, Node], order: Node | None = None) -> list[Any]:
    """The derivatives of `outputs` as some nodes move along their `seeds`: the first, or of an `update`'s order."""
    nodes = [x._node for x in outputs]
    request, extra = (requests.jvp, []) if order is None else (requests.repeated_jvp, [order])
    with at_user_line("solve_ivp"):
        made = request(requests.Operands(nodes, list(seeds), [*seeds.values(), *extra], ()), prim=False)
        return list(map(_handle, made))


@func.custom_jvp
def trusted_to(x: Any, order: Any) -> Any:
    """`x`, whose derivatives beyond that `order` are NaN."""
    return x


@trusted_to.defjvp
def _trusted_to_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    x, order = primals
    return x, tangents[0] * trusted_to(1 + 0.0 * np.nan_to_num(x), order - 1) * nan_unless(order > 0)
