"""Hypergeometric functions and orthogonal polynomials. A derivative is one of their kind, with shifted parameters."""

from __future__ import annotations

from collections.abc import Callable

from staticad.ir import Node
from staticad.prims.elementwise import equal, select
from staticad.prims.piecewise import maximum
from staticad.prims.special.base import Parameter, Special, only_where


def _in_last(name: str, parameters: str, slope: Callable[..., Node]) -> Special:
    """A function with a derivative by its last operand alone. A degree is called n."""
    kinds = {x: Parameter.WHOLE if x == "n" else Parameter.REAL for x in parameters.split()}
    return Special(name, {**kinds, "x": lambda y, *operands: slope(*operands)})


def _scaled(factor: Node, y: Node) -> Node:
    """Where the factor is zero the series has ended, even if `y` is at a pole."""
    return select(equal(factor, 0), 0, factor * y)


def _chebyu_slope(n: Node, x: Node) -> Node:
    """U(-n) is -U(n - 2)."""
    slope = 2 * gegenbauer(maximum(n, -n - 2) - 1, 2, x)
    return select(n < 0, -slope, slope)


def _jacobi_slope(n: Node, alpha: Node, beta: Node, x: Node) -> Node:
    slope = 0.5 * (n + alpha + beta + 1) * jacobi(maximum(n - 1, 0), alpha + 1, beta + 1, x)
    return only_where(n >= 0, select(n > 0, slope, 0))


hyp0f1: Special = _in_last("hyp0f1", "v", lambda v, x: hyp0f1(v + 1, x) / v)
hyp1f1: Special = _in_last("hyp1f1", "a b", lambda a, b, x: _scaled(a, hyp1f1(a + 1, b + 1, x) / b))
hyp2f1: Special = _in_last("hyp2f1", "a b c", lambda a, b, c, x: _scaled(a * b, hyp2f1(a + 1, b + 1, c + 1, x) / c))
hyperu: Special = _in_last("hyperu", "a b", lambda a, b, x: _scaled(-a, hyperu(a + 1, b + 1, x)))

gegenbauer: Special = _in_last(
    "eval_gegenbauer", "n alpha", lambda n, alpha, x: 2 * alpha * gegenbauer(n - 1, alpha + 1, x)
)
legendre = _in_last("eval_legendre", "n", lambda n, x: gegenbauer(maximum(n, -n - 1) - 1, 1.5, x))
chebyu = _in_last("eval_chebyu", "n", _chebyu_slope)
chebyt = _in_last("eval_chebyt", "n", lambda n, x: n * chebyu(n - 1, x))
jacobi: Special = _in_last("eval_jacobi", "n alpha beta", _jacobi_slope)
genlaguerre: Special = _in_last("eval_genlaguerre", "n alpha", lambda n, alpha, x: -genlaguerre(n - 1, alpha + 1, x))
hermite: Special = _in_last("eval_hermite", "n", lambda n, x: _scaled(2 * n, hermite(n - 1, x)))
hermitenorm: Special = _in_last("eval_hermitenorm", "n", lambda n, x: _scaled(n, hermitenorm(n - 1, x)))
