"""Which Fourier transforms a processor computes by generated code, and cutting long ones into two short ones."""

from __future__ import annotations

import math

import numpy as np

from staticad import prims
from staticad.ir import Array, Node, sizes
from staticad.prims.fourier import Parts, halves, scaled_pairs, whole_spectrum_of

_LARGEST_PRIME = 31  # A butterfly's code grows with the square of its size.
_LONGEST = 2048  # A vector of longer lines would not stay in cache.
_LONGEST_ALONE, _FEW_LINES = 200, 8  # So few lines leave most lanes empty, unless they are cut.


def prime_factors(n: int) -> list[int]:
    """In ascending order. What is left after the small ones counts as one."""
    factors = []
    for prime in range(2, _LARGEST_PRIME + 1):
        while n % prime == 0:
            factors.append(prime)
            n //= prime
    return factors if n == 1 else [*factors, n]


def has_fourier_kernel(node: Node) -> bool:
    """NumPy computes those of an unknown length, or of one with a large prime factor."""
    if not isinstance(node.op, prims.Fourier) or not isinstance(length := node.attrs["length"], int):
        return False
    return max(prime_factors(length), default=1) <= _LARGEST_PRIME


def fourier_work(node: Node) -> int:
    """A rough time, in additions."""
    return 2 * sizes.estimate(*node.shape) * sizes.estimate(node.attrs["length"]).bit_length()


def roots_of_unity(powers: Array, n: int) -> Array:
    """`exp(-2j * pi * powers / n)`. Whole quarter turns are taken out first, so the angle is small and exact."""
    quarters = (8 * powers + n) // (2 * n)
    roots: Array = np.exp(-0.5j * np.pi * ((4 * powers - quarters * n) / n)) * np.array([1, -1j, -1, 1j])[quarters % 4]
    return roots


def in_short_transforms(node: Node) -> Node:
    """A long line becomes a matrix. Its columns are transformed, each element is twisted, and then its rows are."""
    if not has_fourier_kernel(node):
        return node
    axis, length, power = node.attrs["axis"], node.attrs["length"], node.attrs["power"]
    lines = max((sizes.estimate(n) for i, n in enumerate(node.shape) if i != axis), default=1)
    if length <= (_LONGEST_ALONE if lines < _FEW_LINES else _LONGEST):
        return node
    columns = next(n for n in range(math.isqrt(length), 0, -1) if length % n == 0)
    rows = length // columns
    if rows % 2:  # A real transform of an even length costs half.
        rows, columns = columns, rows
    if node.op is prims.dft_to_real:
        grid = [_as_matrix(x, axis, columns, rows) for x in whole_spectrum_of(node)]
        re, im = (prims.take_slice(x, axis + 1, 0, rows // 2 + 1) for x in grid)
        im, re = (_swapped(x, axis) for x in _parts(prims.dft, (im, re), axis, power))  # Exchanged, it runs backward.
        im, re = _twisted((im, re), axis, length)
        return prims.reshape(in_short_transforms(prims.dft_to_real((re, im), axis, rows, power)), node.shape)
    assert isinstance(node.op, prims.Fourier)
    halfway = _parts(node.op, tuple(_as_matrix(x, axis, rows, columns) for x in node.inputs), axis, power)
    twisted = tuple(_swapped(x, axis) for x in _twisted(halfway, axis, length))
    if node.op is prims.dft:
        return prims.reshape(_transform(prims.dft, twisted, axis, power), node.shape)
    return prims.concat(_half_spectrum(node, _parts(prims.dft, twisted, axis, power), rows), axis)


def _transform(op: prims.Fourier, operands: tuple[Node, ...], axis: int, power: float) -> Node:
    return in_short_transforms(op.bind(*operands, axis=axis, length=operands[0].shape[axis], power=power, twice=False))


def _parts(op: prims.Fourier, operands: tuple[Node, ...], axis: int, power: float) -> Parts:
    return halves(_transform(op, operands, axis, power), axis)


def _as_matrix(x: Node, axis: int, rows: int, columns: int) -> Node:
    return prims.reshape(x, (*x.shape[:axis], rows, columns, *x.shape[axis + 1 :]))


def _swapped(x: Node, axis: int) -> Node:
    return prims.transpose(x, prims.moved_order(x.ndim, axis, axis + 1))


def _twisted(z: Parts, axis: int, length: int) -> Parts:
    re, im = z
    rows, columns = sizes.evaluate_all(re.shape[axis : axis + 2], {})
    roots = roots_of_unity(np.outer(np.arange(rows), np.arange(columns)), length)
    c, s = (prims.broadcast(prims.constant(x, re.dtype), re.shape, [axis, axis + 1]) for x in (roots.real, roots.imag))
    return re * c - im * s, re * s + im * c


def _half_spectrum(node: Node, z: Parts, period: int) -> list[Node]:
    """`z[j, k]` has the frequency `j * period + k`, for `k` up to `period // 2`. The others are conjugates of those."""
    axis, length = node.attrs["axis"], node.attrs["length"]
    parts, count = [], length // period // 2 + 1
    for x, sign in zip(z, (1, -1), strict=True):
        opposite = prims.flip(prims.flip(prims.take_slice(x, axis + 1, 1, (period - 1) // 2), axis + 1), axis)
        own, opposite = (prims.take_slice(piece, axis, 0, count) for piece in (x, opposite))
        joined = prims.concat([own, opposite * sign], axis + 1)
        half = prims.reshape(joined, prims.replaced(node.shape, axis, count * period))
        half = prims.take_slice(half, axis, 0, length // 2 + 1)
        parts.append(scaled_pairs(half, axis, length, 2) if node.attrs["twice"] else half)
    return parts
