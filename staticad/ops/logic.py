"""Comparisons, boolean algebra and selection."""

from __future__ import annotations

import math

from staticad import prims
from staticad.ir import BOOL, FLOAT64, Node, Operand
from staticad.ops.arguments import as_float, promote
from staticad.ops.original import Original, Positions, original


def _comparable(x: Operand, y: Operand) -> list[Node]:
    """An integer meets a Python float in float64, where float32 would round it."""
    if isinstance(x, float) or isinstance(y, float):
        x, y = (prims.cast(v, FLOAT64) if isinstance(v, Node) and v.dtype.kind == "i" else v for v in (x, y))
    return promote(x, y)


@original()
def equal(x: Operand, y: Operand) -> Node:
    """`x == y`, elementwise."""
    return prims.equal(*_comparable(x, y))


@original()
def less_than(x: Operand, y: Operand) -> Node:
    """`x < y`, elementwise."""
    return prims.less(*_comparable(x, y))


@original()
def less_equal(x: Operand, y: Operand) -> Node:
    """`x <= y`, elementwise."""
    return prims.less_equal(*_comparable(x, y))


@original()
def not_equal(x: Operand, y: Operand) -> Node:
    """`x != y`, elementwise."""
    return ~equal(x, y)


@original()
def greater_than(x: Operand, y: Operand) -> Node:
    """`x > y`, elementwise."""
    a, b = prims.conform(*_comparable(x, y))
    return a > b


@original()
def greater_equal(x: Operand, y: Operand) -> Node:
    """`x >= y`, elementwise."""
    a, b = prims.conform(*_comparable(x, y))
    return a >= b


@original()
def logical_and(x: Node, y: Node) -> Node:
    """Whether both `x` and `y` are non-zero."""
    return prims.cast(x, BOOL) & prims.cast(y, BOOL)


@original()
def logical_or(x: Node, y: Node) -> Node:
    """Whether `x` or `y` is non-zero."""
    return prims.cast(x, BOOL) | prims.cast(y, BOOL)


@original()
def logical_xor(x: Node, y: Node) -> Node:
    """Whether exactly one of `x` and `y` is non-zero."""
    return ~prims.equal(prims.cast(x, BOOL), prims.cast(y, BOOL))


@original()
def logical_not(x: Node) -> Node:
    """Whether `x` is zero."""
    return ~prims.cast(x, BOOL)


@original()
def isnan(x: Node) -> Node:
    """Whether `x` is NaN."""
    return ~prims.equal(x, x)


@original()
def isinf(x: Node) -> Node:
    """Whether `x` is infinite."""
    return prims.equal(prims.abs(as_float(x)), math.inf)


@original()
def isfinite(x: Node) -> Node:
    """Whether `x` is neither infinite nor NaN."""
    return prims.abs(as_float(x)) < math.inf


@original()
def where(condition: Positions, x: Operand, y: Operand) -> Node:
    """`x` where `condition` holds, else `y`. The side not taken contributes nothing to any derivative."""
    if condition.dtype != BOOL:
        raise TypeError(f"the condition must be bool, got {condition.type}")
    return prims.select(condition, *promote(x, y))


def _on_booleans(name: str, op: Original[..., Node], symbol: str) -> Original[..., Node]:
    def checked(*operands: Node) -> Node:
        if any(x.dtype != BOOL for x in operands):
            raise TypeError(f"{symbol} takes bool values, got {' and '.join(str(x.type) for x in operands)}")
        return op(*operands)

    def one(x: Node) -> Node:
        return checked(x)

    def two(x: Node, y: Node) -> Node:
        return checked(x, y)

    body = one if op is logical_not else two
    body.__doc__ = f"Python's `{symbol}`, on bool arrays."
    return original(name)(body)


bitwise_and = _on_booleans("bitwise_and", logical_and, "&")
bitwise_or = _on_booleans("bitwise_or", logical_or, "|")
bitwise_xor = _on_booleans("bitwise_xor", logical_xor, "^")
bitwise_not = _on_booleans("bitwise_not", logical_not, "~")
