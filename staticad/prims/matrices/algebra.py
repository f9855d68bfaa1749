"""Products, diagonals and blocks of stacks of matrices, in other primitives."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from staticad.ir import Dim, Node, Shape, real_dtype, sizes
from staticad.prims.axes import broadcast, reduce_sum, reshape, transpose
from staticad.prims.complex import conj, imag, real
from staticad.prims.elementwise import cast, equal, select
from staticad.prims.functions import hypot
from staticad.prims.leaves import iota
from staticad.prims.piecewise import abs
from staticad.prims.products import dot
from staticad.prims.slicing import concat, take_slice


def swapped(a: Node) -> Node:
    return transpose(a, [*range(a.ndim - 2), a.ndim - 1, a.ndim - 2])


def adjoint(a: Node) -> Node:
    return conj(swapped(a))


def real_part(x: Node) -> Node:
    """Of a real or a complex `x`."""
    return cast(x, real_dtype(x.dtype))


def magnitude(x: Node) -> Node:
    return hypot(real(x), imag(x)) if x.dtype.kind == "c" else abs(x)


def column_sums(a: Node) -> Node:
    """As a row."""
    return reshape(reduce_sum(a, [a.ndim - 2]), (*a.shape[:-2], 1, a.shape[-1]))


def matrix_product(*factors: Node) -> Node:
    batch = list(range(factors[0].ndim - 2))
    return functools.reduce(lambda a, b: dot(a, b, [*batch, "i", "k"], [*batch, "k", "j"], [*batch, "i", "j"]), factors)


def diagonal_offsets(shape: Shape) -> Node:
    """Column minus row, at each position of a stack of matrices."""
    rows, columns = (broadcast(iota(shape[axis]), shape, [axis]) for axis in (len(shape) - 2, len(shape) - 1))
    return columns - rows


def identity_like(a: Node) -> Node:
    return cast(equal(diagonal_offsets(a.shape), 0), a.dtype)


def triangle(a: Node, *, lower: bool, strict: bool = False) -> Node:
    """With zeros elsewhere, and if it is `strict`, on the diagonal."""
    offsets = diagonal_offsets(a.shape)
    return select(offsets <= -strict if lower else offsets >= int(strict), a, 0)


def stacked_parts(packed: Node, heights: Sequence[Dim]) -> list[Node]:
    return [take_slice(packed, packed.ndim - 2, sizes.total(heights[:i]), n) for i, n in enumerate(heights)]


def stacked(*parts: Node) -> Node:
    return concat(parts, parts[0].ndim - 2)
