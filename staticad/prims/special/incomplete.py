"""The incomplete gamma and beta functions, Student's distribution, and their inverses.

A derivative by a shape parameter has no closed form. It is the integral of the density's derivative over the smaller
tail, in a variable in which the density is log-concave, so one quadrature rule serves all sizes and all orders.
In a lower tail, one step of the recurrence first moves the shape above 1, where the density decays fast enough.
Gamma functions are taken at the shapes plus 1, since their poles at 0 would cancel in higher derivatives.
"""

from __future__ import annotations

import math

from staticad.ir import FLOAT64, Node
from staticad.prims.axes import full
from staticad.prims.elementwise import equal, select
from staticad.prims.functions import exp, expm1, log, log1p, pow, sqrt
from staticad.prims.gamma import digamma, lgamma
from staticad.prims.special.approximations import from_zero_to, over_half_line
from staticad.prims.special.base import Special, only_where
from staticad.prims.special.gamma import LARGE, betaln, digamma_rise, stirling_rest
from staticad.prims.special.normal import ROOT_TWO_PI


def _gamma_density(a: Node, x: Node) -> Node:
    """Near zero it is a power, whose derivatives there are right. About a large mode its exponent is kept small."""
    gap = (x - a) / a
    about_mode = exp(a * (log1p(gap) - gap) - stirling_rest(a)) * sqrt(a) / (ROOT_TWO_PI * x)
    density = select(x < 1, pow(x, a - 1) * exp(-x - lgamma(a)), exp((a - 1) * log(x) - x - lgamma(a)))
    density = select((a >= LARGE) & (gap * gap < 0.25), about_mode, density)
    return only_where((a > 0) & (x >= 0), select(x < math.inf, density, 0))


def _gamma_integrand(u: Node, side: Node, power: Node, x: Node, factor: Node, score: Node) -> Node:
    """At the point `x * exp(side * u)`, relative to the density at `x`."""
    return (factor * (side * u) + score) * exp(power * (side * u) - x * expm1(side * u))


def _gammainc_by_a(a: Node, x: Node) -> Node:
    is_lower = x < a + 1
    power, side = select(is_lower, a + 1, a), select(is_lower, -1, full(x.shape, 1, FLOAT64))
    score, width = log(x) - digamma(a + 1), 1 / (side * (x - power) + sqrt(x))
    factor, scaled_score = select(is_lower, x, a), select(is_lower, x * score, a * score + 1)
    tail = over_half_line(_gamma_integrand, width, side, power, x, factor, scaled_score)
    slope = _gamma_density(a + 1, x) * select(is_lower, score + tail, -tail)
    return only_where(a > 0, select(equal(x, 0) | equal(x, math.inf), 0, slope))


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    """A power of a base near zero stands apart, so that its derivatives there are right."""
    near_zero, near_one = (x < 0.5) & (a < LARGE), (x > 0.5) & (b < LARGE)
    exponent = select(near_zero, 0, (a - 1) * log(x)) + select(near_one, 0, (b - 1) * log1p(-x)) - betaln(a, b)
    power = select(near_zero | near_one, pow(select(near_zero, x, 1 - x), select(near_zero, a, b) - 1), 1)
    return only_where((a > 0) & (b > 0) & (x >= 0) & (x <= 1), power * exp(exponent))


def _beta_integrand(u: Node, by_p: Node, p: Node, q: Node, x: Node, rest: Node, share: Node, score: Node) -> Node:
    """At the point whose logit is `u` below that of `x`, relative to the density at `x`."""
    log_ratio, log_rest_ratio = -log1p(rest * expm1(u)), -log1p(x * expm1(-u))
    return (share * select(by_p, log_ratio, log_rest_ratio) + score) * exp((p + 1) * log_ratio + q * log_rest_ratio)


def _betainc_by_a(a: Node, b: Node, x: Node, rest: Node) -> Node:
    """`rest` is `1 - x`. An upper tail is the lower one of the mirrored distribution, in which `a` comes second."""
    by_p = x * (b + 1) < rest * (a + 1)
    p, q, x, rest = (select(by_p, own, other) for own, other in ((a, b), (b, a), (x, rest), (rest, x)))
    log_x, log_rest = select(x < 0.5, log(x), log1p(-rest)), select(x < 0.5, log1p(-x), log(rest))
    total = a + b + 1
    share = q / total  # Of beta(p + 1, q + 1) in beta(p + 1, q).
    score = share * (select(by_p, log_x, log_rest) + digamma_rise(a + 1, b + 1))
    score = score + select(by_p, -q, p + 1) / total / total
    width = 1 / ((p + 1) * rest - q * x + sqrt(total * x * rest))
    tail = x * over_half_line(_beta_integrand, width, by_p, p, q, x, rest, share, score)
    slope = exp(p * log_x + q * log_rest - betaln(a + 1, b + 1)) * ((score - share / (a + b)) / (a + b) + tail)
    return only_where((a > 0) & (b > 0), select(equal(x, 0), 0, select(by_p, slope, -slope)))


def _by_a(a: Node, b: Node, x: Node) -> Node:
    return _betainc_by_a(a, b, x, 1 - x)


def _by_b(a: Node, b: Node, x: Node) -> Node:
    return -_betainc_by_a(b, a, 1 - x, x)


def _half(like: Node) -> Node:
    return full(like.shape, 0.5, FLOAT64)


def _student_density(df: Node, t: Node) -> Node:
    density = exp(-0.5 * (df + 1) * log1p(t * t / df) - betaln(0.5 * df, _half(df))) / sqrt(df)
    return select(equal(df, math.inf), exp(-0.5 * t * t) / ROOT_TWO_PI, density)


def _student_integrand(t: Node, df: Node, score: Node) -> Node:
    """The derivative of the density by `df`, relative to the density at zero."""
    ratio = t * t / df
    return 0.5 * (score - log1p(ratio) + (df + 1) / df * ratio / (1 + ratio)) * exp(-0.5 * (df + 1) * log1p(ratio))


def _stdtr_by_df(df: Node, t: Node) -> Node:
    """A tail is half of an incomplete beta function. That hides the smoothness at zero, so the middle is apart."""
    square = t * t
    by_shape = 0.25 * _betainc_by_a(0.5 * df, _half(df), df / (df + square), square / (df + square))
    tail = select(t < 0, by_shape, -by_shape) - 0.5 * t / df * _student_density(df, t)
    score = digamma_rise(0.5 * df, _half(df)) - 1 / df
    middle = _student_density(df, 0 * df) * from_zero_to(t, _student_integrand, df, score)
    is_flat = equal(df, math.inf) | equal(square, math.inf)
    return select(is_flat, 0, select((square < 1) & (4 * square < df), middle, tail))


def _gamma_family(name: str, inverse: str, sign: float) -> None:
    Special(name, {"a": lambda y, a, x: sign * _gammainc_by_a(a, x), "x": lambda y, a, x: sign * _gamma_density(a, x)})
    slopes = {
        "a": lambda x, a, y: select(equal(x, 0), 0, -_gammainc_by_a(a, x) / _gamma_density(a, x)),
        "y": lambda x, a, y: sign / _gamma_density(a, x),
    }
    Special(inverse, slopes, cost=2000)


def _beta_family(name: str, inverse: str, sign: float) -> None:
    slopes = {
        "a": lambda y, a, b, x: sign * _by_a(a, b, x),
        "b": lambda y, a, b, x: sign * _by_b(a, b, x),
        "x": lambda y, a, b, x: sign * _beta_density(a, b, x),
    }
    Special(name, slopes, cost=1000)
    slopes = {
        "a": lambda x, a, b, y: -_by_a(a, b, x) / _beta_density(a, b, x),
        "b": lambda x, a, b, y: -_by_b(a, b, x) / _beta_density(a, b, x),
        "y": lambda x, a, b, y: sign / _beta_density(a, b, x),
    }
    Special(inverse, slopes, cost=4000)


_gamma_family("gammainc", "gammaincinv", 1)
_gamma_family("gammaincc", "gammainccinv", -1)
_beta_family("betainc", "betaincinv", 1)
_beta_family("betaincc", "betainccinv", -1)
stdtr = Special(
    "stdtr", {"df": lambda y, df, t: _stdtr_by_df(df, t), "t": lambda y, df, t: _student_density(df, t)}, cost=1000
)
stdtrit = Special(
    "stdtrit",
    {
        "df": lambda t, df, p: -_stdtr_by_df(df, t) / _student_density(df, t),
        "p": lambda t, df, p: 1 / _student_density(df, t),
    },
    cost=4000,
)
