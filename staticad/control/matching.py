"""Making the two sides of a branch, or what enters and leaves a step of a loop, agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad import prims
from staticad.frontend.program import Program
from staticad.frontend.tracing import node_of
from staticad.func._application import Nodes
from staticad.func._arguments import MismatchError
from staticad.ir import DType, Node, sizes
from staticad.ops import auxiliary
from staticad.ops.arguments import agree

_RANKS = {"b": 0, "i": 1, "f": 2}


def is_number(leaf: Any) -> bool:
    """Python's numbers have no precision of their own."""
    return type(leaf) in (bool, int, float)


def adapted(x: Node, leaf: Any, dtype: DType) -> Node:
    """`x`, the node of `leaf`, in `dtype` if `leaf` is a Python number that this holds."""
    fits = is_number(leaf) and _RANKS[x.dtype.kind] <= _RANKS[dtype.kind] and x.dtype != dtype
    return prims.cast.twin.bind(x, dtype=dtype) if fits else x


def matched(got: Nodes, leaves: Sequence[Any], like: Nodes, complaint: str) -> list[Node]:
    """`got`, the nodes of `leaves`, in exactly the types of `like`. `complaint` has places for the two sides."""
    nodes = list(map(adapted, got.leaves, leaves, (x.dtype for x in like.leaves)))
    pairs = list(zip(nodes, like.leaves, strict=False))
    if got.structure != like.structure or any(a.dtype != b.dtype or agree(a, b.shape) is None for a, b in pairs):
        raise MismatchError(f"{complaint.format(like, got)}; the structure, shapes and dtypes must be the same")
    return [a if a.type == b.type else auxiliary.fitted(a, b.shape, b.dtype) for a, b in pairs]


def predicate(program: Program, value: Any) -> Node:
    node = node_of(program, value)
    if node.dtype.kind != "b" or sizes.product(node.shape) != 1:
        raise MismatchError(
            f"the condition must be one bool, got {node.type}; reduce it with any() or all(), or map over it with"
            " func.vmap, or choose element by element with where()"
        )
    return prims.reshape.twin.bind(node, shape=()) if node.shape else node
