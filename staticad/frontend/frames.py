"""What a Program keeps about each function that is being traced into it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from staticad import prims
from staticad.frontend.cells import Cell
from staticad.ir import Dim, Node


class Axis(NamedTuple):
    """A mapped axis with a name. `size` counts this rank's shards."""

    name: Hashable
    size: Dim
    ranks: prims.Ranks | None = None


@dataclass
class Frame:
    """A frame that is `isolated` sees states and random keys as inputs, whatever the frames around it did."""

    isolated: bool = False
    index: Node | None = None  # The number of the step or the row, which sets its random draws apart.
    axis: Axis | None = None
    entries: dict[Cell, Node] = field(default_factory=dict)  # What stands for each state's value on entry.
    values: dict[Cell, Node] = field(default_factory=dict)  # What a read of each state gives now.
    written: dict[Cell, None] = field(default_factory=dict)

    @property
    def writes(self) -> dict[Cell, Node]:
        return {cell: self.values[cell] for cell in self.written}
