"""The matrix exponential, by scaling and squaring.

Its derivative along `e` is the upper right block of the exponential of `[[a, e], [0, a]]`, which gives every order.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from staticad.ir import Array, Node
from staticad.prims.axes import unreduce, zeros_like
from staticad.prims.base import Tangents
from staticad.prims.elementwise import add_all, select, stop_gradient
from staticad.prims.matrices.algebra import stacked, swapped
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.piecewise import abs, reduce_max
from staticad.prims.slicing import concat, take_slice

TAYLOR_DEGREE = 20  # Enough for float64 up to a norm of one.
_POWERS = 4  # That are computed, so that Horner's rule takes as many terms at a step.


def exp_less_identity(a: Any, product: Callable[[Any, Any], Any]) -> Any:
    """Of arrays or of nodes."""
    powers = [a]
    while len(powers) < _POWERS:
        powers.append(product(powers[-1], a))
    total = None
    for first in reversed(range(1, TAYLOR_DEGREE, _POWERS)):
        terms = sum(power * (1 / math.factorial(first + i)) for i, power in enumerate(powers))
        total = terms if total is None else terms + product(powers[-1], total)
    return total


def _exp_kernel(a: Array) -> Any:
    """A diagonal entry near one is held as its difference from one, or a large norm would round slow modes away."""
    n = a.shape[-1]
    stack = a.reshape(math.prod(a.shape[:-2]), n, n).astype(np.float64)
    squarings = np.maximum(np.frexp(np.abs(stack).sum(1).max(1, initial=0))[1], 0)
    rest, ones = exp_less_identity(np.ldexp(stack, -squarings[:, None, None]), np.matmul), np.ones(stack.shape[:2])
    diagonal = np.arange(n)
    for done in range(squarings.max(initial=0)):
        active = squarings > done
        own, kept = rest[active], ones[active]
        dropped = kept * (own[:, diagonal, diagonal] < -0.5)
        own[:, diagonal, diagonal] += dropped
        kept -= dropped
        rest[active], ones[active] = own @ own + own * (kept[:, :, None] + kept[:, None, :]), kept
    rest[:, diagonal, diagonal] += ones
    return rest.reshape(a.shape).astype(a.dtype)


def _slope_kernel(a: Array, e: Array) -> Any:
    n, largest = a.shape[-1], np.abs(e).max((-2, -1), keepdims=True, initial=0)
    scale = np.where(largest > 0, largest, 1)
    return matrix_exp.evaluate(np.block([[a, e / scale], [np.zeros_like(a), a]]))[..., :n, n:] * scale


def _blocks(diagonal: Node, corner: Node) -> Node:
    last = diagonal.ndim - 1
    return stacked(concat([diagonal, corner], last), concat([zeros_like(diagonal), diagonal], last))


def _corner(x: Node, like: Node) -> Node:
    n = like.shape[-1]
    return take_slice(take_slice(x, x.ndim - 2, 0, n), x.ndim - 1, n, n)


def _scale(e: Node) -> Node:
    """A direction is brought to unit size, so that it adds few squarings."""
    axes = [e.ndim - 2, e.ndim - 1]
    largest = reduce_max(abs(stop_gradient(e)), axes)
    return unreduce(select(largest > 0, largest, 1), e.shape, axes)


class _Exp(MatrixFunction):
    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        is_finite = np.isfinite(arrays[0]).all((-2, -1), keepdims=True)
        return np.where(is_finite, self.kernel(np.where(is_finite, arrays[0], 0)), np.nan)


class _ExpSlope(MatrixFunction):
    """The derivative of the exponential at its first operand, along its second."""

    on_host = False

    def spelling(self, node: Node) -> Node | None:
        return self.in_terms_of(matrix_exp, *node.inputs)

    def in_terms_of(self, exponential: Callable[[Node], Node], a: Node, e: Node) -> Node:
        return _corner(exponential(_blocks(a, e / _scale(e))), a) * _scale(e)

    def linear_in(self, node: Node) -> Sequence[Collection[int]]:
        return [(1,)]

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        return [None, self(swapped(node.inputs[0]), cotangent)]

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        (a, e), (a_dot, e_dot) = node.inputs, tangents
        by_a = a_dot and _corner(self(_blocks(a, e / _scale(e)), _blocks(a_dot, zeros_like(a))), a) * _scale(e)
        return add_all([by_a, e_dot and self(a, e_dot)])


exp_slope = _ExpSlope("exp_slope", _slope_kernel, lambda m, n: (m, n))
matrix_exp = _Exp("matrix_exp", _exp_kernel, lambda m, n: (m, n), lambda a_dot, y, a: exp_slope(a, a_dot))
