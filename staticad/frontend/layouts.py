"""How NumPy would have laid a value out in memory, which decides whether reshaping it gives a view or a copy."""

from __future__ import annotations

from collections.abc import Sequence

from staticad.ir import Array, Node, sizes, toposort
from staticad.ops import arithmetic, indexing, linalg, shapes, updating


def long_axes(x: Node) -> list[sizes.Dim]:
    return [n for n in x.shape if n != 1]


def may_be_transposed(x: Node, known: dict[Node, bool]) -> bool:
    """NumPy lays out the result of most ops as their operands are, and that of an array index in ways of its own."""

    def models(node: Node) -> Sequence[Node]:
        is_fresh = node.op.multiple_results or node.op in (linalg.matmul, shapes.reshape, arithmetic.assign)
        if node in known or is_fresh or len(long_axes(node)) < 2:
            return ()
        return node.inputs[:1] if node.op is updating.setitem else node.inputs

    for node in toposort([x], models):
        sources = models(node)
        turns = node.op is shapes.transpose or (node.op is indexing.getitem and len(sources) > 1)
        known.setdefault(node, any(turns or known[source] for source in sources))
    return known[x]


def can_reshape(array: Array, shape: Sequence[int]) -> bool:
    """Whether that needs no copy."""
    try:
        array.reshape(shape, copy=False)
    except ValueError:
        return False
    return True
