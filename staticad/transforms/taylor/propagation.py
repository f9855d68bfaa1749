"""Applying a differential operator to a node, from its applications to the node's operands.

An elementwise primitive's one derivative formula serves every order: from `y' = p x'` and Euler's
identity, an operator of degree k gives the sum of `c * (degree of B) / k * A(p) * B(x)` over its splits.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from staticad import prims
from staticad.ir import Node, derive_from, placeholder, sizes, toposort
from staticad.ops import Original
from staticad.prims import Masked
from staticad.prims.elementwise import live_of
from staticad.transforms.control.flows import added
from staticad.transforms.decompose import decompose
from staticad.transforms.linear import LinearMap, dead, is_dead, jvp, passes_on, tidied
from staticad.transforms.taylor.operators import Operator
from staticad.transforms.taylor.partials import Sums, partial

_NARROWEST_BUNDLE = 6
_K = TypeVar("_K", bound=Hashable)
_V = TypeVar("_V")


class Direction(NamedTuple):
    """`root` moves along the constant `vector`, or else along one `column` of the axes that are not `rows`."""

    root: Node
    rows: tuple[int, ...] = ()
    column: int = 0
    vector: Node | None = None


@dataclass(frozen=True)
class _Bundle:
    """The first derivatives along many directions, as one array with a leading axis."""

    directions: tuple[int, ...]
    degree = 1


_Applied: TypeAlias = tuple[Node, Operator | _Bundle]
_Steps: TypeAlias = Generator[_Applied, Masked | None, Masked | None]


def memoized(key: _K, rule: Callable[[_K], Generator[_K, _V, _V]], memo: dict[_K, _V]) -> _V:
    """Recursion without Python's stack: `rule` yields the keys whose values it needs."""
    stack = [] if key in memo else [(key, rule(key))]
    value: Any = None
    while stack:
        try:
            wanted = stack[-1][1].send(value)
        except StopIteration as done:
            value = memo[stack.pop()[0]] = done.value
        else:
            value = memo.get(wanted)
            if wanted not in memo:
                stack.append((wanted, rule(wanted)))
    return memo[key]


class Propagation:
    """`carried` are the operators that travel through the graph. `on_new` hears of each, and if it is in a bundle."""

    def __init__(self, directions: Sequence[Direction], on_new: Callable[[Operator, bool], None]) -> None:
        self._directions, self._on_new = directions, on_new
        self.carried: set[Operator] = set()
        self._sums = Sums()
        self._bundles: dict[int, _Bundle] = {}
        self._reached: dict[Node, dict[Node, bool]] = {}
        self._applied: dict[_Applied, Masked | None] = {}
        self._resolved: dict[Node, Node] = {}
        self._local_maps: dict[Hashable, LinearMap] = {}
        self.decomposed = functools.cache(lambda node: decompose(node, node.inputs))

    def operands(self, node: Node) -> Sequence[Node]:
        """Those through which a derivative reaches `node`."""
        return [self.decomposed(node)] if isinstance(node.op, Original) else node.inputs if passes_on(node) else ()

    def moves(self, node: Node, root: Node) -> bool:
        known = self._reached.setdefault(root, {root: True})
        if node not in known:
            for x in toposort([node], lambda x: () if x in known or x.serial < root.serial else self.operands(x)):
                if x not in known:
                    known[x] = x.serial > root.serial and any(known[y] for y in self.operands(x))
        return known[node]

    def resolved(self, node: Node) -> Node:
        """`node` with every partial that it needs computed."""
        return memoized(node, self._resolve, self._resolved) if self._directions else node

    def _resolve(self, node: Node) -> Generator[Node, Node, Node]:
        if not self._sums.is_pending(node):
            return node
        derive_from(node)
        if node.op is partial:
            if (inner := self._sums.collapsed(node.inputs[0])) is not node.inputs[0]:
                return (yield partial(inner, node.attrs["operator"]))
            self._carry(node.attrs["operator"])
            flow = memoized((node.inputs[0], node.attrs["operator"]), self._apply, self._applied)
            return prims.zeros_like(node) if flow is None else (yield flow.value)
        if (collapsed := self._sums.collapsed(node)) is not node:
            return (yield collapsed)
        operands = []
        for x in node.inputs:
            operands.append((yield x))
        derive_from(node)
        return node.with_inputs(operands)

    def _is_sum_of_carried(self, operator: Operator) -> bool:
        monomials = (Operator.monomial(*monomial) for monomial, _ in operator.terms)
        return operator not in self.carried and all(map(self.carried.__contains__, monomials))

    def _carry(self, operator: Operator) -> None:
        if operator.degree and operator not in self.carried and not self._is_sum_of_carried(operator):
            self._on_new(operator, operator.degree == 1 and self._bundles.keys() >= set(operator.directions))
            self.carried.add(operator)
            if self._bundle_of(operator):
                self._bundles.update(dict.fromkeys(operator.directions, _Bundle(operator.directions)))
            for _, a, b in operator.splits:
                self._carry(a)
                self._carry(b)

    def _bundle_of(self, operator: Operator) -> _Bundle | None:
        if len(operator.terms) < _NARROWEST_BUNDLE or not operator.is_diagonal:
            return None
        layouts = {self._directions[i]._replace(column=0) for i in operator.directions}
        return _Bundle(operator.directions) if len(layouts) == 1 else None

    def _apply(self, key: _Applied) -> _Steps:
        node, operator = key
        if not operator.degree:
            return Masked(node)
        roots = {self._directions[i].root for i in operator.directions}
        if 0 in node.shape or not any(self.moves(node, root) for root in roots):
            return None
        derive_from(node, derivative=True)
        if isinstance(operator, Operator):
            if self._is_sum_of_carried(operator):
                return (yield from _sum((c, node, Operator.monomial(*m)) for m, c in operator.terms))
            if len(operator.terms) == operator.degree == 1 and (bundle := self._bundles.get(operator.directions[0])):
                flow, at = (yield node, bundle), bundle.directions.index(operator.directions[0])
                return flow and tidied(flow.moved(lambda x: prims.reshape(prims.take_slice(x, 0, at, 1), node.shape)))
        if node in roots:
            return self._seed(node, operator)
        same = self.decomposed(node) if isinstance(node.op, Original) else self._sums.collapsed(node)
        if same is not node:
            return (yield same, operator)
        if node.op is partial:
            return (yield from self._of_partial(node, operator))
        flows = []
        for x in node.inputs:
            flows.append((yield x, operator))
        derive_from(node, derivative=True)
        moving = tuple(any(self.moves(x, root) for root in roots) for x in node.inputs)
        linear = self._local_map(node, moving, None if isinstance(operator, Operator) else len(operator.directions))
        coefficients = {x for step in linear.steps for x in step.inputs}.difference(linear.steps, linear.inputs)
        if operator.degree == 1 or not any(self.moves(x, root) for x in coefficients for root in roots):
            return _through(linear, [flow for flow, on in zip(flows, moving, strict=True) if on])
        assert isinstance(operator, Operator)
        if node.op in (prims.mul, prims.dot):
            return (yield from self._leibniz(node, node.inputs[0], node.inputs[1], operator, lambda _: 1))
        if node.op is prims.div:  # From y * b = a. Its derivative formula would make a new quotient at each order.
            rest = yield from self._leibniz(node, node, node.inputs[1], operator, lambda k: -min(k, 1))
            return _through(self._local_map(node, (True, False)), [added(flows[0], rest)])
        if isinstance(node.op, prims.Elementwise) and node.op.partials is not None:
            total = None
            for slope, x, on in zip(node.op.partials(node, *node.inputs), node.inputs, moving, strict=True):
                if on and slope is not None:
                    factor, _ = prims.conform(slope, node)
                    total = added(
                        total, (yield from self._leibniz(node, factor, x, operator, lambda k: k / operator.degree))
                    )
            return total
        return (yield from self._order_by_order(node, operator))

    def _seed(self, root: Node, operator: Operator | _Bundle) -> Masked | None:
        if isinstance(operator, _Bundle):
            directions = [self._directions[i] for i in operator.directions]
            return _one_hot(directions[0], [direction.column for direction in directions])
        total = None
        for (first, *others), coefficient in operator.terms:
            direction = self._directions[first]
            if not others and direction.root is root:
                one = Masked(direction.vector) if direction.vector else _one_hot(direction, direction.column)
                total = added(total, _scaled(one, coefficient))
        return total

    def _of_partial(self, node: Node, operator: Operator | _Bundle) -> _Steps:
        if isinstance(operator, Operator):
            scale, product = operator.times(node.attrs["operator"])
            self._carry(product)
            return (yield from _sum([(scale, node.inputs[0], product)]))
        flows = []
        for i in operator.directions:
            flows.append((yield from self._of_partial(node, Operator.monomial(i))) or dead(node.type))
        parts = ([flow.value for flow in flows], list(map(live_of, flows)))
        return tidied(Masked(*(prims.concat([prims.reshape(x, (1, *x.shape)) for x in part], 0) for part in parts)))

    def _local_map(self, node: Node, moving: tuple[bool, ...], lead: int | None = None) -> LinearMap:
        key = (node, moving, lead)
        if key not in self._local_maps:
            seeds = [placeholder(x.type) if on else None for x, on in zip(node.inputs, moving, strict=True)]
            linear = LinearMap(list(filter(None, seeds)), [jvp(node, seeds)])
            self._local_maps[key] = linear if lead is None else linear.batched(lead)
        return self._local_maps[key]

    def _leibniz(self, node: Node, f: Node, g: Node, operator: Operator, share: Callable[[int], float]) -> _Steps:
        """The operator on the product of `f` and `g`, each term weighted by the `share` of its degree in `g`."""
        bundle, total = self._bundle_of(operator), None
        splits: list[tuple[Any, Any, Any]] = list(operator.splits)
        if bundle is not None:
            weights = np.array([2 * coefficient for _, coefficient in operator.terms])
            splits = [(weights, bundle, bundle), *(split for split in splits if split[1].degree != 1)]
        for coefficient, on_f, on_g in splits:
            if share(on_g.degree) and (b := (yield g, on_g)) and (a := (yield f, on_f)):
                derive_from(node, derivative=True)
                total = added(total, _product(node, a, b, coefficient * share(on_g.degree)))
        return total

    def _order_by_order(self, node: Node, operator: Operator) -> _Steps:
        """For any other primitive, apply the rest of each monomial to its first derivative."""
        terms = []
        for (first, *rest), coefficient in operator.terms:
            step, seeds = Operator.monomial(first), []
            self._carry(step)
            moving = tuple(self.moves(x, self._directions[first].root) for x in node.inputs)
            for x in (x for x, on in zip(node.inputs, moving, strict=True) if on):
                flow = yield x, step
                seeds.append(flow and Masked(partial(x, step), flow.live))
            derive_from(node, derivative=True)
            if any(seeds) and (slope := _through(self._local_map(node, moving), seeds)):
                self._carry(Operator.monomial(*rest))
                terms.append((coefficient, slope.value, Operator.monomial(*rest)))
        return (yield from _sum(terms))


def _sum(terms: Any) -> _Steps:
    total = None
    for coefficient, node, operator in terms:
        flow = yield node, operator
        total = added(total, flow and _scaled(flow, coefficient))
    return total


def _scaled(flow: Masked, coefficient: float) -> Masked:
    return Masked(flow.value * coefficient, flow.live)


def _through(linear: LinearMap, flows: Sequence[Masked | None]) -> Masked | None:
    if not any(flows):
        return None
    [flow] = linear.apply([flow or dead(x.type) for flow, x in zip(flows, linear.inputs, strict=True)])
    return None if flow is None or is_dead(flow) else flow


def _one_hot(direction: Direction, column: int | list[int]) -> Masked:
    """With a list of columns, a leading axis runs over them."""
    root, lead = direction.root, np.shape(column)
    axes = prims.other_axes(root.ndim, direction.rows)
    own = [root.shape[axis] for axis in axes]
    grid = (*lead, sizes.product(own))
    hot = prims.equal(prims.broadcast(prims.constant(column), grid, range(len(lead))), prims.iota(grid[-1]))
    kept = [*range(len(lead)), *(len(lead) + axis for axis in axes)]
    live = prims.broadcast(prims.reshape(hot, (*lead, *own)), (*lead, *root.shape), kept)
    return tidied(Masked(prims.cast(live, root.dtype), live))


def _product(node: Node, a: Masked, b: Masked, coefficient: Any) -> Masked | None:
    """Of the kind that `node` is. With an array of coefficients, the factors are bundles, and it sums over them."""
    bundled = isinstance(coefficient, np.ndarray)
    if bundled and (coefficient != coefficient[0]).any():
        a, coefficient = (
            Masked(a.value * prims.broadcast(prims.constant(coefficient, node.dtype), a.value.shape, [0]), a.live),
            1,
        )
    elif bundled:
        coefficient = float(coefficient[0])
    if node.op is prims.dot:
        left, right, out = node.attrs["subscripts"]
        a, b = (_within(x, own.live) for x, own in zip((a, b), prims.factors(node), strict=True))
        lead = ["bundle"] if bundled else []
        flow = prims.masked_dot(a, b, [*lead, *left], [*lead, *right], out)
    else:
        flow = _within(Masked(a.value * b.value), prims.both(a.live, b.live))
        flow = flow.moved(lambda x: prims.reduce_sum(x, [0] if bundled else []))
    return None if is_dead(flow) else tidied(_scaled(flow, coefficient))


def _within(flow: Masked, live: Node | None) -> Masked:
    if live is None:
        return flow
    return Masked(prims.select(live, flow.value, 0), live_of(flow) & live)
