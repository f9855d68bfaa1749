"""The ops that hold sub-graphs in the source graph, where those are still open.

A block's operands are its own, then each body's binders and outputs. So a derivative asked for inside a
body can be by any outer Variable, and passes need no scopes until the block is lowered and its bodies
are closed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from staticad import prims
from staticad.ir import (
    INT64,
    Attrs,
    Body,
    Dim,
    Node,
    Op,
    TensorType,
    depending_on,
    placeholder,
    results,
    sizes,
    substituted,
)
from staticad.transforms import control
from staticad.transforms.batching import Batcher
from staticad.transforms.control.flows import new_index, slice_of
from staticad.transforms.control.loops import endless_loop


class Block(Op):
    """`lower(operands, bodies, **attrs)` gives its results, once its operands and bodies are primitives."""

    multiple_results = True

    def __init__(self, name: str, lower: Callable[..., Sequence[Node]]) -> None:
        super().__init__(name)
        self.lower = lower

    def __call__(
        self, operands: Sequence[Node], bodies: Sequence[Body], types: Sequence[TensorType], **attrs: Any
    ) -> list[Node]:
        groups = [operands, *(group for body in bodies for group in body)]
        counts = tuple(map(len, groups))
        return results(self.bind(*itertools.chain(*groups), counts=counts, types=tuple(types), **attrs))

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        return list(attrs["types"])

    def binding(self, node: Node) -> set[int]:
        """The positions of the binders among the operands."""
        edges = list(itertools.accumulate(node.attrs["counts"]))
        return {i for start, stop in zip(edges[::2], edges[1::2], strict=False) for i in range(start, stop)}

    def shown(self, node: Node) -> Attrs:
        return {key: value for key, value in node.attrs.items() if key not in ("counts", "types")}


def parts_of(operands: Sequence[Node], attrs: Attrs) -> tuple[list[Node], list[Body]]:
    """A block's own operands, and its bodies."""
    remaining = iter(operands)
    own, *groups = (list(itertools.islice(remaining, count)) for count in attrs["counts"])
    return own, list(map(Body, groups[::2], groups[1::2]))


def binders_of(nodes: Sequence[Node]) -> list[Node]:
    """Those of the blocks among `nodes`."""
    blocks = [node for node in nodes if isinstance(node.op, Block)]
    return [x for node in blocks for body in parts_of(node.inputs, node.attrs)[1] for x in body.binders]


def instantiated(outputs: Sequence[Node], replacements: Mapping[Node, Node], after: int) -> list[Node]:
    """`substituted`, with new binders for the blocks that are built again, since the old blocks may be used too."""
    new = dict(replacements)
    # A block may be built again only because it reads the binder of one around it.
    while nested := [x for x in binders_of(depending_on(new, outputs, after)) if x not in new]:
        new |= {x: placeholder(x.type) for x in nested}
    return substituted(outputs, new, after)


def _has_checkpoint(body: Body) -> bool:
    return any(node.op is control.checkpoint for node in depending_on(body.binders, body.outputs))


def _scan(operands: Sequence[Node], bodies: Sequence[Body], carries: int, length: Dim, reverse: bool) -> list[Node]:
    [body] = bodies
    if _has_checkpoint(body):
        return control.segmented_scan(operands[:carries], operands[carries:], body, length, reverse)
    count = prims.scalar(length, INT64)
    return control.loop(count, operands[:carries], operands[carries:], body, length=length, reverse=reverse)


def _while(operands: Sequence[Node], bodies: Sequence[Body], tape: Dim) -> list[Node]:
    """The first carry is the condition."""
    [body] = bodies
    if _has_checkpoint(body):
        return control.segmented_while(operands, body, tape)
    return endless_loop(operands, body, tape)


def _vmap(
    operands: Sequence[Node],
    bodies: Sequence[Body],
    mapped: Sequence[bool],
    name: Hashable,
    ranks: prims.Ranks | None,
    chunk: int | None,
) -> list[Node]:
    """The operands have the axis first; the first is the index along it. The `mapped` results get the axis too."""
    [graph], captured = prims.close_bodies(bodies)
    size = operands[0].shape[0]

    def over(arguments: Sequence[Node]) -> list[Node]:
        batcher = Batcher(arguments[0].shape[0], name, ranks)
        outputs = zip(graph.inline([*arguments, *captured], batcher.visit), graph.outputs, mapped, strict=True)
        return [batcher.lifted(y, old) if on else prims.reshape(_first(y, old), old.shape) for y, old, on in outputs]

    if chunk is None or sizes.at_most(size, chunk):
        return over(operands)
    # The last chunk is filled up with copies of the last row, which can do no harm that it does not do.
    positions = prims.minimum(prims.iota(sizes.ceil_div(size, chunk) * chunk), size - 1)

    def in_chunks(x: Node) -> Node:
        filled = prims.gather(x, prims.broadcast(positions, (*positions.shape, *x.shape[1:]), [0]), 0)
        return prims.reshape(filled, (sizes.ceil_div(size, chunk), chunk, *x.shape[1:]))

    stacks = [in_chunks(x) for x in operands]
    slices = [slice_of(x) for x in stacks]
    outputs = over(slices)
    joined = iter(chunk_loop(stacks, slices, list(itertools.compress(outputs, mapped)), size))
    return [next(joined) if on else y for y, on in zip(outputs, mapped, strict=True)]


def for_each(stacks: Sequence[Node], binders: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """The primitive `outputs`, mapped over the rows of `stacks`, for which the `binders` stand."""
    return _vmap(stacks, [Body(binders, outputs)], [True for _ in outputs], name=None, ranks=None, chunk=None)


def _first(y: Node, old: Node) -> Node:
    """A value that is the same in all rows may still have been computed once for each."""
    return prims.take_slice(y, 0, 0, 1) if y.ndim > old.ndim else y


def chunk_loop(stacks: Sequence[Node], slices: Sequence[Node], outputs: Sequence[Node], size: Dim) -> list[Node]:
    """`outputs` for each of the `slices` of `stacks` in turn, joined along their first axis and cut to `size`."""
    count = stacks[0].shape[0]
    body = Body([new_index(), *slices], outputs)
    stacked = control.loop(prims.scalar(count, INT64), (), stacks, body, length=count)
    return [prims.take_slice(prims.reshape(y, (count * y.shape[1], *y.shape[2:])), 0, 0, size) for y in stacked]


def _closed(op: prims.Structured) -> Callable[..., list[Node]]:
    return lambda operands, bodies, **attrs: results(op.close(operands, bodies, **attrs))


def _written_out_before(operands: Sequence[Node], bodies: Sequence[Body], **attrs: Any) -> list[Node]:
    raise AssertionError("`for_asked_orders` leaves no such block")


def varying(body: Body, name: Hashable) -> set[Node]:
    """The nodes of a mapped `body` that may differ along the axis `name`."""
    found = set(body.binders)
    for node in depending_on(body.binders, body.outputs):
        collects = getattr(node.op, "primitive", None) in prims.ACROSS_RANKS and node.attrs["axis"] == name
        if not collects and not found.isdisjoint(node.inputs):
            found.add(node)
    return found


scan = Block("scan", _scan)
while_loop = Block("while", _while)
vmap = Block("vmap", _vmap)
cond = Block("cond", _closed(control.cond))
checkpoint = Block("checkpoint", _closed(control.checkpoint))
implicit = Block("implicit", _closed(control.implicit))
# Its body takes an order and the carries, and gives new ones. It runs for each order from `first` to at most `last`
# that is below the highest derivative which goes through the block, or below the `usual` one if none does.
lower_orders = Block("lower_orders", _written_out_before)
custom_jvp = Block("custom_jvp", _closed(control.custom_jvp))
custom_vjp = Block("custom_vjp", _closed(control.custom_vjp))
