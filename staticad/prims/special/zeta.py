"""The zeta functions of Hurwitz and Riemann, by the formula of Euler and Maclaurin."""

from __future__ import annotations

import math

from staticad.ir import FLOAT64, Node
from staticad.prims.axes import full, uniform_value
from staticad.prims.elementwise import add_all, equal, select
from staticad.prims.functions import exp, log, pow, sin, special
from staticad.prims.gamma import BERNOULLI, lgamma
from staticad.prims.piecewise import floor, minimum, rint
from staticad.prims.special.base import Special, composed, only_where
from staticad.prims.special.gamma import alternating

_TERMS = 10
_HIGHEST_ORDER = 1e4  # Beyond it the corrections are multiplied by zero, and must not overflow.


def _corrections(s: Node, start: Node) -> tuple[Node, Node]:
    """The sum from `start` on, over its first term; and the derivative of that by `s`."""
    order, step = minimum(s, _HIGHEST_ORDER), 1 / start
    term, slope = order * step, step
    total, total_slope = start / (s - 1) + 0.5, -start / (s - 1) / (s - 1)
    for n, b in enumerate(BERNOULLI, 1):
        weight = b / math.factorial(2 * n)
        total, total_slope = total + weight * term, total_slope + weight * slope
        factor = (order + (2 * n - 1)) * step * (order + 2 * n) * step
        term, slope = term * factor, slope * factor + term * (2 * order + (4 * n - 1)) * step * step
    return total, total_slope


def _summed(s: Node, q: Node) -> Node:
    """For a positive `q`, and `s` above -1."""
    start = q + _TERMS
    total = pow(start, -s) * _corrections(s, start)[0]
    for k in reversed(range(_TERMS)):
        total = total + pow(q + k, -s)
    return select(q >= math.inf, 0, total)


def _spelled_hurwitz(s: Node, q: Node) -> Node:
    """The terms with a negative base, which need a whole `s`, are a difference of two other such sums."""
    known = uniform_value(q)
    if known is not None and known > 0:
        return only_where(s >= 1, _summed(s, q))
    fraction = q - floor(q)
    positive = _summed(s, select(q > 0, q, fraction))
    negative = only_where(equal(s, floor(s)), alternating(s) * (_summed(s, floor(q) + 1 - q) - _summed(s, 1 - q)))
    is_pole = equal(s, 1) | ((q <= 0) & equal(fraction, 0))
    return only_where(s >= 1, select(is_pole, math.inf, select(q > 0, positive, positive + negative)))


def _hurwitz_by_s(y: Node, s: Node, q: Node) -> Node:
    start = q + _TERMS
    total, slope = _corrections(s, start)
    terms = add_all(log(q + k) * exp(-s * log(q + k)) for k in range(_TERMS))
    assert terms is not None
    return only_where(s > 1, exp(-s * log(start)) * (slope - total * log(start)) - terms)


def _hurwitz_by_q(y: Node, s: Node, q: Node) -> Node:
    return only_where(s > 1, -s * hurwitz_zeta(s + 1, q))


hurwitz_zeta = Special(
    "hurwitz_zeta", {"x": _hurwitz_by_s, "q": _hurwitz_by_q}, numpy=special("zeta"), spelling=_spelled_hurwitz
)


@composed
def riemann_zeta(s: Node) -> Node:
    """On the left, by the functional equation."""
    is_reflected, turns = s < -0.25, rint(0.5 * s)
    summed = _summed(select(is_reflected, 1 - s, s), full(s.shape, 1, FLOAT64))
    sine = alternating(turns) * sin(math.pi * (0.5 * s - turns))
    return select(is_reflected, 2 * sine * exp(lgamma(1 - s) + (s - 1) * math.log(2 * math.pi)) * summed, summed)
