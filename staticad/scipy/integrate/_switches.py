"""Laying open the switches in a traced function.

A *switch* is a jump or a kink that depends on the time or the state, such as a comparison, a rounding or a search. Its
*level* says which smooth piece applies, and its *gauge* is the smooth quantity that decides that. With the levels held,
the right-hand side is smooth through a whole step, and the solver can find the time at which a level changes. That time
has a derivative, which a step across the jump would lose.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.frontend.trace import Trace
from staticad.frontend.values import Kind, Value
from staticad.ir import FLOAT64, Body, Node, TensorType, placeholder, sizes, toposort
from staticad.numpy._mirror import as_traced
from staticad.ops import Original, arithmetic, creation, logic, neural, ordering
from staticad.scipy._solving import fixed
from staticad.scipy.integrate._pieces import FORMULAS, JUMPS, SEAMS
from staticad.scipy.integrate._traced_slope import OPEN_BLOCKS, STACKING, TracedSlope
from staticad.transforms import blocks

# The units of a network and the pairs in an order cross so often that each element counts as several.
_BUSY = (neural.relu, neural.leaky_relu, neural.relu6, neural.hardtanh, ordering.sort, ordering.argsort)
_BUSY_WEIGHT = 8


class Switch(NamedTuple):
    """Its result is that at the level `held`, a placeholder, or where that is NaN, at its own `level`.

    The level changes if the `gauge` moves by `room`, in one direction or the other.
    """

    held: Node
    level: Node
    gauge: Node
    room: Node
    reads_state: bool

    @property
    def readings(self) -> tuple[Node, Node, Node]:
        return self.level, self.gauge, self.room


def _can_hold(node: Node) -> bool:
    if node.op not in FORMULAS or (node.op is arithmetic.cast and node.dtype.kind != "i"):
        return False
    return {x.dtype.kind for x in node.inputs} - {"i", "b"} == {"f"}


def _elements(node: Node) -> int:
    return max(sizes.estimate(*x.shape) for x in (node, *node.inputs)) * (_BUSY_WEIGHT if node.op in _BUSY else 1)


def chosen_switches(slope: TracedSlope, sharpened: Collection[Node], most_kinks: int) -> set[Node]:
    """All jumps; and kinks if they are few, since a network would take a step for each unit. Else those that may jump.

    An `abs` is always one in `v / abs(v)`; and in a gauge, or the pulse `abs(t - 1) < 0.1` could fall within a step.
    """
    visible = list(filter(slope.is_open, slope.modelled))
    jumps = {node for node in visible if node.op in JUMPS and _can_hold(node)}
    kinks = {node for node in visible if node.op not in JUMPS and _can_hold(node)}
    needed = slope.behind([*jumps, *slope.outputs[1:]])
    needed.update(x for node in visible if node.op is arithmetic.divide for x in node.inputs)
    chosen = jumps | {node for node in kinks & needed if node.op is arithmetic.abs}
    for group in (kinks, {node for node in kinks if node in sharpened or node.op in SEAMS}):
        if sum(map(_elements, group)) <= most_kinks:
            return chosen | group
    return chosen


def opened(trace: Trace, slope: TracedSlope, chosen: Collection[Node]) -> tuple[list[Node], list[Switch]]:
    """The outputs, with the `chosen` switches held. One that is written twice has one level, so it flips at once."""
    firsts, levels = _first_alike(toposort(chosen)), dict[Node, Node]()
    of_state, new = slope.reached_by([slope.y]), dict[Node, Node]()
    switches: dict[Switch, set[Node]] = {}  # With the binders that each still needs.
    for node in slope.nodes if chosen else ():
        operands = [new.get(x, x) for x in node.inputs]
        built = node.with_inputs(operands) if any(x in new for x in node.inputs) else node
        found: list[Switch] = []
        if node in chosen:
            built, switch = _held(trace, built, levels.get(firsts[node]), reads_state=node in of_state)
            if firsts[node] not in levels:
                found, levels[firsts[node]] = [switch], switch.held
        elif node.op in OPEN_BLOCKS:
            bodies = blocks.parts_of(node.inputs, node.attrs)[1]
            inner = [[x for x in switches if not switches[x].isdisjoint(body.binders)] for body in bodies]
            if any(inner):
                built, found = _passing_out(built, inner)
                switches = {x: scope for x, scope in switches.items() if not any(x in own for own in inner)}
        switches.update(dict.fromkeys(found, slope.scopes.get(node, set())))
        if built is not node:
            new[node] = built
    return [new.get(x, x) for x in slope.outputs], list(switches)


def _first_alike(nodes: Sequence[Node]) -> dict[Node, Node]:
    """For each of the sorted `nodes`, the first that applies the same ops to the same values."""
    firsts: dict[Node, Node] = {}
    rivals: defaultdict[Hashable, list[Node]] = defaultdict(list)
    for node in nodes:
        if not isinstance(node.op, Original) and node.op not in (prims.constant.twin, prims.cast.twin):
            firsts[node] = node
            continue
        others = rivals[node.op, repr(node.attrs), *(firsts[x] for x in node.inputs)]  # A slice has no hash.
        firsts[node] = next((other for other in others if other.attrs == node.attrs), node)
        if firsts[node] is node:
            others.append(node)
    return firsts


def _zeros_like(x: Node) -> Node:
    return creation.zeros.record({"shape": x.shape, "dtype": x.dtype})


def _passing_out(block: Node, inner: Sequence[Sequence[Switch]]) -> tuple[Node, list[Switch]]:
    """`block`, which also gives the readings of each body's switches. Those of an idle branch are zero."""
    assert isinstance(block.op, blocks.Block)
    own, bodies = blocks.parts_of(block.inputs, block.attrs)
    attrs, switches = dict(block.op.shown(block)), [x for each in inner for x in each]
    held, binders = [x.held for x in switches], []
    if block.op in STACKING:
        length = attrs["length"] if block.op is blocks.scan else own[0].shape[0]
        held, binders = [placeholder(TensorType((length, *x.shape), x.dtype)) for x in held], held
        own += held
    types = [x.type for x, switch in zip(held, switches, strict=True) for _ in switch.readings]
    if block.op is blocks.vmap:
        attrs["mapped"] = (*attrs["mapped"], *[True] * len(types))

    def extended(body: Body, mine: Sequence[Switch]) -> Body:
        readings = [y if x in mine else _zeros_like(y) for x in switches for y in x.readings]
        return Body([*body.binders, *binders], [*body.outputs, *readings])

    made = block.op(own, list(map(extended, bodies, inner)), [*block.types, *types], **attrs)
    rest = iter(made[len(block.types) :])
    passed = [
        Switch(x, next(rest), next(rest), next(rest), switch.reads_state)
        for x, switch in zip(held, switches, strict=True)
    ]
    return made[0].inputs[0], passed


class _Holder:
    """The `hold` of a formula, which keeps what it was given and what it gave."""

    def __init__(self, trace: Trace, held: Node | None) -> None:
        self._trace, self._known = trace, held

    def handle(self, node: Node) -> Any:
        return self._trace.new_handle(Value(node, Kind.ARRAY))

    def __call__(self, level: Any) -> Any:
        self.own, self.held = level, self._known or placeholder(TensorType(level._node.shape, FLOAT64))
        held = self.handle(self.held)
        self.used = fixed(np.where(np.isnan(held), level, held))
        return self.used


def _held(trace: Trace, node: Node, held: Node | None, *, reads_state: bool) -> tuple[Node, Switch]:
    assert isinstance(node.op, Original)
    hold = _Holder(trace, held)
    call = node.op.signature.bind(**node.op.arguments(list(map(hold.handle, node.inputs)), node.attrs))
    call.apply_defaults()
    result, gauge, room, is_tied = FORMULAS[node.op](hold, hold.handle(node), *call.args)
    if reads_state and node.op in (logic.less_than, logic.greater_than):
        result = np.where(gauge == 0, 0.0, result)  # `y > 0` may guard against the slope of `sqrt(0)`.
    level = hold.own if is_tied is None else np.where(is_tied, hold.used, hold.own)
    readings = fixed(level), gauge, fixed(abs(gauge) if room is None else room)
    level, gauge, room = (as_traced(np.broadcast_to(x, level.shape)).astype(np.float64)._node for x in readings)
    return result.astype(node.dtype)._node, Switch(hold.held, level, gauge, room, reads_state)
