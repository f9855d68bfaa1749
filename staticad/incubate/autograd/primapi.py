"""The derivatives of Variables, and the rewriting of chosen ops into primitives, where Paddle has them."""

from collections.abc import Sequence, Set

from staticad.autograd import forward_grad, grad, orig2prim
from staticad.frontend.program import Block

__all__ = ["forward_grad", "grad", "to_prim"]


def to_prim(
    blocks: Block | Sequence[Block], blacklist: Set[str] = frozenset(), whitelist: Set[str] = frozenset()
) -> None:
    """`orig2prim` for the ops whose type is in `whitelist`, or for all if that is empty; but none in `blacklist`."""
    for name, types in {"blacklist": blacklist, "whitelist": whitelist}.items():
        if not isinstance(types, Set):
            raise TypeError(f"{name} must be a set of op types, got {type(types).__name__}")
    for block in blocks if isinstance(blocks, Sequence) else [blocks]:
        others = {op.type for op in block.ops} - whitelist if whitelist and isinstance(block, Block) else set()
        orig2prim(block, others | blacklist)
