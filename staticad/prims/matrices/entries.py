"""A stack of small matrices as nested lists, with one node for each entry of all of them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from staticad.ir import Node, sizes
from staticad.prims.axes import reshape, unreduce
from staticad.prims.elementwise import equal, select
from staticad.prims.piecewise import abs
from staticad.prims.slicing import concat, take_slice

Entries: TypeAlias = list[list[Node]]

LARGEST_SPELLED = 8  # Rows or columns.


def is_small(a: Node, extra_columns: int = 0) -> bool:
    m, n = a.shape[-2:]
    return isinstance(m, int) and isinstance(n, int) and max(m, n - extra_columns) <= LARGEST_SPELLED


def parts_along(x: Node, axis: int) -> list[Node]:
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return [reshape(take_slice(x, axis, i, 1), shape) for i in range(sizes.evaluate(x.shape[axis], {}))]


def joined_along(parts: Sequence[Node], axis: int) -> Node:
    return concat([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


def entries_of(a: Node) -> Entries:
    return [parts_along(row, a.ndim - 2) for row in parts_along(a, a.ndim - 2)]


def matrix_of(entries: Sequence[Sequence[Node]]) -> Node:
    axis = entries[0][0].ndim
    return joined_along([joined_along(row, axis) for row in entries], axis)


def total(terms: Iterable[Node]) -> Node:
    return functools.reduce(operator.add, terms)


def product(factors: Iterable[Node]) -> Node:
    """Of booleans, whether all hold."""
    return functools.reduce(operator.mul, factors)


def are_finite(values: Iterable[Node]) -> Node:
    return product(abs(x) < np.inf for x in values)


def are_nonzero(values: Iterable[Node]) -> Node:
    return ~total(equal(x, 0) for x in values)


def along(entry: Node, row: Node) -> Node:
    """`entry`, repeated for each column if `row` has any."""
    return unreduce(entry, row.shape, range(entry.ndim, row.ndim))


def exchange(items: list[Node], k: int, other: Node) -> None:
    """Swap item `k` with the later one whose position is `other`."""
    first = items[k]
    for i in range(k + 1, len(items)):
        is_other = along(equal(other, i), first)
        items[k], items[i] = select(is_other, items[i], items[k]), select(is_other, first, items[i])


def transposed_entries(entries: Sequence[Sequence[Node]]) -> Entries:
    return [list(column) for column in zip(*entries, strict=True)]
