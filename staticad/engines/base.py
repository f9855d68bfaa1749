"""The interface between the Executor and an engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from staticad.ir import Array, Graph

# Takes a dense, aligned array of the right type for each input, and writes to none of them.
# Returns a new array for each output. Several threads may call it at once.
Runner: TypeAlias = Callable[[Sequence[Array]], list[Array]]


class Executable(Protocol):
    def specialize(self, sizes: Mapping[str, int]) -> Runner:
        """Do the work that depends on the symbolic sizes but not on the data. It compiles nothing."""


class Engine(Protocol):
    @property
    def optimizes(self) -> bool:
        """Whether it wants a simplified graph of primitives alone, rather than the program as it was asked."""

    def compile(self, graph: Graph) -> Executable: ...
