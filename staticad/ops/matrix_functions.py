"""Powers and exponentials of square matrices."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Node
from staticad.ops.arguments import as_float, integer
from staticad.ops.factorizations import inv, square_matrices
from staticad.ops.original import original
from staticad.prims.matrices import exponential, identity_like, matrix_product


@original(namespaces=("linalg",))
def matrix_exp(x: Node) -> Node:
    """The exponential of a matrix: the sum of `matrix_power(x, k) / k!`."""
    return exponential.matrix_exp(square_matrices(x)) if x.ndim else prims.exp(as_float(x))


@original(namespaces=("linalg",))
def matrix_power(x: Node, n: int) -> Node:
    """The product of `n` copies of `x`, or if `n` is negative, of its inverse."""
    n = integer(n, "n")
    base = inv(x) if n < 0 else square_matrices(x)
    if n == 0:
        return identity_like(base)
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = matrix_product(power, power)
        if bit == "1":
            power = matrix_product(power, base)
    return power
