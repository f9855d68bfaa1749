"""Unrolling small fixed axes into scalars, after which views and copies vanish and constants fold."""

from staticad.compiler.unrolling.blocks import Block
from staticad.compiler.unrolling.choice import with_blocks

__all__ = ["Block", "with_blocks"]
