"""Quotients whose denominator overflows, which leaves `inf / inf` in the value or in a derivative."""

from __future__ import annotations

from collections.abc import Iterator

from staticad import prims
from staticad.ir import Node
from staticad.ops import exponential
from staticad.transforms.stabilize.matching import (
    Facts,
    Rewrite,
    argument,
    known,
    peeled,
    spread_back,
    times,
    unit_sums,
)
from staticad.transforms.stabilize.scaled import as_scaled, product, scaled, scaled_sum


def logistic(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """`a / (1 + exp(z))`."""
    numerator, denominator = node.inputs
    for total in unit_sums(denominator, facts):
        z = argument(total.term, prims.exp)
        if z is None or total.outer < 0 or total.inner < 0:
            continue
        falling = prims.sigmoid(times(-1, z))
        if argument(numerator, prims.exp) is z:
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


def rescaled(node: Node, facts: Facts) -> Iterator[Rewrite]:
    """Any other over a sum of exponentials, or of one exponential over another."""
    below = scaled_sum(node.inputs[1], facts)
    if below is None or not below.grows:
        return
    above = scaled_sum(node.inputs[0], facts) or as_scaled(node.inputs[0], facts)
    if below.is_sum or above.grows:
        ratio = product(prims.div, above, below)
        root = prims.exp(
            0.5 * ratio.exponent
        )  # The whole may be out of range where its product with the weight is not.
        value = prims.exp(ratio.exponent) if ratio.weight is None else ratio.weight * root * root
        facts.scaled[value] = ratio
        yield Rewrite(value)
