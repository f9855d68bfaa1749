"""Sums and products of exponentials, as `weight * exp(exponent)`.

A sum takes its largest exponent out of its terms. That shift carries no derivative, since it cancels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from staticad import prims
from staticad.ir import FLOAT32, FLOAT64, Node, Op, toposort
from staticad.ops import arithmetic, exponential, logic
from staticad.transforms.stabilize.matching import Facts, Moved, Scaled, argument, exposed, is_move, known, spread_back

# Where so many terms of erfc's asymptotic series are exact to rounding.
_FAR_TAIL, _TAIL_TERMS = {FLOAT32: 4.5, FLOAT64: 8}, 17


def _log_cosh(x: Node) -> Node:
    near = prims.log1p(2 * prims.pow(prims.sinh(0.5 * x), 2))
    return prims.select(prims.abs(x) < 1, near, prims.abs(x) + (prims.softplus(-2 * prims.abs(x)) - math.log(2)))


def _log_erfc(x: Node) -> Node:
    step, series = 0.5 / x / x, prims.zeros_like(x)
    for n in reversed(range(_TAIL_TERMS)):
        series = -(2 * n + 1) * step * (1 + series)
    far = prims.log1p(series) - x * x - prims.log(math.sqrt(math.pi) * x)
    near = prims.select(x < 0.5, prims.log1p(-prims.erf(x)), prims.log(prims.erfc(x)))
    return prims.select(x > _FAR_TAIL[x.dtype], far, near)


def _expm1(x: Node) -> Scaled:
    decay = prims.expm1(prims.select(x > 1, -x, x))
    return Scaled(prims.select(x > 1, -decay, decay), prims.select(x > 1, x, 0), grows=True, is_sum=True)


_FUNCTIONS: dict[Op, Callable[[Node], Scaled]] = {
    prims.exp: lambda x: Scaled(None, x, grows=True),
    prims.expm1: _expm1,
    prims.cosh: lambda x: Scaled(None, _log_cosh(x), grows=True, is_sum=True),
    prims.sinh: lambda x: Scaled(prims.tanh(x), _log_cosh(x), grows=True, is_sum=True),
    prims.sigmoid: lambda x: Scaled(None, -prims.softplus(-x)),
    prims.sech2: lambda x: Scaled(None, -2 * _log_cosh(x)),
    prims.erfc: lambda x: Scaled(None, _log_erfc(x)),
}
_COMBINING = (prims.add, prims.sub, prims.mul, prims.div, prims.neg, prims.sqrt, prims.pow, prims.select, prims.concat)


def scaled(x: Node, facts: Facts) -> Scaled | None:
    """`x`, if it is made of exponentials."""
    found = facts.scaled
    for node in toposort([x], lambda y: () if y in found else _parts(y)):
        if node not in found:
            found[node] = _from_parts(node, facts)
    return found[x]


def scaled_sum(x: Node, facts: Facts) -> Scaled | None:
    """As `scaled`, but one term of `x` may be anything. Allowed at any depth, that would take in whole programs."""
    total = exposed(x, prims.add, prims.sub)
    if (found := scaled(x, facts)) or total is None:
        return found
    return _sum(total, facts) if any((term := scaled(y, facts)) and term.grows for y in total.inputs) else None


def as_scaled(x: Node, facts: Facts) -> Scaled:
    return scaled(x, facts) or Scaled(x, prims.zeros_like(x))


def _parts(node: Node) -> Sequence[Node]:
    if is_move(node) or node.op is prims.reduce_sum:
        return node.inputs[:1]
    return [x for x in node.inputs if x.dtype.kind == "f"] if node.op in _COMBINING else []


def _from_parts(node: Node, facts: Facts) -> Scaled | None:
    op = node.op
    if op in _FUNCTIONS:
        return _FUNCTIONS[op](*node.inputs)
    if op is exponential.softmax:
        return Scaled(None, exponential.log_softmax.bind(*node.inputs, **node.attrs))
    operands = _parts(node)
    parts = [facts.scaled[x] for x in operands]
    if not any(parts):
        return None
    first = as_scaled(operands[0], facts)
    if is_move(node):
        again = Moved(operands[0], [node]).again
        return first._replace(weight=first.weight and again(first.weight), exponent=again(first.exponent))
    if op is prims.neg:
        return first._replace(weight=-_weight(first))
    if op in (prims.mul, prims.div):
        return combined(op, first, as_scaled(operands[1], facts))
    # The exponent of a sum is finite, so that it can be multiplied by a power that moves.
    if op is prims.sqrt or (op is prims.pow and (first.is_sum or facts.is_number(operands[1]))):
        return raised(node, first)
    if op is prims.reduce_sum:
        return None if _is_shifted(node) else _total(first, node.attrs["axes"])
    others = [x for x, part in zip(operands, parts, strict=True) if part is None]
    if op in (prims.add, prims.sub):
        # A number keeps a sum of bounded terms from vanishing, as the epsilon in `log(p + 1e-9)` is meant to.
        is_safe = not any(part and part.grows for part in parts) and any(known(x) != 0 for x in others)
        return _sum(node, facts) if all(map(facts.is_number, others)) and not is_safe else None
    if op is prims.concat or (op is prims.select and _is_worth_choosing(node, others, facts)):
        return _joined(node, operands, facts)
    return None


def _is_shifted(total: Node) -> bool:
    """Whether it is `sum(exp(x - max(x)))`, which is safe as it stands."""
    exponent = argument(total.inputs[0], prims.exp)
    if exponent is None or exponent.op is not prims.sub:
        return False
    largest = spread_back(exponent.inputs[1], prims.reduce_max)
    return largest is not None and largest.inputs[0] is exponent.inputs[0] and largest.attrs == total.attrs


def _is_worth_choosing(choice: Node, others: Sequence[Node], facts: Facts) -> bool:
    """A mask is, and so is a rewrite that depends on a number. A value that is clipped is in range already."""
    condition = choice.inputs[0]
    on_number = condition.op is prims.equal and all(map(facts.is_number, condition.inputs))
    return on_number or all(known(x) == 0 for x in others)


def _weight(term: Scaled) -> Node:
    return term.weight or prims.full(term.exponent.shape, 1, term.exponent.dtype)


def _inheriting(weight: Node | None, exponent: Node, terms: Sequence[Scaled], *, is_sum: bool = False) -> Scaled:
    return Scaled(weight, exponent, any(t.grows for t in terms), is_sum or any(t.is_sum for t in terms))


def _joined(node: Node, operands: Sequence[Node], facts: Facts) -> Scaled:
    """Of a `select` or a `concat`."""
    zero = Scaled(None, prims.full(node.shape, -math.inf, node.dtype))
    terms = [zero if node.op is prims.select and known(x) == 0 else as_scaled(x, facts) for x in operands]
    condition = node.inputs[: len(node.inputs) - len(operands)]
    weight = node.with_inputs([*condition, *map(_weight, terms)]) if any(t.weight for t in terms) else None
    return _inheriting(weight, node.with_inputs([*condition, *(t.exponent for t in terms)]), terms)


def _headroom(x: Node) -> float:
    """An exponent within this bound gives a normal number."""
    return math.log(np.finfo(x.dtype).max) - 2


def _level(term: Scaled) -> Node:
    """About the logarithm of the term's magnitude."""
    if term.weight is None:
        return prims.stop_gradient(term.exponent)
    weight, room = prims.stop_gradient(term.weight), _headroom(term.weight)
    size = prims.select(prims.equal(weight, 0), -math.inf, arithmetic.clip(prims.log(prims.abs(weight)), -room, room))
    return prims.stop_gradient(term.exponent) + size


def _shift(level: Node) -> Node:
    return prims.select(logic.isfinite(level), level, 0)


def _over(term: Scaled, shift: Node) -> Node:
    """The term over `exp(shift)`."""
    gap = term.exponent - shift
    if term.weight is None:
        return prims.exp(gap)
    # Only a term of weight zero can lie so far above. Its root is zero too, with the infinite slope that it has.
    is_masked = prims.equal(term.weight, 0) & (gap > _headroom(gap))
    return prims.select(is_masked, prims.sqrt(term.weight), term.weight * prims.exp(gap))


def _sum(node: Node, facts: Facts) -> Scaled:
    a, b = node.inputs
    if node.op is prims.add and 0 in (known(a), known(b)):  # As Python's `sum` starts.
        return as_scaled(b if known(a) == 0 else a, facts)
    terms = [as_scaled(x, facts) for x in (a, b)]
    shift = _shift(prims.maximum(*map(_level, terms)))
    return _inheriting(node.with_inputs([_over(term, shift) for term in terms]), shift, terms, is_sum=True)


def _total(terms: Scaled, axes: Sequence[int]) -> Scaled:
    shift = _shift(prims.reduce_max(_level(terms), axes))
    weight = prims.reduce_sum(_over(terms, prims.unreduce(shift, terms.exponent.shape, axes)), axes)
    return Scaled(weight, shift, terms.grows, is_sum=True)


def _normalized(term: Scaled) -> Scaled:
    """With a weight of about one, which a further factor cannot take out of range."""
    if term.weight is None:
        return term
    shift = _shift(_level(term))
    return term._replace(weight=_over(term, shift), exponent=shift)


def combined(op: Op, a: Scaled, b: Scaled) -> Scaled:
    """`a * b` or `a / b`."""
    if a.weight and b.weight:
        a, b = (term if known(term.exponent) == 0 else _normalized(term) for term in (a, b))
    weight = op.bind(_weight(a), b.weight) if b.weight else a.weight
    return _inheriting(weight, a.exponent + b.exponent if op is prims.mul else a.exponent - b.exponent, [a, b])


def raised(node: Node, base: Scaled) -> Scaled:
    """The `sqrt` or `pow` that `node` is, of `base`."""
    base = _normalized(base)
    power = 0.5 if node.op is prims.sqrt else node.inputs[1]
    weight = base.weight and node.with_inputs([base.weight, *node.inputs[1:]])
    return base._replace(weight=weight, exponent=base.exponent * power)
