"""What a right-hand side may hold that is not smooth, as the primitives of its ops show."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from staticad import prims
from staticad.ir import Builder, Node, building, depending_on, placeholder
from staticad.ir.caching import cached_property
from staticad.ops import Original
from staticad.prims import matrices
from staticad.scipy.integrate._pieces import KINKS
from staticad.scipy.integrate._traced_slope import TracedSlope
from staticad.transforms import blocks
from staticad.transforms.complex.cuts import is_cut
from staticad.transforms.decompose import decompose
from staticad.transforms.requests import Request

_JUMPING = {prims.less, prims.less_equal, prims.argsort, prims.sign, prims.remainder, prims.floor_divide, prims.atan2}
_JUMPING |= {prims.floor, prims.ceil, prims.trunc, prims.rint}
_JUMPING |= {matrices.lu, matrices.qr, matrices.eig, matrices.eigh, matrices.svd}  # By their pivots, signs and orders.
_KINKED = {prims.abs, prims.maximum, prims.minimum, prims.reduce_max, prims.reduce_min}
_KINKED |= {prims.sqrt, prims.hypot, prims.modulus}  # The length of a vector that passes through zero.


def _primitives(node: Node, moving: Collection[Node]) -> tuple[list[Node], set[Node]]:
    """Those of its decomposition that a floating-point value reaches from the `moving` operands, and all so reached."""
    if not isinstance(node.op, Original | prims.Twin):
        return [], set()
    operands = [placeholder(x.type) if x in moving else _constant_if_known(x) for x in node.inputs]
    reached = {new for new, x in zip(operands, node.inputs, strict=True) if x in moving}
    with building(Builder()):
        inner = depending_on(reached, [decompose(node, operands)])
    found = []
    for step in inner:
        sources = [x for x in step.inputs if x in reached]
        if sources and step.op is not prims.stop_gradient:
            reached.add(step)
            if any(x.type.dtype.kind in "fc" for x in sources):
                found.append(step)
    return found, reached


def _constant_if_known(x: Node) -> Node:
    return decompose(x, ()) if x.op is prims.constant.twin else x


def _exponent(step: Node) -> Any:
    return prims.uniform_value(step.inputs[1])


def _jumps(step: Node) -> bool:
    return step.op in _JUMPING or is_cut(step) or (step.op is prims.cast and step.dtype.kind == "i")


def _has_kink(step: Node) -> bool:
    return step.op in _KINKED or (step.op is prims.pow and _exponent(step) in (0.5, -0.5))


def _order_of_pole(power: Node) -> int | None:
    """Of the first derivative that is infinite where the base is zero, though the power is not."""
    exponent = _exponent(power)
    if exponent is None:
        return 1
    return math.ceil(exponent.real) if 0 < exponent.real < math.inf and exponent.real % 1 else None


def _sharpens(step: Node, reached: Collection[Node]) -> bool:
    """Whether it can make a jump of a kink, as `v / abs(v)` and `maximum(y, 0) == 0` do."""
    if step.op is prims.equal:
        return step.inputs[0] is not step.inputs[1]
    if step.op is prims.pow:
        return (_exponent(step) or 0).real < 0
    return (step.op is prims.div and step.inputs[1] in reached) or (step.op is prims.cast and step.dtype.kind == "b")


class Smoothness:
    def __init__(self, slope: TracedSlope) -> None:
        self._slope = slope
        self._steps = {node: _primitives(node, slope.moving) for node in slope.modelled}

    @cached_property
    def sharpened(self) -> set[Node]:
        """The nodes whose kinks may become jumps. A derivative inside the function makes them so too."""
        nodes = [node for node, (steps, reached) in self._steps.items() if any(_sharpens(x, reached) for x in steps)]
        return self._slope.behind([*nodes, *(node for node in self._steps if isinstance(node.op, Request))])

    def lowest_order(self, nodes: Iterable[Node]) -> int | None:
        """Of the function's derivatives that those `nodes` may make jump: 0 for itself, or None if they are smooth."""
        return min((order for order in map(self._order, nodes) if order is not None), default=None)

    def _order(self, node: Node) -> int | None:
        steps, reached = self._steps[node]
        if node.op is blocks.implicit:  # A root may move to another branch.
            return None if self._is_linear(node) else 0
        if node.op is prims.py_func.twin:  # Without a rule around it, a derivative through its floats is refused.
            return None if self._slope.is_open(node) and all(x.dtype.kind in "fc" for x in node.types) else 0
        if node.op not in KINKS and any(map(_jumps, steps)):
            return 0
        if any(_jumps(x) or _has_kink(x) for x in steps):
            return 0 if node in self.sharpened else 1
        powers = (x for x in steps if x.op is prims.pow and x.inputs[0] in reached)
        return min(filter(None, map(_order_of_pole, powers)), default=None)

    def _is_linear(self, solution: Node) -> bool:
        unknowns, residuals = blocks.parts_of(solution.inputs, solution.attrs)[1][1]
        between: Sequence[Node] = depending_on(unknowns, residuals)
        moving = {*unknowns, *between}
        for node in between:
            if isinstance(node.op, Request | blocks.Block):
                return False
            steps, reached = _primitives(node, moving)
            for step in steps:
                is_reached = [x in reached for x in step.inputs]
                if not isinstance(step.op, prims.Primitive) or step.op.linear_group(step, is_reached) is None:
                    return False
        return True
