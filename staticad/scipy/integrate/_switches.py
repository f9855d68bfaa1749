"""Laying open the switches in a traced function.

A *switch* is a jump that depends on the time or the state: a comparison, `sign`, a rounding or a search. Its *level*
is its result, and its *gauge* is the smooth quantity that decides it. With the levels held, the right-hand side is
smooth through a whole step, and the solver can find the time at which a level changes. That time has a derivative,
which a step across the jump would lose.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.frontend.trace import Trace
from staticad.frontend.values import Kind, Value
from staticad.ir import FLOAT64, Body, Node, Op, TensorType, depending_on, placeholder, sizes, toposort
from staticad.ops import Original, arithmetic, logic, ordering, reductions
from staticad.scipy._solving import fixed
from staticad.transforms import blocks

_COMPARISONS = (logic.less_than, logic.less_equal, logic.greater_than, logic.greater_equal)
_ROUNDINGS = (arithmetic.sign, arithmetic.floor, arithmetic.ceil, arithmetic.trunc, arithmetic.round, arithmetic.cast)
_REMAINDERS = (arithmetic.remainder, arithmetic.mod)
_CHOICES = (reductions.argmax, reductions.argmin)
_JUMPS = (*_COMPARISONS, *_ROUNDINGS, *_REMAINDERS, *_CHOICES, arithmetic.floor_divide, ordering.insertion_points)
_KINKS = (arithmetic.maximum, arithmetic.minimum, arithmetic.clip, arithmetic.abs)
_MOST_KINKS = 64  # Elements. Only second derivatives need their times, and a network would take a step for each unit.
_STACKING = (blocks.vmap, blocks.scan)
_OPENED_BLOCKS = (*_STACKING, blocks.cond, blocks.checkpoint)  # In the others, a switch has no fixed number of levels.


class Switch(NamedTuple):
    """Its result is that at the level `held`, a placeholder, or where that is NaN, at its own `level`."""

    held: Node
    level: Node
    gauge: Node


def _jumps(node: Node) -> bool:
    if node.op is arithmetic.cast and node.dtype.kind != "i":
        return False
    return node.op in _JUMPS and {x.dtype.kind for x in node.inputs} - {"i", "b"} == {"f"}


def _scopes(nodes: Sequence[Node]) -> dict[Node, set[Node]]:
    """For each node that has a value only inside some loop, map or branch, the binders that it needs."""
    scopes: dict[Node, set[Node]] = {x: {x} for x in blocks.binders_of(nodes)}
    for node in nodes:
        if needed := set().union(*(scopes.get(x, ()) for x in node.inputs)).difference(blocks.binders_of([node])):
            scopes[node] = needed
    return scopes


def _modelled_by(node: Node) -> Sequence[Node]:
    """The operands that the model has, without the search and the checks of a solver inside it."""
    if node.op is blocks.implicit:
        return blocks.parts_of(node.inputs, node.attrs)[1][1].outputs
    if node.op in (blocks.custom_jvp, blocks.custom_vjp):
        own, [function, *_] = blocks.parts_of(node.inputs, node.attrs)
        first = min(x.serial for x in function.binders)
        read = set(toposort(function.outputs, lambda x: x.inputs if x.serial > first else ()))
        return [*function.outputs, *(x for x, binder in zip(own, function.binders, strict=True) if binder in read)]
    return () if node.op is arithmetic.detach else node.inputs


def _switches(nodes: Sequence[Node], variables: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """An `abs` is one in `v / abs(v)`; and in a gauge, or the pulse `abs(t - 1) < 0.1` could fall within a step."""
    moving, hidden, scopes = {*variables, *depending_on(variables, nodes)}, set[Node](), _scopes(nodes)
    for node in reversed(nodes):
        if isinstance(node.op, blocks.Block):
            if node.op not in _OPENED_BLOCKS or not hidden.isdisjoint(scopes.get(node, ())):
                hidden.update(blocks.binders_of([node]))
            elif node.op in _STACKING and node in moving:
                moving.update(depending_on(blocks.binders_of([node]), node.inputs))
    modelled = toposort(outputs, lambda x: _modelled_by(x) if x in moving else ())
    visible = {node for node in moving.intersection(modelled) if hidden.isdisjoint(scopes.get(node, ()))}
    jumps = set(filter(_jumps, visible))
    gauged = set(toposort([*jumps, *outputs[1:]], lambda x: x.inputs if x in moving else ()))
    divided = {x for node in visible if node.op is arithmetic.divide for x in node.inputs}
    kinks = {node for node in visible if node.op in _KINKS and {x.dtype.kind for x in node.inputs} == {"f"}}
    if sum(sizes.estimate(*node.shape) for node in kinks) > _MOST_KINKS:
        kinks = {node for node in kinks & (gauged | divided) if node.op is arithmetic.abs}
    return jumps | kinks


def opened(trace: Trace, outputs: Sequence[Node], t: Node, y: Node) -> tuple[list[Node], list[Switch]]:
    """`outputs`, a slope and then events, with the switches held. `t` and `y` are placeholders."""
    nodes = toposort(outputs, lambda x: x.inputs if x.serial > min(t.serial, y.serial) else ())
    chosen, scopes, of_state = _switches(nodes, [t, y], outputs), _scopes(nodes), set(depending_on([y], outputs))
    new: dict[Node, Node] = {}
    switches: dict[Switch, set[Node]] = {}  # With the binders that each still needs.
    for node in nodes if chosen else ():
        operands = [new.get(x, x) for x in node.inputs]
        built = node.with_inputs(operands) if any(x in new for x in node.inputs) else node
        found: list[Switch] = []
        if node in chosen:
            built, switch = _held(trace, built, may_guard=node in of_state)
            found = [switch]
        elif node.op in _OPENED_BLOCKS:
            bodies = blocks.parts_of(node.inputs, node.attrs)[1]
            inner = [[x for x in switches if not switches[x].isdisjoint(body.binders)] for body in bodies]
            if any(inner):
                built, found = _passing_out(built, inner)
                switches = {x: scope for x, scope in switches.items() if not any(x in own for own in inner)}
        switches.update(dict.fromkeys(found, scopes.get(node, set())))
        if built is not node:
            new[node] = built
    return [new.get(x, x) for x in outputs], list(switches)


def _passing_out(block: Node, inner: Sequence[Sequence[Switch]]) -> tuple[Node, list[Switch]]:
    """`block`, which also gives the levels and gauges of each body's switches. Those of an idle branch are zero."""
    assert isinstance(block.op, blocks.Block)
    own, bodies = blocks.parts_of(block.inputs, block.attrs)
    attrs, switches = dict(block.op.shown(block)), [x for each in inner for x in each]
    held, binders = [x.held for x in switches], []
    if block.op in _STACKING:
        length = attrs["length"] if block.op is blocks.scan else own[0].shape[0]
        held, binders = [placeholder(TensorType((length, *x.shape), x.dtype)) for x in held], held
        own += held
    if block.op is blocks.vmap:
        attrs["mapped"] = (*attrs["mapped"], *[True] * 2 * len(held))

    def extended(body: Body, mine: Sequence[Switch]) -> Body:
        readings = [y if x in mine else prims.zeros_like(y) for x in switches for y in (x.level, x.gauge)]
        return Body([*body.binders, *binders], [*body.outputs, *readings])

    types = [*block.types, *(x.type for x in held for _ in range(2))]
    made = block.op(own, list(map(extended, bodies, inner)), types, **attrs)
    readings = made[len(block.types) :]
    return made[0].inputs[0], list(map(Switch, held, readings[::2], readings[1::2]))


def _held(trace: Trace, node: Node, *, may_guard: bool) -> tuple[Node, Switch]:
    def handle(x: Node) -> Any:
        return trace.new_handle(Value(x, Kind.ARRAY))

    assert isinstance(node.op, Original)
    arguments = node.op.arguments(list(map(handle, node.inputs)), node.attrs)
    if node.op is arithmetic.clip:
        low, high = arguments.get("min"), arguments.get("max")
        arguments = {"x": arguments["x"], "bounds": (-np.inf if low is None else low, np.inf if high is None else high)}
    held = handle(placeholder(TensorType(node.shape, FLOAT64)))
    level, at_level = _formulas(node.op, handle(node), held, *arguments.values())
    result, gauge = at_level(fixed(np.where(np.isnan(held), level, held)))
    if may_guard and node.op in (logic.less_than, logic.greater_than):
        result = np.where(gauge == 0, 0.0, result)  # `y > 0` may guard against the slope of `sqrt(0)`.
    level, gauge = (x.astype(np.float64)._node for x in (fixed(level), gauge))
    return result.astype(node.dtype)._node, Switch(held._node, level, gauge)


def _formulas(
    op: Op, own: Any, held: Any, a: Any, b: Any = None, *_: Any
) -> tuple[Any, Callable[[Any], tuple[Any, Any]]]:
    """A switch's level, and the function that gives its result and its gauge at any level."""
    if op in _COMPARISONS:
        return own, lambda level: (level, a - b)
    if op is arithmetic.abs:
        # It changes only past zero, so that no step starts where `v / abs(v)` is NaN.
        return np.where(np.where(a == 0, held, a) < 0, -1.0, 1.0), lambda level: (level * a, a)
    if op in (arithmetic.maximum, arithmetic.minimum):
        lead = a - b if op is arithmetic.maximum else b - a
        return lead > 0, lambda level: (np.where(np.isnan(own), own, np.where(level, a, b)), lead)
    if op is arithmetic.clip:
        low, high = b
        nearest = np.where(a - low < high - a, low, high)
        gauge = a - np.where(np.isfinite(nearest), nearest - fixed(nearest), 0.0)
        side = np.where(own < a, 1.0, np.where(own > a, -1.0, 0.0))
        return side, lambda level: (np.where(level == 0, a, np.where((level > 0) | (low > high), high, low)), gauge)
    if op is ordering.insertion_points:
        below, above = a[np.maximum(own - 1, 0)], a[np.minimum(own, len(a) - 1)]
        nearest = np.where(b - below < above - b, below, above)
        return own, lambda level: (level, b - (nearest - fixed(nearest)))
    if op in _CHOICES:
        scores = a if op is reductions.argmax else -a
        scores = scores.ravel() if b is None else np.moveaxis(scores, b, -1)
        return own, lambda level: (level, _lead(scores, level))
    if op in _ROUNDINGS:
        return own, lambda level: (level, a)
    return a // b, lambda level: (a - level * b if op in _REMAINDERS else level, a / b)


def _lead(scores: Any, position: Any) -> Any:
    """Of the score at `position` over the best of the others along the last axis."""
    is_chosen = np.arange(scores.shape[-1]) == position.reshape(*scores.shape[:-1], 1)
    lead = np.where(is_chosen, scores, 0.0).sum(-1) - np.where(is_chosen, -np.inf, scores).max(-1)
    return lead.reshape(position.shape)
