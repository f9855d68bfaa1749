"""Making the parts of a stencil one elementwise expression, so that they fuse.

A slice of an elementwise value is that value of slices, and a padded array is its inside where a test of the position
holds. So each reader asks its operands for a *box*, which may reach outside them. Boxes travel up the graph until they
meet a value that is in memory anyway, or one that would cost more to compute for each box than to store.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from staticad import prims
from staticad.compiler.internal import copy, pick, shifted
from staticad.compiler.rounding import behind_extremes
from staticad.compiler.views import is_view
from staticad.ir import INPUT, Graph, Node, Shape, SharingBuilder, building, derive_from, sizes
from staticad.transforms.simplify.layout import LONG_AXIS, inside_of_padding

_FEWEST_ELEMENTS = 1024
_MOST_BOXES = 16
_MOST_REPEATED = 256  # Additions in the code, over all further boxes of a value.
_COST_OF_STORING = 24  # A value and reading it back, in additions.
_COMPARISONS = (prims.equal, prims.less, prims.less_equal)


class _Box(NamedTuple):
    start: Shape
    shape: Shape

    @staticmethod
    def around(node: Node) -> _Box:
        return _Box((0,) * node.ndim, node.shape)

    def moved(self, axis: int, steps: sizes.Dim) -> _Box:
        return _Box(prims.replaced(self.start, axis, self.start[axis] + steps), self.shape)

    def meets(self, axis: int, length: sizes.Dim) -> bool:
        start = self.start[axis]
        return not (sizes.at_most(length, start) or sizes.at_most(start + self.shape[axis], 0))


def with_stencils_fused(graph: Graph) -> Graph:
    if not any(_is_shift(node) or _is_padded(node) for node in graph.nodes):
        return graph
    boxes, in_memory = _boxes_to_compute(graph)
    parts: dict[tuple[Node, _Box], Node] = {}
    whole: dict[Node, Node] = {}

    def part(node: Node, box: _Box) -> Node:
        node, box = _past_shifts(node, box)
        return parts[node, box] if node in boxes else stored(node, box)

    def stored(node: Node, box: _Box) -> Node:
        if node.op is prims.broadcast and box != _Box.around(node):
            axes = node.attrs["axes"]
            own = _Box(*(tuple(numbers[axis] for axis in axes) for numbers in box))
            return prims.broadcast(stored(node.inputs[0], own), box.shape, axes)
        return _cut(whole[node], box)

    def computed(node: Node, box: _Box) -> Node:
        operands = [(stored if x in _edges(node) else part)(x, own) for x, own in _operand_boxes(node, box)]
        return _joined(node, box, operands) if node.op is prims.concat else node.with_inputs(operands)

    with building(SharingBuilder()):
        for node in graph.nodes:
            derive_from(node)
            if node in boxes:
                parts.update({(node, box): computed(node, box) for box in boxes[node]})
            elif _reads_boxes(node):
                whole[node] = node.with_inputs([part(x, _Box.around(x)) for x in node.inputs])
            elif node.op is INPUT:
                whole[node] = node
            elif _is_shift(node):
                if node in in_memory:
                    whole[node] = part(node, _Box.around(node))
            else:
                whole[node] = node.with_inputs([whole[x] for x in node.inputs])
    return Graph(graph.inputs, tuple(whole[y] for y in graph.outputs))


def _is_large(node: Node) -> bool:
    return sizes.estimate(*node.shape) >= _FEWEST_ELEMENTS


def _is_shift(node: Node) -> bool:
    if node.op is not prims.take_slice or node.attrs["step"] != 1:
        return False
    return _is_large(x := node.inputs[0]) and sizes.estimate(x.shape[node.attrs["axis"]]) >= LONG_AXIS


def _is_padded(node: Node) -> bool:
    return inside_of_padding(node) is not None and _is_large(node)


def _reads_boxes(node: Node) -> bool:
    """Whether its kernel can compute its operands, which then need no memory."""
    return isinstance(node.op, prims.Elementwise | prims.Reduction) and node.op is not copy


def _past_shifts(node: Node, box: _Box) -> tuple[Node, _Box]:
    while _is_shift(node):
        node, box = node.inputs[0], box.moved(node.attrs["axis"], node.attrs["start"])
    return node, box


def _operand_boxes(node: Node, box: _Box) -> Iterator[tuple[Node, _Box]]:
    if node.op is not prims.concat:
        return ((x, box) for x in node.inputs)
    return ((piece, box.moved(node.attrs["axis"], -start)) for start, piece in _pieces_met(node, box))


def _edges(node: Node) -> list[Node]:
    """Of a padded array. They are small, and are better not computed at every point."""
    return [x for i, x in enumerate(node.inputs) if i != inside_of_padding(node)] if node.op is prims.concat else []


def _pieces_met(concat: Node, box: _Box) -> list[tuple[sizes.Dim, Node]]:
    """With their starts. There is at least one, and the inside comes last."""
    axis, placed = concat.attrs["axis"], list(prims.placed_pieces(concat))
    inside = placed.pop(inside_of_padding(concat) or 0)
    met = [(start, x) for start, x in (*placed, inside) if box.moved(axis, -start).meets(axis, x.shape[axis])]
    return met or [inside]


def _joined(concat: Node, box: _Box, operands: list[Node]) -> Node:
    axis, value = concat.attrs["axis"], operands[0]
    for (start, piece), operand in list(zip(_pieces_met(concat, box), operands, strict=True))[1:]:
        low = start - box.start[axis]
        if operand is not value:
            value = pick.bind(operand, value, axis=axis, low=low, high=low + piece.shape[axis])
    return value


def _cut(x: Node, box: _Box) -> Node:
    """A view along the axes where `box` lies inside `x`, and a masked load along the others."""
    start = list(box.start)
    for axis, count in enumerate(box.shape):
        if sizes.at_most(0, start[axis]) and sizes.at_most(start[axis] + count, x.shape[axis]):
            x, start[axis] = prims.take_slice(x, axis, start[axis], count), 0
    return (
        x if _Box(tuple(start), box.shape) == _Box.around(x) else shifted.bind(x, start=tuple(start), shape=box.shape)
    )


def _boxes_to_compute(graph: Graph) -> tuple[dict[Node, list[_Box]], set[Node]]:
    """The nodes that are computed for each box that is asked of them; and those that are read from memory."""
    asked: defaultdict[Node, dict[_Box, None]] = defaultdict(dict)
    in_memory, compared, costs, chosen = set(graph.outputs), set[Node](), _costs(graph), dict[Node, list[_Box]]()
    extremes = set(behind_extremes(graph.nodes))
    for node in reversed(graph.nodes):
        if node.op in _COMPARISONS or (node in compared and (node in costs or is_view(node))):
            compared.update(node.inputs)
        boxes, is_compared = list(asked.pop(node, ())), node in compared or node in extremes
        if node in costs and node not in in_memory and _is_worth_repeating(node, boxes, costs[node], is_compared):
            chosen[node] = boxes
            wanted = [pair for box in boxes for pair in _operand_boxes(node, box) if pair[0] not in _edges(node)]
            in_memory.update(_edges(node))
        elif _reads_boxes(node):
            wanted = [(x, _Box.around(x)) for x in node.inputs]
        elif _is_shift(node):
            wanted = [(node, _Box.around(node))] if node in in_memory else []
        else:
            wanted = []
            in_memory.update(node.inputs)
        for x, box in itertools.starmap(_past_shifts, wanted):
            asked[x][box] = None
    return chosen, in_memory


def _costs(graph: Graph) -> dict[Node, int]:
    """For the nodes that can be computed in boxes, the work for one element, as far back as the last shift."""
    costs: dict[Node, int] = {}
    for node in graph.nodes:
        # Elements outside a box hold anything, and must not fail a check.
        if isinstance(node.op, prims.Elementwise) and not isinstance(node.op, prims.Check) and _reads_boxes(node):
            costs[node] = min(node.op.cost + sum(costs.get(x, 0) for x in set(node.inputs)), _MOST_REPEATED + 1)
        elif _is_padded(node):
            costs[node] = max(costs.get(x, 0) for x in node.inputs)
    return costs


def _is_worth_repeating(node: Node, boxes: list[_Box], cost: int, is_compared: bool) -> bool:
    """Two copies of a value may round differently, so one that is compared is computed once."""
    if not boxes or len(boxes) > (1 if is_compared else _MOST_BOXES):
        return False
    copies = sum(sizes.estimate(*box.shape) for box in boxes) / max(sizes.estimate(*node.shape), 1)
    return (len(boxes) - 1) * cost <= _MOST_REPEATED and (len(boxes) == 1 or (copies - 1) * cost <= _COST_OF_STORING)
