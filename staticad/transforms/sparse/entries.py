"""Computing the entries of a known pattern, straight into CSR order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse

from staticad import prims
from staticad.ir import INT64, Array, DType, Literal, Node, rewrite, sizes, toposort
from staticad.prims import Masked, NotLinearError
from staticad.transforms.control.flows import refining
from staticad.transforms.linear import LinearMap
from staticad.transforms.requests import Operands
from staticad.transforms.sparse.colouring import Colouring, coloured, in_both_modes
from staticad.transforms.sparse.patterns import Pattern, row_of_each_entry
from staticad.transforms.sparse.known import Known, positions, size_of
from staticad.transforms.sparse.slots import TooManySlots, slots_of
from staticad.transforms.sweep import Sweep

_MOST_SLOTS = 32


def nonzeros(
    derivative: LinearMap,
    operands: Operands,
    note: Callable[[str], None],
    indptr: Literal,
    indices: Literal,
    symmetric: bool,
) -> Node:
    shape, dtype = [sum(map(size_of, side)) for side in operands[:2]], operands.widest_input.dtype
    pattern = scipy.sparse.csr_array((np.ones(len(indices.array), bool), indices.array, indptr.array), tuple(shape))
    if not pattern.nnz:
        note("no non-zeros")
        return prims.full((0,), 0, dtype)
    # No colouring has fewer colours than the longest row has entries, or than the longest column.
    fewest_colours = min(np.diff(pattern.indptr).max(), np.bincount(pattern.indices).max())
    try:
        values, count = _by_slots(derivative, operands, pattern, min(2 * fewest_colours + 2, _MOST_SLOTS))
        note(f"{pattern.nnz:,} non-zeros by sparse forward mode, at most {count} for each element")
        return values
    except TooManySlots:
        pass
    colouring, derivative = coloured(pattern, symmetric=symmetric), _with_dead_zeros(derivative)
    with refining(_with_dead_zeros):
        try:
            return _by_colours(derivative, operands, colouring, note)
        except NotLinearError:  # A custom rule may serve one mode alone.
            backward = np.full(pattern.nnz, bool(colouring.counts[0]))
            return _by_colours(derivative, operands, in_both_modes(pattern, backward), note)


def _with_dead_zeros(linear: LinearMap) -> LinearMap:
    """The pattern leaves out a product with a constant zero. Were it 0 * inf, it would spoil others of its colour."""
    known, moving = Known(), {*linear.inputs, *linear.steps}

    def visit(node: Node, operands: list[Node]) -> Node:
        new = node.with_inputs(operands)
        if node.op not in (prims.mul, prims.dot) or sizes.symbols(n for x in node.inputs for n in x.shape):
            return new
        side = int(node.inputs[0] in moving)
        if (support := known.support(node.inputs[side])).all():
            return new
        live = prims.constant(support)
        if not support.any():  # Folded away, it would leave a plain zero, which no later step masks.
            live = prims.mark(live)
        if node.op is prims.mul:
            return prims.select(live, new, 0)
        factors = [Masked(*pair) for pair in zip(operands[:2], operands[2:] or (None, None), strict=True)]
        factors[side] = Masked(operands[side], prims.both(factors[side].live, live))
        return prims.dot(factors[0], factors[1], *node.attrs["subscripts"])

    new = rewrite(linear.steps, visit)
    return LinearMap(linear.inputs, [y and new.get(y, y) for y in linear.outputs])


def _by_colours(derivative: LinearMap, operands: Operands, colouring: Colouring, note: Callable[[str], None]) -> Node:
    def swept(colours: Array, count: int, *, forward: bool) -> list[Node]:
        sweep = Sweep(derivative, operands, forward=forward, batched=False) if count else None
        return [sweep(prims.iota(count), lambda _: prims.constant(colours, INT64))] if sweep else []

    forward, backward = colouring.counts
    sweeps = [*swept(colouring.columns, forward, forward=True), *swept(colouring.rows, backward, forward=False)]
    directions = f"{forward} forward and {backward} reverse directions"
    note(f"{len(colouring.sources):,} non-zeros by {colouring.name} colouring: {directions}")
    return _picked(sweeps, colouring.sources, operands.widest_input.dtype)


def _by_slots(derivative: LinearMap, operands: Operands, pattern: Pattern, most: int) -> tuple[Node, int]:
    width, first_row, every = pattern.shape[1], 0, slots_of(derivative, most)
    keys, values = [np.zeros(0, int)], []
    for y, slots in zip(operands.outputs, every, strict=True):
        keys += [
            np.where(columns < 0, -1, (first_row + positions(y)) * width + columns).ravel() for columns, _ in slots
        ]
        values += [flow.value for _, flow in slots]
        first_row += size_of(y)
    found, wanted = np.concatenate(keys), row_of_each_entry(pattern) * width + pattern.indices
    targets = np.searchsorted(wanted, found).clip(max=len(wanted) - 1)
    sources = np.flatnonzero(wanted[targets] == found)
    targets, dtype = targets[sources], operands.widest_input.dtype
    if len(targets) == len(wanted) and np.bincount(targets).max() == 1:
        order = np.empty_like(sources)
        order[targets] = sources
        return _picked(values, order, dtype), max(map(len, every))
    # Some entry is spread over several slots.
    total = prims.scatter_add(_picked(values, sources, dtype), prims.constant(targets, INT64), 0, len(wanted))
    return total, max(map(len, every))


def _picked(arrays: Sequence[Node], sources: Array, dtype: DType) -> Node:
    """The elements at `sources` of the flattened and joined `arrays`, read from behind their views and joins."""
    if not len(sources):
        return prims.full((0,), 0, dtype)

    def operands(node: Node) -> Sequence[Node]:
        return node.inputs if node.op in (prims.broadcast, prims.concat, prims.reshape, prims.transpose) else ()

    known, table, filled = Known(), [], 0
    places: dict[Node, Array] = {}
    for node in toposort(arrays, operands):
        if node.op is prims.concat:
            places[node] = np.concatenate([places[x] for x in node.inputs], node.attrs["axis"])
        elif operands(node):
            places[node] = np.asarray(known.moved(node, places[node.inputs[0]]))
        else:
            places[node] = positions(node) + filled
            filled += size_of(node)
            table.append(prims.cast(prims.reshape(node, [size_of(node)]), dtype))
    index = np.concatenate([places[x].ravel() for x in arrays])[sources]
    return prims.gather(prims.concat(table, 0), prims.constant(index, INT64), 0)
