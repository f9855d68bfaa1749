"""Powers of a scaled value that may be zero, as in `(dose / half) ** n`.

At a zero dose the power is constant in the scale. The chain rule would multiply an infinite slope by that zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from staticad import prims
from staticad.ir import Node
from staticad.transforms.stabilize.matching import Facts, Rewrite, exposed, known, peeled, times, unit_sums


def _is_scale(x: Node) -> bool:
    """Whether a power of it costs little: it is one number, or is repeated."""
    return known(x) is None and (not x.shape or any(move.op is prims.broadcast for move in peeled(x).moves))


def _is_whole(exponent: Node) -> bool:
    number = known(exponent)
    return number is not None and number.is_integer()


def _at_zero(x: Node, scale: Node, sign: int, exponent: Node) -> Rewrite:
    """`(x * scale ** sign) ** exponent` as a product of two powers."""
    factor, at_zero = prims.pow(scale, times(sign, exponent)), prims.equal(x, 0)
    is_regular = (exponent > 0) & (scale > 0) & (factor < math.inf)
    return Rewrite(prims.pow(prims.select(at_zero, x, 0), exponent) * factor, at_zero & is_regular)


def scaled_power(node: Node, facts: Facts) -> Iterator[Rewrite]:
    base, exponent = exposed(node.inputs[0], prims.mul, prims.div), node.inputs[1]
    if base is None or _is_whole(exponent):
        return
    a, b = base.inputs
    for x, scale, sign in [(a, b, -1)] if base.op is prims.div else [(a, b, 1), (b, a, 1)]:
        if _is_scale(scale) and not known(x):
            yield _at_zero(x, scale, sign, exponent)


def saturation(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """`a / (1 + (half / dose) ** n)`, in which a zero dose passes through infinity."""
    for total in unit_sums(node.inputs[1], facts):
        power = exposed(total.term, prims.pow)
        ratio = power and exposed(power.inputs[0], prims.div)
        if power and ratio and total.outer == total.inner == 1:
            inverse, where = _at_zero(ratio.inputs[1], ratio.inputs[0], -1, power.inputs[1])
            yield Rewrite(node.inputs[0] * inverse / (1 + inverse), prims.both(total.where, where))
