"""Computing the entries of a known pattern, straight into CSR order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse

from staticad import prims
from staticad.ir import INT64, Array, DType, Literal, Node, toposort
from staticad.transforms.linear import LinearMap
from staticad.transforms.requests import Operands
from staticad.transforms.sparse.colouring import coloured, row_of_each_entry
from staticad.transforms.sparse.detection import Pattern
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
    colouring, sweeps = coloured(pattern, symmetric=symmetric), []
    for forward, colours, count in zip(
        (True, False), (colouring.columns, colouring.rows), colouring.counts, strict=True
    ):
        if count:
            sweep, labels = Sweep(derivative, operands, forward=forward, batched=False), prims.constant(colours, INT64)
            sweeps.append(sweep(prims.iota(count), lambda _, labels=labels: labels))  # type: ignore[misc]
    directions = "{} forward and {} reverse directions".format(*colouring.counts)
    note(f"{pattern.nnz:,} non-zeros by {colouring.name} colouring: {directions}")
    return _picked(sweeps, colouring.sources, dtype)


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
