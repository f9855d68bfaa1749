"""What a Program knows of the objects that users hold."""

from __future__ import annotations

from typing import TYPE_CHECKING

from staticad.frontend.cells import Cell
from staticad.ir import Node

if TYPE_CHECKING:
    from staticad.frontend.program import Program


class Handle:
    """A user's name for a node. A parameter belongs to no Program, and can be used in any."""

    _is_sparse = False

    def __init__(self, node: Node, name: str, program: Program | None, cell: Cell | None = None) -> None:
        self._node, self._name, self._program, self._cell = node, name, program, cell

    @property
    def name(self) -> str:
        """The name under which it is listed, and can be fed or fetched."""
        return self._name
