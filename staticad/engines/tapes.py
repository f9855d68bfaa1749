"""The capacities of tapes during one run, which an engine raises when a loop has filled its tape."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from staticad.ir import Dim, sizes
from staticad.memory import require_memory


@dataclass
class Tapes:
    lengths: Mapping[str, int]  # Of all symbolic sizes. It is replaced, never changed.
    nbytes: Dim
    held: Any = None  # The engine's new memory, which has to last until the run ends.

    def double(self, symbol: str) -> Mapping[str, int]:
        """The new `lengths`. What the tapes hold will be copied, so there has to be room for the old ones too."""
        lengths = {**self.lengths, symbol: 2 * self.lengths[symbol]}
        need = sizes.evaluate(self.nbytes, self.lengths) + sizes.evaluate(self.nbytes, lengths)
        hint = f"; it has passed {self.lengths[symbol]:,} steps. Does the loop end? If so, checkpoint its body"
        require_memory(need, "the tape of a while_loop", hint)
        self.lengths = lengths
        return lengths


RUNNING: ContextVar[Tapes] = ContextVar("tapes")
