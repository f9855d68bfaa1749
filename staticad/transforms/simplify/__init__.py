"""Local rewrites that keep a graph's values and its derivatives, NaN and inf included.

A `SharingBuilder` offers `simplify` every new node, whose operands are therefore simple already. A
rule returns a replacement or None, and the first replacement wins.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from staticad import prims
from staticad.ir import Node, Op
from staticad.transforms.simplify import algebra, broadcasts, layout

_ELEMENTWISE = [op for op in prims.PRIMITIVES.values() if isinstance(op, prims.Elementwise)]
_REDUCTIONS = [op for op in prims.PRIMITIVES.values() if isinstance(op, prims.Reduction)]
_OF_MATRICES = [op for op in prims.PRIMITIVES.values() if isinstance(op, prims.matrices.MatrixFunction)]
_FOLDABLE = [op for op in prims.PRIMITIVES.values() if op.is_pure and op not in (prims.constant, prims.broadcast)]

_RULES: list[tuple[Callable[[Node], Node | None], Sequence[Op]]] = [
    (algebra.compress_constant, [prims.constant]),
    (algebra.drop_neutral, [prims.add, prims.sub, prims.mul, prims.div]),
    (algebra.settle_select, [prims.select]),
    (algebra.trivial_power, [prims.pow]),
    (layout.merge_reshapes, [prims.reshape, prims.assume_shape]),
    (broadcasts.merge_broadcasts, [prims.broadcast]),
    (broadcasts.past_elementwise, _ELEMENTWISE),
    (broadcasts.past_slice_or_concat, [prims.take_slice, prims.concat]),
    (broadcasts.past_indexing, [prims.gather, prims.scatter_add]),
    (broadcasts.past_transpose, [prims.transpose]),
    (broadcasts.past_reshape, [prims.reshape]),
    (broadcasts.past_reduction, _REDUCTIONS),
    (broadcasts.past_dot, [prims.dot, prims.convolve]),
    (broadcasts.past_matrix_function, _OF_MATRICES),
    (algebra.fold_constants, _FOLDABLE),
    (algebra.absorb_negation, [prims.add, prims.sub]),
    (algebra.cancel_involution, [prims.neg, prims.logical_not]),
    (layout.merge_transposes, [prims.transpose]),
    (layout.drop_unit_seed, [prims.dot]),
    (layout.transposes_into_dot, [prims.dot]),
    (layout.drop_needless_masks, [prims.dot]),
    (layout.merge_slices, [prims.take_slice]),
    (layout.merge_concats, [prims.concat]),
    (layout.add_piecewise, [prims.add]),
    (layout.add_to_last_batch, [prims.add]),
]
_RULES_BY_OP: dict[Op, list[Callable[[Node], Node | None]]] = {
    op: [rule for rule, ops in _RULES if op in ops] for op in prims.PRIMITIVES.values()
}


def simplify(node: Node) -> Node:
    for rule in _RULES_BY_OP.get(node.op, ()):
        replacement = rule(node)
        if replacement is not None:
            assert replacement.types == node.types, f"{rule.__name__} turned {node} into {replacement}"
            return replacement
    return node
