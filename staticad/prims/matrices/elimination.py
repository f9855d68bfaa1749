"""Gaussian elimination in other primitives, for matrices so small that calling LAPACK would take longer."""

from __future__ import annotations

import functools
import operator

import numpy as np

from staticad.ir import Node, sizes
from staticad.prims.axes import reshape, unreduce
from staticad.prims.elementwise import select
from staticad.prims.piecewise import abs
from staticad.prims.slicing import concat, take_slice


def _at(x: Node, axis: int, position: int) -> Node:
    return reshape(take_slice(x, axis, position, 1), (*x.shape[:axis], *x.shape[axis + 1 :]))


def _entry(row: Node, position: int) -> Node:
    return _at(row, row.ndim - 1, position)


def _along(entry: Node, row: Node) -> Node:
    return unreduce(entry, row.shape, [row.ndim - 1])


def _rest(row: Node) -> Node:
    return take_slice(row, row.ndim - 1, 1, row.shape[-1] - 1)


def solution(a: Node, b: Node) -> Node:
    """With partial pivoting. It is all NaN if a pivot is zero or not finite."""
    n, axis = sizes.evaluate(a.shape[-1], {}), a.ndim - 2
    rows, sides = ([_at(x, axis, i) for i in range(n)] for x in (a, b))
    for k in range(n):  # From here on, rows k and below start at column k.
        for i in range(k + 1, n):
            is_larger = abs(_entry(rows[i], 0)) > abs(_entry(rows[k], 0))
            for own in (rows, sides):
                swaps = _along(is_larger, own[k])
                own[k], own[i] = select(swaps, own[i], own[k]), select(swaps, own[k], own[i])
        for i in range(k + 1, n):
            factor, rest = _entry(rows[i], 0) / _entry(rows[k], 0), _rest(rows[k])
            rows[i], sides[i] = (
                _rest(rows[i]) - _along(factor, rest) * rest,
                sides[i] - _along(factor, sides[k]) * sides[k],
            )
    pivots = [_entry(row, 0) for row in rows]
    is_regular = functools.reduce(operator.and_, ((abs(p) > 0) & (abs(p) < np.inf) for p in pivots))
    pivots[-1] = select(is_regular, pivots[-1], np.nan)
    for k in reversed(range(n)):
        for i in range(k + 1, n):
            sides[k] = sides[k] - _along(_entry(rows[k], i - k), sides[i]) * sides[i]
        sides[k] = sides[k] / _along(pivots[k], sides[k])
    return concat([reshape(x, (*b.shape[:axis], 1, b.shape[-1])) for x in sides], axis)
