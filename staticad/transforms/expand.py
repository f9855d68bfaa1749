"""Expanding a derivative request into the ops that compute it."""

from __future__ import annotations

from collections.abc import Callable

from staticad import prims
from staticad.ir import Attrs, Dim, Node, Op, sizes
from staticad.ops.indexing import Span
from staticad.prims import Masked
from staticad.transforms import requests
from staticad.transforms.blocks import chunk_loop
from staticad.transforms.control.flows import slice_of
from staticad.transforms.linear import LinearMap, linearize
from staticad.transforms.requests import Operands


def expand(request: Op, operands: Operands, attrs: Attrs) -> list[Node]:
    derivative = linearize(operands.outputs, operands.inputs, set(operands.cuts))
    if request is requests.jacobian:
        options = {key: value for key, value in attrs.items() if key not in ("counts", "prim")}
        return [_jacobian(derivative, operands, **options)]
    targets = operands.outputs
    if request is requests.vjp:
        derivative, targets = derivative.transposed([y.type for y in operands.outputs]), operands.inputs
    flows = derivative.apply([Masked(seed) for seed in operands.seeds])
    return [flow.value if flow else prims.zeros_like(target) for flow, target in zip(flows, targets, strict=True)]


def _jacobian(
    derivative: LinearMap,
    operands: Operands,
    rows: Span,
    columns: Span,
    batched: bool,
    forward: bool | None = None,
    chunk: int | None = None,
) -> Node:
    """One sweep with a direction for each row or each column, or a loop over `chunk` directions at a time."""
    if forward is None:
        # A batched Jacobian is defined by reverse mode. Forward mode agrees only if rows do not interact.
        fewer = sizes.estimate(columns.count) <= sizes.estimate(rows.count)
        forward = fewer and (not batched or derivative.keeps_apart(0))
    swept, kept = (columns, rows) if forward else (rows, columns)
    sweep = Sweep(derivative, operands, forward=forward, batched=batched)

    def along(directions: Node) -> Node:
        return prims.take_slice(sweep(directions * swept.step + swept.start, prims.iota), 1 + batched, *kept)

    if chunk is None or sizes.at_most(swept.count, chunk):
        matrix = along(prims.iota(swept.count))
    else:
        count = sizes.ceil_div(swept.count, chunk)
        stack = prims.reshape(prims.iota(count * chunk), (count, chunk))
        directions = slice_of(stack)
        [matrix] = chunk_loop([stack], [directions], [along(directions)], swept.count)
    return prims.transpose(matrix, [*range(1, 1 + batched), *((1 + batched, 0) if forward else (0, 1 + batched))])


class Sweep:
    """Many products with a Jacobian at once, each with a vector of ones and dead zeros."""

    def __init__(self, derivative: LinearMap, operands: Operands, *, forward: bool, batched: bool) -> None:
        self._map = derivative if forward else derivative.transposed([y.type for y in operands.outputs])
        self._targets = operands.outputs if forward else operands.inputs
        self._dtype, self._batched = operands.widest_input.dtype, batched

    def __call__(self, directions: Node, labelled: Callable[[Dim], Node]) -> Node:
        """A direction has ones where the labels, which `labelled` gives for the joined length, equal its number."""
        [count], batched = directions.shape, self._batched
        lengths = [sizes.product(x.shape[batched:]) for x in self._map.inputs]
        labels, seeds = labelled(sizes.total(lengths)), []
        for i, (x, length) in enumerate(zip(self._map.inputs, lengths, strict=True)):
            own, grid = prims.take_slice(labels, 0, sizes.total(lengths[:i]), length), (count, length)
            live = prims.equal(prims.broadcast(directions, grid, [0]), prims.broadcast(own, grid, [1]))
            live = prims.unreduce(prims.reshape(live, (count, *x.shape[batched:])), (count, *x.shape), [1] * batched)
            seeds.append(Masked(prims.cast(live, x.dtype), live))
        blocks = []
        for flow, target in zip(self._map.batched(count).apply(seeds), self._targets, strict=True):
            shape = (count, *target.shape[:batched], sizes.product(target.shape[batched:]))
            block = prims.reshape(flow.value, shape) if flow else prims.full(shape, 0, self._dtype)
            blocks.append(prims.cast(block, self._dtype))
        return prims.concat(blocks, 1 + batched)
