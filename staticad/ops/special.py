"""The op by which `staticad.scipy.special` reaches its primitives."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.ir import FLOAT64, Node
from staticad.ops.arguments import promote
from staticad.ops.original import original


@original(namespaces=())
def special(function: str, operands: Sequence[Node]) -> Node:
    """The special function of that name, elementwise. It is computed in float64, whatever the dtype."""
    if function not in prims.special.FUNCTIONS:
        raise ValueError(f"there is no special function {function!r}; the program may need a newer staticad")
    formula, count = prims.special.FUNCTIONS[function]
    if len(operands) != count:
        raise TypeError(f"{function} takes {count} operands, got {len(operands)}")
    given = promote(*operands, to_float=True)
    return prims.cast(formula(*prims.conform(*(prims.cast(x, FLOAT64) for x in given))), given[0].dtype)
