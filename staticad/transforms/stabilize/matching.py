"""What the rules share: seeing through ops that only move elements, and recognizing numbers."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from staticad import prims
from staticad.ir import FLOAT32, FLOAT64, Node, Op
from staticad.transforms.independence import followed

LONGEST_PATH = 12  # Between the parts of a pattern. A limit keeps the pass linear in the size of the graph.
_MOVES = (
    prims.reshape,
    prims.assume_shape,
    prims.broadcast,
    prims.transpose,
    prims.take_slice,
    prims.gather,
    prims.gate,
    prims.stop_gradient,
)


class Rewrite(NamedTuple):
    """A rule's offer of `value` in place of a node: everywhere, or only `where` a condition holds."""

    value: Node
    where: Node | None = None


def chosen(offers: Iterable[Rewrite], plain: Node) -> Node:
    """At each element, the first offer that holds there, or else `plain`."""
    conditional, result = [], plain
    for value, where in offers:
        if where is None:
            result = value
            break
        conditional.append((where, value))
    for where, value in reversed(conditional):
        result = prims.select(where, value, result)
    return result


class Scaled(NamedTuple):
    """The value `weight * exp(exponent)`, in parts that stay in range where it does not."""

    weight: Node | None  # None: one.
    exponent: Node
    grows: bool = False  # Whether the value can overflow, and not just vanish.
    is_sum: bool = False  # Whether one of its factors is a sum.


class Magnitude(NamedTuple):
    """What the rules need to know of a value such as `abs(x)`, `norm(x)` or `sqrt(x)`."""

    square: Node  # Spelled without the kink.
    is_root: bool
    has_convention: bool  # Whether its derivative at zero is zero. That of the others is not finite.


@dataclass
class Facts:
    """`numbers` are the 0-d inputs that no derivative passes through. A number that changes between calls is one."""

    numbers: Collection[Node]
    scaled: dict[Node, Scaled | None] = field(default_factory=dict)
    magnitudes: dict[Node, Magnitude] = field(default_factory=dict)  # Binders and results of blocks that are such.

    def is_number(self, x: Node) -> bool:
        source = _uncast(x)
        return source in self.numbers or source.op is prims.size_value or known(x) is not None

    def when_equal(self, x: Node, number: float) -> Iterator[Node | None]:
        """Nothing if `x` is not that number. Else None if it always is, or the condition under which it is."""
        if known(x) == number:
            yield None
        elif _uncast(x) in self.numbers:
            yield prims.equal(x, number)


def is_move(x: Node) -> bool:
    """Whether `x` holds just elements of its first operand, so that it commutes with elementwise functions."""
    return x.op in _MOVES or (x.op is prims.cast and (x.inputs[0].dtype, x.dtype) == (FLOAT32, FLOAT64))


class Moved(NamedTuple):
    """`core` after the `moves`, in order."""

    core: Node
    moves: list[Node]

    def again(self, x: Node) -> Node:
        """`x` in place of the core."""
        for move in self.moves:
            x = move.with_inputs([x, *move.inputs[1:]])
        return x


def peeled(x: Node) -> Moved:
    moves: list[Node] = []
    while is_move(x) and len(moves) < LONGEST_PATH:
        moves.insert(0, x)
        x = x.inputs[0]
    return Moved(x, moves)


def exposed(x: Node, *ops: Op) -> Node | None:
    """If `x` is one of the elementwise `ops` and then moves, the same with the moves first."""
    moved = peeled(x)
    return moved.core.with_inputs([moved.again(y) for y in moved.core.inputs]) if moved.core.op in ops else None


def argument(x: Node, function: Op) -> Node | None:
    """The `z` of which `x` is the elementwise `function`."""
    call = exposed(x, function)
    return call and call.inputs[0]


def spread_back(x: Node, reduction: Op) -> Node | None:
    """The `reduction` whose result `x` repeats along just the axes that it reduced."""
    core, moves = peeled(x)
    if core.op is not reduction or core.inputs[0].type != x.type:
        return None
    kept = enumerate(prims.other_axes(x.ndim, core.attrs["axes"]))
    in_place = all(x.shape[axis] == 1 or followed({core: i}, moves)[x] == axis for i, axis in kept)
    return core if in_place else None


def _uncast(x: Node) -> Node:
    core = peeled(x).core
    return peeled(core.inputs[0]).core if core.op is prims.cast and core.dtype.kind == "f" else core


def known(x: Node) -> float | None:
    """The number that every element of `x` equals, if it is a constant."""
    source = _uncast(x)
    if source.op is not prims.constant:
        return None
    array = source.attrs["value"].array
    if not array.size or array.flat[0] != array.flat[-1]:  # Most data need not be read through.
        return None
    return float(array.flat[0]) if (array == array.flat[0]).all() else None


def signed(x: Node, sign: int = 1) -> tuple[Node, int]:
    """`sign * x`, with a negation of `x` taken into the sign."""
    negated = argument(x, prims.neg)
    return (x, sign) if negated is None else (negated, -sign)


def times(sign: int, x: Node) -> Node:
    if sign > 0:
        return x
    return x.inputs[0] if x.op is prims.neg else -x


class UnitSum(NamedTuple):
    """`outer * (1 + inner * term)` with two signs, `where` the number is 1 or -1."""

    outer: int
    inner: int
    term: Node
    where: Node | None


def unit_sums(x: Node, facts: Facts) -> Iterator[UnitSum]:
    total = exposed(x, prims.add, prims.sub)
    if total is None:
        return
    terms = [(total.inputs[0], 1), (total.inputs[1], 1 if total.op is prims.add else -1)]
    for (number, sign), other in (terms, terms[::-1]):
        for unit in (1, -1):
            for where in facts.when_equal(number, unit):
                term, term_sign = signed(*other)
                yield UnitSum(sign * unit, sign * unit * term_sign, term, where)
