"""Rewriting a Program into primitives and back."""

from __future__ import annotations

from collections.abc import Collection

from staticad.frontend.program import Block, Program, default_main_program


def _program(block: Block | None) -> Program:
    if not isinstance(block, Block | None):
        raise TypeError(f"expected a block, such as program.global_block(), got {type(block).__name__}")
    return default_main_program() if block is None else block.program


def _types(blacklist: Collection[str] | None) -> set[str]:
    return {blacklist} if isinstance(blacklist, str) else set(blacklist or ())


def orig2prim(block: Block | None = None, blacklist: Collection[str] | None = None) -> None:
    """Rewrite the program into primitives, derivative ops included, but for ops whose type is in `blacklist`.

    Variables stay valid, and later derivatives still start from the program as it was built.
    """
    _program(block).to_primitives(_types(blacklist))


def prim2orig(block: Block | None = None, blacklist: Collection[str] | None = None) -> None:
    """Rewrite each primitive into an original op, but for those whose type is in `blacklist`."""
    _program(block).to_originals(_types(blacklist))
