"""Kernels for the elementwise primitives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import paddle

from staticad import prims
from staticad.engines.paddle.emitter import KERNELS, Emitter
from staticad.engines.paddle.values import Kernel, Value, filled_like, literal, plain, where
from staticad.ir import BOOL, FLOAT64, INT64, Node
from staticad.prims import randomness

# Paddle's `equal` has a tolerance, and its `maximum`, `minimum` and `sign` may drop a NaN, so those are spelled.
_NAMESAKES = (
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "cos", "cosh", "erf", "exp", "expm1",
    "floor", "less_equal", "lgamma", "log", "log1p", "pow", "sin", "sinh", "tan", "tanh", "trunc",
)  # fmt: skip


def _or_logical(arithmetic: Callable[..., Value], logical: Callable[..., Value]) -> Kernel:
    return lambda emitter, node, a, b: (logical if node.dtype == BOOL else arithmetic)(a, b)


def _sqrt(emitter: Emitter, node: Node, x: Value) -> Value:
    """Paddle's float32 root is an approximation that fails at the ends of the range."""
    return paddle.cast(paddle.sqrt(paddle.cast(x, "float64")), node.dtype.name)


def _erfc(emitter: Emitter, node: Node, x: Value) -> Value:
    """`1 - erf(x)` loses the tail, which the incomplete gamma function keeps."""
    x = paddle.cast(x, "float64")
    half, limit = filled_like(x, 0.5), filled_like(x, 30)  # Beyond the limit it is zero.
    in_tail = x > half
    root = where(in_tail, paddle.minimum(x, limit), half)
    tail = paddle._C_ops.gammaincc(half, root * root)  # The public function cannot be used in a static program.
    return paddle.cast(where(in_tail, tail, filled_like(x, 1) - paddle.erf(x)), node.dtype.name)


def _gammaincc(a: Value, x: Value) -> Value:
    """Paddle's own has no limits at infinity, and no NaN outside the domain."""
    zero, infinity = filled_like(x, 0), filled_like(x, np.inf)
    y = where(x >= infinity, zero, where(a >= infinity, filled_like(x, 1), paddle._C_ops.gammaincc(a, x)))
    y = where(a > zero, y, zero)
    is_defined = (a >= zero) & (x >= zero) & (a + x > zero) & ((a < infinity) | (x < infinity))
    return where(is_defined, y, filled_like(x, np.nan))


def _dividing(emitter: Emitter, node: Node, a: Value, b: Value) -> Value:
    divide = paddle.floor_divide if node.op is prims.floor_divide else paddle.remainder
    if node.dtype.kind == "f":
        return divide(a, b)
    # The lowest integer over -1 would trap, so that quotient is taken as -a over 1.
    negate = paddle.equal(b, filled_like(b, -1))
    return divide(where(negate, filled_like(a, 0) - a, a), where(negate, filled_like(b, 1), b))


def _random_uniform(key: Value, counter: Value) -> Value:
    """Paddle has no unsigned integers, but signed ones add and multiply to the same bits."""

    def word(number: int) -> Value:
        return literal(np.uint64(number).astype(INT64), INT64)

    def shifted(bits: Value, count: int) -> Value:
        return paddle.bitwise_and(paddle.bitwise_right_shift(bits, word(count)), word((1 << 64 - count) - 1))

    bits = paddle.cast(key, "int64") + paddle.cast(counter, "int64") * word(randomness.INCREMENT)
    for shift, multiplier in randomness.ROUNDS:
        bits = paddle.bitwise_xor(bits, shifted(bits, shift)) * word(multiplier)
    fraction = shifted(paddle.bitwise_xor(bits, shifted(bits, randomness.LAST_SHIFT)), 64 - randomness.FRACTION_BITS)
    return paddle.cast(fraction, "float64") * literal(2.0**-randomness.FRACTION_BITS, FLOAT64)


def _check_index(emitter: Emitter, node: Node, index: Value, length: Value) -> Value:
    zero = filled_like(index, 0)
    wrapped = where(index < zero, index + length, index)
    bad = paddle.logical_or(wrapped < zero, wrapped >= length)
    return emitter.checked(node, bad, where(bad, zero, wrapped))


def _check_nonzero(emitter: Emitter, node: Node, x: Value) -> Value:
    bad = paddle.equal(x, filled_like(x, 0))
    return emitter.checked(node, bad, where(bad, filled_like(x, 1), x))


KERNELS |= {
    **{prims.PRIMITIVES[name]: plain(getattr(paddle, name)) for name in _NAMESAKES},
    prims.add: _or_logical(paddle.add, paddle.logical_or),
    prims.mul: _or_logical(paddle.multiply, paddle.logical_and),
    prims.common_bits: plain(paddle.bitwise_and),
    prims.sub: plain(paddle.subtract),
    prims.div: plain(paddle.divide),
    prims.neg: plain(lambda x: x * filled_like(x, -1)),  # `paddle.neg` takes integers through floats.
    prims.less: plain(paddle.less_than),
    prims.logical_not: plain(paddle.logical_not),
    prims.select: plain(where),
    prims.rint: plain(paddle._C_ops.rint),
    prims.cast: lambda emitter, node, x: paddle.cast(x, node.dtype.name),
    prims.sqrt: _sqrt,
    prims.random_uniform: plain(_random_uniform),
    prims.erfc: _erfc,
    prims.floor_divide: _dividing,
    prims.remainder: _dividing,
    prims.check_index: _check_index,
}
KERNELS |= {check: _check_nonzero for check in prims.CHECKS if isinstance(check, prims.NonZero)}
KERNELS[prims.PRIMITIVES["gammaincc"]] = plain(_gammaincc)
