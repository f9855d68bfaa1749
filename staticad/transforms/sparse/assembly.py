"""Putting or summing computed values into the slots of a CSR matrix, by constant indices.

The values lie in tables. A *source* is a position among the flattened and joined tables. The last axis of a table
holds what belongs to one element, so sources that repeat from element to element need no index of their own.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from staticad import prims
from staticad.ir import INT64, Array, DType, Node, toposort
from staticad.transforms.sparse.known import Known, positions, shape_of, size_of

NO_SOURCE = -1
_MOST_RUNS = 16
_MOST_SLICES = 4


class Terms(NamedTuple):
    """Each adds its weight times the value at its source to its target. With `NO_SOURCE` it adds just its weight."""

    sources: Array
    weights: Array
    targets: Array

    def at(self, chosen: Array | slice) -> Terms:
        return Terms(*(array[chosen] for array in self))


def assembled(tables: Sequence[Node], terms: Terms, count: int, dtype: DType) -> Node:
    """The sum of the terms for each of `count` targets."""
    is_fixed = terms.sources == NO_SOURCE
    fixed = np.bincount(terms.targets[is_fixed], terms.weights[is_fixed], count).astype(float)
    if is_fixed.all():
        return prims.constant(fixed, dtype)
    tables, sources = _those_read(tables, terms.sources[~is_fixed])
    terms = terms.at(~is_fixed)._replace(sources=sources)
    counts, constants = np.bincount(terms.targets, minlength=count), np.flatnonzero(fixed)
    join = _put if counts.max() == 1 else _summed
    if not len(constants):
        return join(tables, terms, count, dtype)
    if counts[constants].any() and (join is _put or len(constants) > count // 4):
        return join(tables, terms, count, dtype) + prims.constant(fixed, dtype)
    # As terms of their own, the constants spare a pass over all targets.
    values, places = np.unique(fixed[constants], return_inverse=True)
    own = Terms(_starts(tables)[-1] + places, np.ones(len(constants)), constants)
    return join([*tables, prims.constant(values, dtype)], _joined([terms, own]), count, dtype)


def _put(tables: Sequence[Node], terms: Terms, count: int, dtype: DType) -> Node:
    sources, weights = np.full(count, NO_SOURCE), np.ones(count)
    sources[terms.targets], weights[terms.targets] = terms.sources, terms.weights
    return picked(tables, sources, weights, dtype)


def _summed(tables: Sequence[Node], terms: Terms, count: int, dtype: DType) -> Node:
    sources, weights, targets = _in_order_of_sources(tables, terms, count)
    values, length = picked(tables, sources, weights, dtype), max(count, int(targets.max()) + 1)
    return prims.take_slice(prims.scatter_add(values, prims.constant(targets, INT64), 0, length), 0, 0, count)


def _those_read(tables: Sequence[Node], sources: Array) -> tuple[list[Node], Array]:
    """The tables that `sources` name, and the sources among those alone."""
    starts = _starts(tables)
    owners = np.searchsorted(starts, sources, "right") - 1
    is_read = np.bincount(owners, minlength=len(tables)) > 0
    skipped = np.cumsum(np.where(is_read, 0, np.diff(starts)))
    return list(itertools.compress(tables, is_read)), sources - skipped[owners]


def _joined(groups: Sequence[Terms]) -> Terms:
    return Terms(*map(np.concatenate, zip(*groups, strict=True)))


def _starts(tables: Sequence[Node]) -> Array:
    return np.cumsum([0, *map(size_of, tables)])


def _width(table: Node) -> int:
    return shape_of(table)[-1] if table.ndim > 1 else 1


def _in_order_of_sources(tables: Sequence[Node], terms: Terms, spare: int) -> Terms:
    """Where a few elements lack a term that others have, as on a boundary, they get one for the `spare` target."""
    terms, starts, filled = terms.at(np.argsort(terms.sources, kind="stable")), _starts(tables), []
    spans = itertools.pairwise(np.searchsorted(terms.sources, starts))
    for table, start, (first, end) in zip(tables, starts, spans, strict=False):
        own, width = terms.at(slice(first, end)), max(_width(table), 1)
        row, place = np.divmod(own.sources - start, width)
        used, rows = np.flatnonzero(np.bincount(place)), size_of(table) // width
        if end - first < rows * len(used) <= 2 * (end - first) and np.diff(own.sources).all():
            column = np.searchsorted(used, place)
            weights, targets = np.ones((rows, len(used))), np.full((rows, len(used)), spare)
            weights[0, column] = own.weights
            weights[1:] = weights[0]
            weights[row, column], targets[row, column] = own.weights, own.targets
            own = Terms((start + width * np.arange(rows)[:, None] + used).ravel(), weights.ravel(), targets.ravel())
        filled.append(own)
    return _joined(filled)


def picked(tables: Sequence[Node], sources: Array, weights: Array, dtype: DType) -> Node:
    """The values at `sources` times the `weights`, and zero for `NO_SOURCE`."""
    starts = _starts(tables)
    owners = np.searchsorted(starts, sources, "right") - 1
    bounds = [0, *(np.flatnonzero(np.diff(owners)) + 1)[:_MOST_RUNS], len(sources)]
    if len(bounds) > _MOST_RUNS:
        return _weighted(_gathered(tables, sources, dtype), weights)
    runs = []
    for first, end in itertools.pairwise(bounds):
        if first == end or (owner := owners[first]) < 0:
            runs.append(prims.full((int(end - first),), 0, dtype))
        else:
            table, own, scales = tables[owner], sources[first:end] - starts[owner], weights[first:end]
            runs.append(_by_elements(table, own, scales, dtype) or _weighted(_gathered([table], own, dtype), scales))
    return prims.concat(runs, 0)


def _weighted(values: Node, weights: Array) -> Node:
    """`weights` lie along the last axis."""
    if (weights == weights[0]).all():
        return values * prims.constant(weights[0], values.dtype)
    return values * prims.constant(weights, values.dtype)


def _by_elements(table: Node, sources: Array, weights: Array, dtype: DType) -> Node | None:
    """The values, if `sources` take the same places from each of a run of elements."""
    width = _width(table)
    first, last = int(sources[0]) // width, int(sources[-1]) // width
    if last <= first or len(sources) % (last - first + 1):
        return None
    places = sources.reshape(last - first + 1, -1) - width * np.arange(first, last + 1)[:, None]
    if (places != places[0]).any() or places[0].min() < 0 or places[0].max() >= width:
        return None
    if len(places) * width < size_of(table) or table.ndim == 1:
        table = prims.take_slice(prims.reshape(table, (size_of(table) // width, width)), 0, first, len(places))
    axis, count = table.ndim - 1, places.shape[1]
    runs = np.split(places[0], np.flatnonzero(np.diff(places[0]) != 1) + 1)
    if len(runs) <= _MOST_SLICES:
        values = prims.concat([prims.take_slice(table, axis, int(run[0]), len(run)) for run in runs], axis)
    else:
        index = prims.broadcast(prims.constant(places[0], INT64), (*table.shape[:-1], count), [axis])
        values = prims.gather(table, index, axis)
    values, scales = prims.cast(values, dtype), weights.reshape(places.shape)
    if (scales == scales[0]).all():
        return prims.reshape(_weighted(values, scales[0]), [len(sources)])
    return _weighted(prims.reshape(values, [len(sources)]), weights)


def _gathered(tables: Sequence[Node], sources: Array, dtype: DType) -> Node:
    """One gather, which reads from behind the views and joins that make up the `tables`."""

    def operands(node: Node) -> Sequence[Node]:
        return node.inputs if node.op in (prims.broadcast, prims.concat, prims.reshape, prims.transpose) else ()

    tables = [*tables, prims.full((), 0, dtype)]  # The last, where `NO_SOURCE` points.
    known, leaves, filled = Known(), [], 0
    places: dict[Node, Array] = {}
    for node in toposort(tables, operands):
        if node.op is prims.concat:
            places[node] = np.concatenate([places[x] for x in node.inputs], node.attrs["axis"])
        elif operands(node):
            places[node] = np.asarray(known.moved(node, places[node.inputs[0]]))
        else:
            places[node] = positions(node) + filled
            filled += size_of(node)
            leaves.append(node)
    leaves, index = _those_read(leaves, np.concatenate([places[x].ravel() for x in tables])[sources])
    flat = [prims.cast(prims.reshape(x, [size_of(x)]), dtype) for x in leaves]
    return prims.gather(prims.concat(flat, 0), prims.constant(index, INT64), 0)
