"""Comparisons, boolean algebra and selection."""

from __future__ import annotations

import math

import numpy as np

from staticad import prims
from staticad.ir import BOOL, FLOAT64, INT64, Node, Operand
from staticad.ops.arguments import as_float, promote
from staticad.ops.original import Positions, original


def _comparable(x: Operand, y: Operand) -> list[Node]:
    """An integer is widened where the common dtype would round it, or could not hold the number that it meets."""

    def widened(own: Operand, other: Operand) -> Operand:
        if not isinstance(own, Node) or own.dtype.kind != "i":
            return own
        if isinstance(other, float) or (isinstance(other, Node) and other.dtype.kind in "fc"):
            return prims.cast(own, FLOAT64)
        return prims.cast(own, INT64) if isinstance(other, int) and abs(other) > np.iinfo(own.dtype).max else own

    return promote(widened(x, y), widened(y, x))


@original(takes_complex=True)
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


@original(takes_complex=True)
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


COMPARISONS = (equal, not_equal, less_than, less_equal, greater_than, greater_equal)


@original(takes_complex=True)
def logical_and(x: Node, y: Node) -> Node:
    """Whether both `x` and `y` are non-zero."""
    return prims.cast(x, BOOL) & prims.cast(y, BOOL)


@original(takes_complex=True)
def logical_or(x: Node, y: Node) -> Node:
    """Whether `x` or `y` is non-zero."""
    return prims.cast(x, BOOL) | prims.cast(y, BOOL)


@original(takes_complex=True)
def logical_xor(x: Node, y: Node) -> Node:
    """Whether exactly one of `x` and `y` is non-zero."""
    return ~prims.equal(prims.cast(x, BOOL), prims.cast(y, BOOL))


@original(takes_complex=True)
def logical_not(x: Node) -> Node:
    """Whether `x` is zero."""
    return ~prims.cast(x, BOOL)


@original(takes_complex=True)
def isnan(x: Node) -> Node:
    """Whether `x` is NaN."""
    return ~prims.equal(x, x)


@original(takes_complex=True)
def isinf(x: Node) -> Node:
    """Whether `x` is infinite."""
    if x.dtype.kind == "c":
        return isinf(prims.real(x)) | isinf(prims.imag(x))
    return prims.equal(prims.abs(as_float(x)), math.inf)


@original(takes_complex=True)
def isfinite(x: Node) -> Node:
    """Whether `x` is neither infinite nor NaN."""
    if x.dtype.kind == "c":
        return isfinite(prims.real(x)) & isfinite(prims.imag(x))
    return prims.abs(as_float(x)) < math.inf


@original(takes_complex=True)
def where(condition: Positions, x: Operand, y: Operand) -> Node:
    """`x` where `condition` holds, else `y`. The side not taken contributes nothing to any derivative."""
    if condition.dtype != BOOL:
        raise TypeError(f"the condition must be bool, got {condition.type}")
    return prims.select(condition, *promote(x, y))


def _bits(symbol: str, *operands: Operand) -> list[Node]:
    nodes = prims.conform(*promote(*operands))
    if nodes[0].dtype.kind == "f":
        raise TypeError(f"{symbol} takes bool or integer values, got {nodes[0].type}")
    return nodes


@original()
def bitwise_and(x: Node, y: Node) -> Node:
    """Python's `&`, on booleans or integers."""
    a, b = _bits("&", x, y)
    return a & b if a.dtype == BOOL else prims.common_bits(a, b)


@original()
def bitwise_or(x: Node, y: Node) -> Node:
    """Python's `|`, on booleans or integers."""
    a, b = _bits("|", x, y)
    return a | b if a.dtype == BOOL else (a - prims.common_bits(a, b)) + b


@original()
def bitwise_xor(x: Node, y: Node) -> Node:
    """Python's `^`, on booleans or integers."""
    a, b = _bits("^", x, y)
    return logical_xor(a, b) if a.dtype == BOOL else bitwise_or(a, b) - prims.common_bits(a, b)


@original()
def bitwise_not(x: Node) -> Node:
    """Python's `~`, on booleans or integers."""
    [a] = _bits("~", x)
    return ~a if a.dtype == BOOL else -1 - a
