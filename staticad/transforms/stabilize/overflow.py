"""Quotients, products and powers in which a part overflows, and leaves NaN in the value or in a derivative."""

from __future__ import annotations

import math
from collections.abc import Iterator

from staticad import prims
from staticad.ir import Node, Op
from staticad.ops import exponential
from staticad.transforms.stabilize.matching import (
    Facts,
    Rewrite,
    Scaled,
    argument,
    exposed,
    known,
    peeled,
    spread_back,
    times,
    unit_sums,
)
from staticad.transforms.stabilize.scaled import as_scaled, combined, raised, scaled, scaled_sum

_MOST_STEPS = 4  # Of arithmetic, between an exponential and a function of it. Each doubles the search.
# The functions whose slopes vanish at minus infinity, and whether they do at plus infinity too.
_LEVELLING: dict[Op, bool] = {
    **dict.fromkeys([prims.exp, prims.expm1, prims.softplus], False),
    **dict.fromkeys([prims.sigmoid, prims.tanh, prims.sech2, prims.erf, prims.erfc, prims.atan], True),
}


def _can_overflow(x: Node, depth: int = 0) -> bool:
    """A repeated exponential is a scale, such as a kernel's width. It stays in range, and a guard would cost much."""
    core, moves = peeled(x)
    if any(move.op is prims.broadcast for move in moves):
        return False
    if core.op in (prims.neg, prims.add, prims.sub, prims.mul, prims.div) and depth < _MOST_STEPS:
        return any(_can_overflow(y, depth + 1) for y in core.inputs)
    return core.op in (prims.exp, prims.expm1, prims.sinh, prims.cosh)


def is_flat_at_overflow(node: Node) -> bool:
    """Such as `exp(-exp(x))`, where the chain rule would multiply zero by infinity."""
    return node.op in _LEVELLING and _can_overflow(node.inputs[0])


def without_infinite_slope(function: Op, x: Node) -> Node:
    """`x`, as a constant where it is infinite and the `function` of it is level."""
    is_level = prims.equal(prims.abs(x), math.inf) if _LEVELLING[function] else prims.equal(x, -math.inf)
    return prims.select(is_level, prims.stop_gradient(x), x)


def _exponent(x: Node) -> Node | None:
    """The `z` of which `x` is `exp(z)`, also if it is spelled as the power of a number."""
    power = exposed(x, prims.pow)
    if power and (base := known(power.inputs[0])) and 1 < base < math.inf:
        return power.inputs[1] * math.log(base)
    return argument(x, prims.exp)


def logistic(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """`a / (1 + exp(z))`."""
    numerator, denominator = node.inputs
    for total in unit_sums(denominator, facts):
        z = _exponent(total.term)
        if z is None or total.outer < 0 or total.inner < 0:
            continue
        falling = prims.sigmoid(times(-1, z))
        if _exponent(numerator) is z:
            yield Rewrite(prims.sigmoid(z), total.where)
        elif not as_scaled(numerator, facts).grows:
            yield Rewrite(falling if known(numerator) == 1 else numerator * falling, total.where)


def softmax(node: Node, facts: Facts) -> Iterator[Rewrite]:
    numerator, denominator = node.inputs
    total = spread_back(denominator, prims.reduce_sum)
    if total is None or any(move.op is prims.stop_gradient for move in peeled(denominator).moves):
        return
    if total.inputs[0] is numerator and (z := argument(numerator, prims.exp)) and scaled(total, facts):
        yield Rewrite(exponential.softmax(z, total.attrs["axes"]))


def quotient(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """Any other over a sum of exponentials, or of one exponential over another."""
    below = scaled_sum(node.inputs[1], facts)
    if below is None or not below.grows:
        return
    above = scaled_sum(node.inputs[0], facts) or as_scaled(node.inputs[0], facts)
    if below.is_sum or above.grows:
        yield _computed(combined(prims.div, above, below), facts)


def product(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """Such as `exp(x) * erfc(x)`. A factor that is repeated is left alone, since it takes fewer exponentials so."""
    if all(x.op in (prims.exp, prims.sigmoid, prims.erfc) for x in node.inputs):
        a, b = (as_scaled(x, facts) for x in node.inputs)
        if a.grows or b.grows:
            yield _computed(combined(prims.mul, a, b), facts)


def power(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """Such as `(1 + exp(x)) ** -2`."""
    number = known(node.inputs[1])
    base = scaled_sum(node.inputs[0], facts) if number is None or number < 0 else None
    if base and base.grows and base.is_sum:
        yield _computed(raised(node, base), facts)


def _computed(x: Scaled, facts: Facts) -> Rewrite:
    # The whole exponential may be out of range where its product with the weight is not.
    root = prims.exp(0.5 * x.exponent)
    value = prims.exp(x.exponent) if x.weight is None else x.weight * root * root
    facts.scaled[value] = x
    return Rewrite(value)
