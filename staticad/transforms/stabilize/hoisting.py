"""Taking the last op of a mapped or scanned function out of it, where the rules for a loss can see it."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.ir import Node, pack, results
from staticad.ops import exponential
from staticad.ops.arguments import some_axes
from staticad.transforms import blocks
from staticad.transforms.stabilize.matching import exposed


def _last_op(y: Node) -> Node | None:
    return y if y.op is exponential.softmax else exposed(y, prims.sigmoid, prims.exp)


def _applied(op: Node, stacked: Node) -> Node:
    if op.op is not exponential.softmax:
        return op.with_inputs([stacked])
    axes = some_axes(op.attrs.get("axis", -1), op.ndim)
    return exponential.softmax.record({"x": stacked, "axis": tuple(axis - op.ndim for axis in axes)})


def with_last_ops_outside(block: Node, operands: Sequence[Node]) -> Node:
    """`block` on `operands`, of which the last are the outputs of its body."""
    first = len(operands) - len(block.types)
    lasts: dict[int, Node] = {}
    if block.op in (blocks.vmap, blocks.scan, blocks.checkpoint):
        stacked = range(block.attrs.get("carries", 0), len(block.types))
        lasts = {i: last for i in stacked if (last := _last_op(operands[first + i]))}
    inner = [lasts[i - first].inputs[0] if i - first in lasts else x for i, x in enumerate(operands)]
    new = Node(block.op, tuple(inner), block.attrs, block.source)
    return pack.bind(*(_applied(lasts[i], y) if i in lasts else y for i, y in enumerate(results(new))))
