"""Slices with traced bounds, such as `x[i : i + 3]`. Their length has to follow from how the bounds were computed."""

from __future__ import annotations

from collections import defaultdict
from operator import attrgetter
from typing import Any

from staticad import prims
from staticad.frontend.trace import Handle
from staticad.ir import INPUT, Dim, Node, sizes
from staticad.ops import Original, arithmetic, auxiliary
from staticad.ops.arguments import integer

_DEEPEST_COMPARED = 12  # Levels of two expressions that were written out twice.
_COPIES = (arithmetic.assign, arithmetic.clone, arithmetic.cast, prims.cast.twin, auxiliary.whole_number)
_SIGNS = {arithmetic.add: (1, 1), arithmetic.subtract: (1, -1), arithmetic.neg: (-1,)}


def is_traced_slice(item: Any) -> bool:
    return isinstance(item, slice) and (isinstance(item.start, Handle) or isinstance(item.stop, Handle))


def window(start: Node | None, stop: Node | None, step: Any) -> Any:
    """The item of an index for `start:stop:step`."""
    step = 1 if step is None else integer(step, "a slice's step")
    if step == 0:
        raise ValueError("a slice's step must not be zero")
    for bound in filter(None, (start, stop)):
        if bound.dtype.kind != "i" or sizes.product(bound.shape) != 1:
            raise TypeError(f"a slice's bound must be one integer, got {bound.type}")
    apart = None if start is None or stop is None else distance(start, stop)
    if apart is None:
        raise TypeError(
            "a slice with a traced bound needs a length that is known when the program is built, as in x[i : i + 3];"
            " make the length static, or select with where(arange(n) < i, x, 0)"
        )
    if sizes.at_most(apart * step, -1):
        raise ValueError("a slice with traced bounds runs against its step; swap them")
    return slice(0, 0) if apart == 0 else (start, apart, step)


def distance(start: Node, stop: Node) -> Dim | None:
    """`stop - start`, if all that is traced cancels in it.

    Both are written as sums of multiples of older nodes, the newest first, and only as far back as they differ.
    """
    total: Dim = 0
    pending: defaultdict[Node, Dim] = defaultdict(int, {stop: 1})
    pending[start] -= 1
    opaque: defaultdict[Node, Dim] = defaultdict(int)
    while pending:
        node = max(pending, key=attrgetter("serial"))
        factor, terms = pending.pop(node), _terms(node)
        if factor == 0:
            continue
        if terms is None:
            opaque[next((x for x in opaque if _are_alike(x, node, _DEEPEST_COMPARED)), node)] += factor
        for multiple, term in terms or ():
            if isinstance(term, Node):
                pending[term] += factor * multiple
            else:
                total += factor * multiple * term
    return total if all(factor == 0 for factor in opaque.values()) else None


def _terms(node: Node) -> list[tuple[Dim, Node | Dim]] | None:
    """The integer `node` as a sum of multiples of its operands."""
    if node.op.multiple_results or node.dtype.kind != "i":
        return None
    if (known := _known(node)) is not None:
        return [(1, known)]
    if node.op in _COPIES:
        return [(1, node.inputs[0])] if node.inputs[0].dtype.kind == "i" else None
    if not isinstance(node.op, Original):
        return None
    operands = list(node.op.arguments(node.inputs, node.attrs).values())
    if node.op in _SIGNS:
        return list(zip(_SIGNS[node.op], operands, strict=True))
    if node.op is arithmetic.multiply:
        for factor, other in (operands, operands[::-1]):
            if (known := _known(factor)) is not None:
                return [(known, other)]
    return None


def _known(x: Node | Dim) -> Dim | None:
    while isinstance(x, Node) and x.op in _COPIES:
        x = x.inputs[0]
    if not isinstance(x, Node):
        return x
    if x.op is prims.constant.twin and x.dtype.kind == "i" and sizes.product(x.shape) == 1:
        return int(x.attrs["value"].array.item())
    return x.attrs["size"] if x.op is prims.size_value.twin else None


def _are_alike(a: Node, b: Node, depth: int) -> bool:
    if a is b:
        return True
    if not depth or a.op is INPUT or (a.op, a.types, len(a.inputs)) != (b.op, b.types, len(b.inputs)):
        return False
    return a.attrs == b.attrs and all(_are_alike(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs, strict=True))
