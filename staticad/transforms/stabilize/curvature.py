"""The second derivatives of any elementwise function of `abs` or `norm`, where that is zero.

The chain rule multiplies `f''` by the square of the magnitude's slope. By convention that slope is 0, but from every
side its square is 1. So each op gets back the term `f''(0) / 2 * r ** 2`, with the square spelled smoothly. A function
whose kinks cancel, such as `(1 + r) * exp(-r)`, then has its true Hessian. Values and slopes stay as they are.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from staticad import prims
from staticad.ir import Node, derive_from, placeholder, substituted, toposort
from staticad.transforms.linear import linearize
from staticad.transforms.stabilize.kinks import as_magnitude, has_convention
from staticad.transforms.stabilize.matching import LONGEST_PATH, Facts, is_move

_MOST_MAGNITUDES = 4  # That are followed through one value.


class _Line(NamedTuple):
    """A value as `start + slope * r` near `r = 0`."""

    start: Node
    slope: Node
    missing: Node  # The smooth square less `r * r`: zero, but for the derivatives that the convention drops.
    distance: int = 0  # From the magnitude, in elementwise ops.


def _slope(y: Node | None, xs: Sequence[Node], slopes: Sequence[Node]) -> Node | None:
    flow = y and linearize([y], xs).apply([prims.Masked(slope) for slope in slopes])[0]
    return flow and flow.value


def _expanded(node: Node, lines: Sequence[_Line | None]) -> tuple[Node, Node | None, Node | None]:
    """An elementwise `node` at `r = 0`: its value, and its first two derivatives along the `lines` of its operands."""
    operands = [placeholder(x.type) if line else x for x, line in zip(node.inputs, lines, strict=True)]
    moving = {x: line for x, line in zip(operands, lines, strict=True) if line}
    xs, slopes = list(moving), [line.slope for line in moving.values()]
    first = _slope(value := node.with_inputs(operands), xs, slopes)
    second = _slope(first, xs, slopes)
    starts = {x: line.start for x, line in moving.items()}
    start, *derivatives = substituted([value, first or value, second or value], starts)
    derive_from(node)
    return start, first and derivatives[0], second and derivatives[1]


class Curvature:
    def __init__(self, outputs: Sequence[Node], facts: Facts, order: int) -> None:
        self._facts, self._order = facts, order
        self._measured = {x.inputs[0] for x in toposort(outputs) if has_convention(x)}
        self._new: dict[Node, Node] = {}
        self._lines: dict[Node, dict[Node, _Line]] = {}  # For each value, by the magnitudes at its shape.

    def needs(self, node: Node) -> Sequence[Node]:
        """What must be `restored` before `node` is."""
        magnitude = self._facts.magnitudes.get(node)
        return node.inputs if magnitude is None else [*node.inputs, magnitude.square]

    def restored(self, node: Node, new: Node) -> Node:
        """`new`, which is `node` on operands that have been restored, with the terms that it lacks."""
        incoming, lines, total = [self._lines_of(x) for x in node.inputs], {}, new
        if isinstance(node.op, prims.Elementwise) and node.dtype.kind == "f":
            near = {size: line for given in incoming for size, line in given.items() if line.distance < LONGEST_PATH}
            for size in sorted(near, key=lambda size: near[size].distance)[:_MOST_MAGNITUDES]:
                line = near[size]
                start, slope, second = _expanded(new, [given.get(size) for given in incoming])
                if slope:
                    lines[size] = _Line(start, slope, line.missing, line.distance + 1)
                if second:
                    # What it multiplies vanishes to first order, so its own derivatives count only from the third.
                    second = second if self._order > 2 else prims.stop_gradient(second)
                    where = prims.equal(size, 0) & (prims.abs(second) > 0) & (prims.abs(second) < math.inf)
                    total = total + prims.select(where, 0.5 * second * prims.cast(line.missing, node.dtype), 0)
        elif is_move(node):
            for size, line in incoming[0].items():
                moved = [new.with_inputs([x, *new.inputs[1:]]) for x in (size, line.start, line.slope, line.missing)]
                lines[moved[0]] = _Line(moved[1], moved[2], moved[3], line.distance)
        if node in self._measured:
            # It is the next state of a simulation, unless it is as close as the residual in a loss. To follow each
            # step's magnitudes through the later steps would cost several times the rest.
            lines = {size: line for size, line in lines.items() if line.distance == 1}
        self._new[node], self._lines[node] = total, lines
        return total

    def _lines_of(self, x: Node) -> dict[Node, _Line]:
        """Those of the magnitudes that `x` is a function of, among which it may be itself."""
        lines, new = self._lines.get(x, {}), self._new.get(x, x)
        magnitude = self._facts.magnitudes.get(x) or as_magnitude(new, self._facts)
        if magnitude is None or not magnitude.has_convention:
            return lines
        square = self._new.get(magnitude.square, magnitude.square)
        return {**lines, new: _Line(prims.zeros_like(x), prims.full(x.shape, 1, x.dtype), square - new * new)}
