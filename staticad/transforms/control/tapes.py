"""The symbolic sizes that stand for the lengths of histories which only the run decides."""

from __future__ import annotations

import numpy as np

from staticad.ir import Array, Dim, sizes

_TAPE = "tape "  # No input's length is named like this.


def new_tape(number: int) -> Dim:
    """The room for the history of a loop of unknown length. A run that fills it gets more."""
    return sizes.symbol(f"{_TAPE}{number}")


def is_tape(symbol: str) -> bool:
    return symbol.startswith(_TAPE) and symbol.removeprefix(_TAPE).isdecimal()


class TapeFull(Exception):
    def __init__(self, symbol: str) -> None:
        self.symbol = symbol


def give_up(symbol: str, full: int) -> int:
    raise TapeFull(symbol)


def padded(array: Array, shape: tuple[int, ...]) -> Array:
    """`array` with each axis at least as long as in `shape`. What is the same all along a tape stays so."""
    if array.shape == shape:
        return array
    return np.pad(array, [(0, max(new - old, 0)) for old, new in zip(array.shape, shape, strict=True)], "edge")
