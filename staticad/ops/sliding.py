"""The arguments that convolutions, pools and resizing share: the order of the axes, and a setting for each of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from staticad.ir import Dim, Node, show_shape, sizes
from staticad.ops.arguments import integer, length

PerAxis: TypeAlias = Any  # A number for all spatial axes, or a list with an item for each.

FORMATS = {1: ("NCL", "NLC", "NCW", "NWC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class Layout:
    """Where the channels and the spatial `axes` of a batch are."""

    def __init__(self, x: Node, data_format: str) -> None:
        if data_format not in FORMATS.get(x.ndim - 2, ()):
            raise ValueError(f"shape {show_shape(x.shape)} does not have the axes of data_format {data_format!r}")
        self.channel = data_format.index("C")
        self.axes = [axis for axis in range(1, x.ndim) if axis != self.channel]
        self.lengths = [x.shape[axis] for axis in self.axes]

    def each(self, given: PerAxis, name: str, convert: Callable[[Any, str], Any] = integer) -> list[Any]:
        items = given if isinstance(given, Sequence) else [given] * len(self.axes)
        if len(items) != len(self.axes):
            raise ValueError(f"{name} must be a number or a list of {len(self.axes)}, got {given!r}")
        return [convert(item, name) for item in items]

    def positive(self, given: PerAxis, name: str) -> list[int]:
        numbers = self.each(given, name)
        if min(numbers) < 1:
            raise ValueError(f"{name} must be at least 1, got {given!r}")
        return numbers

    def margins(self, padding: PerAxis | str, spans: Sequence[Dim], steps: Sequence[int]) -> list[tuple[Dim, Dim]]:
        """Before and after each spatial axis, for windows that cover `spans` elements and lie `steps` apart."""
        if isinstance(padding, str):
            if padding.upper() not in ("SAME", "VALID"):
                raise ValueError(f"padding must be 'SAME', 'VALID' or numbers, got {padding!r}")
            return [
                _same_margins(n, span, step) if padding.upper() == "SAME" else (0, 0)
                for n, span, step in zip(self.lengths, spans, steps, strict=True)
            ]
        margins = [(length(before, "padding"), length(after, "padding")) for before, after in self._pairs(padding)]
        if any(sizes.at_most(n, -1) for pair in margins for n in pair):
            raise ValueError(f"padding must not be negative, got {padding!r}")
        return margins

    def _pairs(self, padding: PerAxis) -> Sequence[Any]:
        count = len(self.axes)
        if isinstance(padding, Sequence) and all(isinstance(item, Sequence) and len(item) == 2 for item in padding):
            if len(padding) == count:
                return padding
            if len(padding) != count + 2 or any(n != 0 for n in (*padding[0], *padding[self.channel])):
                raise ValueError(f"padding must have a pair for each axis, with none on batch and channel: {padding!r}")
            return [padding[axis] for axis in self.axes]
        if isinstance(padding, Sequence) and len(padding) == 2 * count:
            return list(zip(padding[::2], padding[1::2], strict=True))
        return [(n, n) for n in self.each(padding, "padding", length)]


def _same_margins(n: Dim, span: Dim, step: int) -> tuple[Dim, Dim]:
    total = sizes.maximum((sizes.ceil_div(n, step) - 1) * step + span - n, 0)
    return total // 2, total - total // 2


def window_count(n: Dim, span: Dim, step: int, margins: tuple[Dim, Dim], *, ceil_mode: bool = False) -> Dim:
    """With `ceil_mode`, the last window may stick out."""
    room = n + sizes.total(margins) - span
    count = (sizes.ceil_div(room, step) if ceil_mode else room // step) + 1
    if sizes.at_most(count, 0):
        raise ValueError(f"a window of {span} elements does not fit on an axis of {n} with padding {list(margins)}")
    return count
