"""Ops that make complex numbers and take them apart."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Node, Operand, show_shape
from staticad.ops.arguments import agree, as_float, promote
from staticad.ops.original import original


@original("complex")
def complex_from(real: Operand, imag: Operand) -> Node:
    """`real + 1j * imag`, broadcast."""
    return prims.from_parts(*promote(real, imag, to_float=True))


@original()
def polar(abs: Operand, angle: Operand) -> Node:
    """`abs * exp(1j * angle)`, broadcast."""
    radius, turn = promote(abs, angle, to_float=True)
    return prims.from_parts(radius * prims.cos(turn), radius * prims.sin(turn))


@original(takes_complex=True)
def real(x: Node) -> Node:
    """The real part."""
    return prims.real(x) if x.dtype.kind == "c" else x


@original(takes_complex=True)
def imag(x: Node) -> Node:
    """The imaginary part, which is zero for a real `x`."""
    return prims.imag(x) if x.dtype.kind == "c" else prims.zeros_like(x)


@original(takes_complex=True)
def conj(x: Node) -> Node:
    """The complex conjugate."""
    return prims.conj(x)


@original(takes_complex=True)
def angle(x: Node) -> Node:
    """The argument of `x`, from -pi to pi."""
    return prims.atan2(imag(as_float(x)), real(as_float(x)))


@original(takes_complex=True)
def as_real(x: Node) -> Node:
    """The real and the imaginary part of a complex `x`, along a new last axis."""
    if x.dtype.kind != "c":
        raise TypeError(f"expected complex values, got {x.type}")
    return prims.as_real(x)


@original()
def as_complex(x: Node) -> Node:
    """The opposite of `as_real`."""
    pairs = agree(as_float(x), (*x.shape[:-1], 2))
    if pairs is None:
        raise ValueError(f"expected a last axis of length 2, got shape {show_shape(x.shape)}")
    return prims.as_complex(pairs)


def squared_magnitude(x: Node) -> Node:
    return real(x) * real(x) + imag(x) * imag(x) if x.dtype.kind == "c" else x * x
