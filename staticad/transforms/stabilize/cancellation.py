"""One plus or minus a function that comes close to cancelling it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from staticad import prims
from staticad.ir import Node, Op
from staticad.ops import exponential
from staticad.transforms.stabilize.matching import Facts, Rewrite, argument, exposed, peeled, times, unit_sums

# 1 + sign * function(z), by the sign and the function.
_COMPLEMENTS: dict[tuple[int, Op], Callable[[Node], Node]] = {
    (-1, prims.exp): lambda z: -prims.expm1(z),
    (-1, prims.sigmoid): lambda z: prims.sigmoid(-z),
    (-1, prims.erf): prims.erfc,
    (1, prims.erf): lambda z: prims.erfc(-z),
    (-1, prims.erfc): prims.erf,
    (-1, prims.tanh): lambda z: 2 * prims.sigmoid(-2 * z),
    (1, prims.tanh): lambda z: 2 * prims.sigmoid(2 * z),
}


def one_plus(sign: int, term: Node, facts: Facts) -> Iterator[Rewrite]:
    """`1 + sign * term`."""
    moved = peeled(term)
    if formula := _COMPLEMENTS.get((sign, moved.core.op)):
        yield Rewrite(formula(moved.again(moved.core.inputs[0])))
    if sign > 0:
        return
    if moved.core.op is exponential.softmax:
        logs = exponential.log_softmax.bind(*moved.core.inputs, **moved.core.attrs)
        yield Rewrite(-prims.expm1(moved.again(logs)))
    if (square := exposed(term, prims.mul, prims.pow)) and (z := argument(square.inputs[0], prims.tanh)):
        base, other = square.inputs
        if square.op is prims.pow:
            yield from (Rewrite(prims.sech2(z), where) for where in facts.when_equal(other, 2))
        elif other is base:
            yield Rewrite(prims.sech2(z))


def complement(node: Node, facts: Facts) -> Iterator[Rewrite]:
    for total in unit_sums(node, facts):
        for value, where in one_plus(total.inner, total.term, facts):
            yield Rewrite(times(total.outer, value), prims.both(total.where, where))
