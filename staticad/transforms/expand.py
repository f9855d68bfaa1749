"""Expanding a derivative request into the ops that compute it."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.ir import Attrs, Dim, Node, Op, TensorType, sizes
from staticad.ops.indexing import Span
from staticad.prims import Masked
from staticad.transforms import requests
from staticad.transforms.linear import LinearMap, linearize
from staticad.transforms.requests import Operands


def expand(request: Op, operands: Operands, attrs: Attrs) -> list[Node]:
    derivative = linearize(operands.outputs, operands.inputs, set(operands.cuts))
    if request is requests.jacobian:
        return [_jacobian(derivative, operands, **{key: attrs[key] for key in ("rows", "columns", "batched")})]
    targets = operands.outputs
    if request is requests.vjp:
        derivative, targets = derivative.transposed([y.type for y in operands.outputs]), operands.inputs
    values = derivative.apply([Masked(seed) for seed in operands.seeds])
    return [value or prims.zeros_like(target) for value, target in zip(values, targets, strict=True)]


def _jacobian(derivative: LinearMap, operands: Operands, rows: Span, columns: Span, batched: bool) -> Node:
    """One sweep, with a direction for each row asked for or for each column, whichever are fewer."""
    # A batched Jacobian is defined by reverse mode. Forward mode agrees only if rows do not interact.
    forward = sizes.estimate(columns.count) <= sizes.estimate(rows.count) and (
        not batched or derivative.keeps_rows_apart()
    )
    if forward:
        swept, kept, sources, targets = columns, rows, operands.inputs, operands.outputs
    else:
        derivative = derivative.transposed([y.type for y in operands.outputs])
        swept, kept, sources, targets = rows, columns, operands.outputs, operands.inputs
    dtype, lead = operands.widest_input.dtype, 1 + batched
    values = derivative.batched(swept.count).apply(_one_hot_seeds([x.type for x in sources], swept, batched))
    blocks = []
    for value, target in zip(values, targets, strict=True):
        shape = (swept.count, *target.shape[:batched], sizes.product(target.shape[batched:]))
        blocks.append(prims.full(shape, 0, dtype) if value is None else prims.cast(prims.reshape(value, shape), dtype))
    matrix = prims.take_slice(prims.concat(blocks, lead), lead, *kept)
    return prims.transpose(matrix, [*range(1, lead), *((lead, 0) if forward else (0, lead))])


def _one_hot_seeds(types: Sequence[TensorType], swept: Span, batched: bool) -> list[Masked]:
    """For each value, its part of the unit vectors at the positions `swept`. The zeros are dead."""
    seeds = []
    offset: Dim = 0
    for shape, dtype in types:
        own = shape[batched:]
        grid = (swept.count, sizes.product(own))
        hot = prims.broadcast(prims.iota(swept.count) * swept.step + (swept.start - offset), grid, [0])
        live = prims.reshape(prims.equal(hot, prims.broadcast(prims.iota(grid[1]), grid, [1])), (swept.count, *own))
        live = prims.unreduce(live, (swept.count, *shape), [1] if batched else [])
        seeds.append(Masked(prims.cast(live, dtype), live))
        offset = offset + grid[1]
    return seeds
