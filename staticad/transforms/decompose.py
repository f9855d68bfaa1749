"""Replacing an original op by its primitives."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.ir import Node, rewrite, toposort
from staticad.ops import Original


def decompose(node: Node, operands: Sequence[Node], *, keep_composites: bool = False) -> Node:
    """`node` on new operands, in primitives."""
    op = node.op
    if isinstance(op, prims.Twin):
        return op.primitive.bind(*operands, **node.attrs)
    if not isinstance(op, Original) or (keep_composites and op.jvp_rule is not None):
        return node.with_inputs(operands)
    built = op.decompose(operands, node.attrs)
    if keep_composites:
        return built
    # The decomposition may call composite ops in its turn.
    newest = max((x.serial for x in operands), default=node.serial)
    inner = toposort([built], lambda x: x.inputs if x.serial > newest else ())
    if not any(isinstance(x.op, Original) for x in inner):
        return built
    return rewrite(inner, lambda x, new: decompose(x, new) if x.serial > newest else x)[built]
