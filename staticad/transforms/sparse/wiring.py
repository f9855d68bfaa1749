"""The steps of a linear map whose matrices are constants: they move, add up and scale, and cost nothing at run time."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from staticad import prims
from staticad.ir import Array, Node, sizes
from staticad.transforms.sparse.known import Known, positions, size_of
from staticad.transforms.sparse.patterns import TooDense, joined, stacked

Weights: TypeAlias = Any  # A `scipy.sparse.csr_array` of floats, with a row for each element of a value.

_PLAIN = (prims.add, prims.sub, prims.neg, prims.cast, prims.mark, prims.concat, prims.reduce_sum)
_BY_CONSTANT = (prims.mul, prims.select, prims.gather, prims.scatter_add)


def is_wiring(node: Node, moving: Collection[Node], known: Known) -> bool:
    if sizes.symbols(n for x in (node, *node.inputs) for n in x.type.shape):
        return False
    if node.op is prims.overwrite:
        return known.value(node.inputs[2]) is not None
    if node.op in _BY_CONSTANT:
        values = (known.value(x) for x in node.inputs if x not in moving)
        return all(value is not None and np.isfinite(value).all() for value in values)
    return node.op in _PLAIN or isinstance(node.op, prims.View)


def wired(node: Node, of: Callable[[Node], Weights], moving: Collection[Node], known: Known, most: int) -> Weights:
    """The weights of `node`, from those `of` its operands. Raises `TooDense` if there would be more than `most`."""
    op, x = node.op, node.inputs[0]

    def constant(operand: Node) -> Array:
        value = known.value(operand)
        assert value is not None
        return value

    if op is prims.mul:
        flow, factor = node.inputs if x in moving else node.inputs[::-1]
        return _scaled(of(flow), constant(factor))
    if op is prims.select:
        return joined(_scaled(of(node.inputs[1]), constant(x)), _scaled(of(node.inputs[2]), ~constant(x)))
    if op in (prims.add, prims.sub):
        return joined(of(x), of(node.inputs[1]) if op is prims.add else -of(node.inputs[1]))
    if op is prims.neg:
        return -of(x)
    if merged := known.merged(node):
        pieces = list(map(of, merged[0]))
        return stacked(pieces, max(piece.shape[1] for piece in pieces))[merged[1].ravel()]
    if op is prims.reduce_sum:
        return _added(of(x), np.expand_dims(positions(node), node.attrs["axes"]), x, node)
    if op is prims.scatter_add:
        return _added(of(x), np.take_along_axis(positions(node), constant(node.inputs[1]), node.attrs["axis"]), x, node)
    if op in (prims.cast, prims.mark, prims.reshape):
        return of(x)
    rows = np.ravel(np.asarray(known.moved(node, positions(x))))
    if np.diff(of(x).indptr)[rows].sum() > most:
        raise TooDense
    return of(x)[rows]


def _scaled(weights: Weights, factors: Array) -> Weights:
    rows = np.flatnonzero(factors)
    scales = scipy.sparse.csr_array((factors.ravel()[rows], (rows, rows)), (factors.size, factors.size), float)
    return scales @ weights


def _added(weights: Weights, targets: Array, terms: Node, total: Node) -> Weights:
    count = size_of(terms)
    pairs = np.broadcast_to(targets, positions(terms).shape).ravel(), np.arange(count)
    return scipy.sparse.csr_array((np.ones(count), pairs), (size_of(total), count)) @ weights
