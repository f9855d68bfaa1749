"""Reading the integers that a Variable holds before the program runs, since Paddle takes tensors as shapes and axes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from staticad import prims
from staticad.ir import INPUT, Array, Builder, Node, Op, Size, building, rewrite, sizes, toposort
from staticad.ops import creation
from staticad.transforms.decompose import decompose

# These work on arrays of symbolic sizes as they do on numbers.
_PLACING = (prims.broadcast, prims.concat, prims.gather, prims.reshape, prims.take_slice)
_COMBINING = (prims.add, prims.sub, prims.mul, prims.neg, prims.floor_divide, prims.reduce_sum, prims.recurrence)
_FORMULAS: Mapping[Op, Callable[..., Any]] = {
    prims.cast: lambda x: x,
    prims.check_divisor: lambda x: x,
    prims.maximum: sizes.maximum,
    prims.minimum: sizes.minimum,
    prims.remainder: lambda x, y: x - x // y * y,
}


def integers_of(node: Node) -> Any:
    """Nested lists of the integers and sizes in `node`, or None unless it is made of constants and shapes alone.

    Floats are never read: a derivative by one would be lost.
    """
    if node.dtype.kind != "i":
        return None
    made_from = toposort([node], lambda x: () if x.op is creation.numel else x.inputs)
    if any(x.op is INPUT for x in made_from):
        return None
    with building(Builder()):
        root = rewrite(made_from, decompose)[node]
    known: dict[Node, Array] = {}
    for x in toposort([root]):
        array = _elements(x, [known[operand] for operand in x.inputs])
        if array is None:
            return None
        is_symbolic = array.dtype == object and any(isinstance(n, Size) for n in array.flat)
        known[x] = array if is_symbolic else array.astype(x.dtype)
    return known[root].tolist()


def _elements(node: Node, operands: list[Array]) -> Array | None:
    op = node.op
    if not isinstance(op, prims.Primitive) or not op.is_pure or op.multiple_results or sizes.symbols(node.shape):
        return None
    if op is prims.size_value:
        return np.array(node.attrs["size"], object)
    if all(x.dtype != object for x in operands):
        with np.errstate(all="ignore"):
            return np.asarray(op.evaluate(*operands, **node.attrs))
    if node.dtype.kind != "i":
        return None
    if op in _COMBINING:
        operands = [x.astype(object) for x in operands]
    if op in _PLACING or op in _COMBINING:
        return np.array(op.evaluate(*operands, **node.attrs), object)
    if op in _FORMULAS:
        return np.array(np.frompyfunc(_FORMULAS[op], len(operands), 1)(*operands), object)
    return None
