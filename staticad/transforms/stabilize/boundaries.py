"""Letting the rules see through the arguments and results of maps, scans and checkpoints.

An exponential moves to the side on which it is used. A magnitude stays, since a norm's operand may be far larger than
the norm, and its smooth square crosses beside it. Squares that no rule uses are pruned later.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from staticad import prims
from staticad.ir import Body, Node, TensorType, pack
from staticad.ops import exponential
from staticad.ops.arguments import some_axes
from staticad.transforms import blocks
from staticad.transforms.control.flows import slice_of
from staticad.transforms.stabilize.kinks import as_multiple
from staticad.transforms.stabilize.matching import Facts, exposed


def _last_op(y: Node) -> Node | None:
    return y if y.op is exponential.softmax else exposed(y, prims.sigmoid, prims.exp)


def _axes_from_back(op: Node) -> tuple[int, ...]:
    """Those along which `op` mixes elements. Counted so, they are the same for a stack and for its rows."""
    axes = some_axes(op.attrs.get("axis", -1), op.ndim) if op.op is exponential.softmax else ()
    return tuple(axis - op.ndim for axis in axes)


def _applied(op: Node, x: Node) -> Node:
    if op.op is exponential.softmax:
        return exponential.softmax.record({"x": x, "axis": _axes_from_back(op)})
    return op.with_inputs([x])


def _rows(own: Sequence[Node], body: Body, block: Node) -> dict[Node, Node]:
    """The binders that stand for a row of an operand, each with that operand."""
    stacks = own[block.attrs.get("carries", 0) :] if block.op in (blocks.vmap, blocks.scan) else []
    return dict(zip(body.binders[len(body.binders) - len(stacks) :], stacks, strict=True))


class Boundaries:
    """`rewritten` must be given each of the source `nodes` as it is done."""

    def __init__(self, nodes: Sequence[Node], pinned: Collection[Node], facts: Facts) -> None:
        self.rewritten: dict[Node, Node] = {}
        self._facts = facts
        self._stacks: dict[Node, Node] = {}  # Of the binders that have not been met yet.
        self._inside: dict[Node, Node] = {}
        self._operands: dict[Node, Node] = {}  # What binders are now rows of, where that has changed.
        owners = Counter(blocks.binders_of(nodes))
        for block in nodes:
            if isinstance(block.op, blocks.Block):
                own, bodies = blocks.parts_of(block.inputs, block.attrs)
                rows = _rows(own, bodies[0], block)
                self._stacks |= {x: stack for x, stack in rows.items() if owners[x] == 1 and x not in pinned}

    def inside(self, x: Node) -> Node:
        """What a body reads in place of `x`."""
        source = self._stacks.pop(x, None)
        if stack := source and self.rewritten.get(source):
            last = _last_op(stack)
            if last and -last.ndim not in _axes_from_back(last):
                self._inside[x] = _applied(last, x)
                self._operands[x] = stack = last.inputs[0]
            if magnitude := as_multiple(stack, self._facts):
                square = slice_of(stack)
                self._facts.magnitudes[x] = magnitude._replace(square=square)
                self._operands[square] = magnitude.square
        return self._inside.get(x, x)

    def rebuilt(self, block: Node, operands: Sequence[Node]) -> Node:
        if block.op not in (blocks.vmap, blocks.scan, blocks.checkpoint):
            return Node(block.op, tuple(operands), block.attrs, block.source)
        assert isinstance(block.op, blocks.Block)
        own, [body] = blocks.parts_of(operands, block.attrs)
        [source], magnitudes = blocks.parts_of(block.inputs, block.attrs)[1], self._facts.magnitudes
        rows = _rows(own, source, block)
        squares = [magnitudes[x].square for x in rows if x in magnitudes]
        stacks = [*(self._operands.get(x, stack) for x, stack in rows.items()), *(self._operands[x] for x in squares)]

        stacked = range(block.attrs.get("carries", 0), len(block.types))
        lasts = {i: last for i in stacked if (last := _last_op(body.outputs[i]))}
        outputs = [lasts[i].inputs[0] if i in lasts else y for i, y in enumerate(body.outputs)]
        leaving = {i: magnitude for i in stacked if (magnitude := as_multiple(outputs[i], self._facts))}
        types: list[TensorType] = [*block.types, *(block.types[i] for i in leaving)]
        attrs = dict(block.op.shown(block))
        if "mapped" in attrs:
            attrs["mapped"] += tuple(attrs["mapped"][i] for i in leaving)
        whole = Body([*source.binders, *squares], [*outputs, *(magnitude.square for magnitude in leaving.values())])
        ys = block.op([*own[: len(own) - len(rows)], *stacks], [whole], types, **attrs)

        for (i, magnitude), square in zip(leaving.items(), ys[len(outputs) :], strict=True):
            magnitudes[ys[i]] = magnitude._replace(square=square)
        return pack.bind(*(_applied(lasts[i], y) if i in lasts else y for i, y in enumerate(ys[: len(outputs)])))
