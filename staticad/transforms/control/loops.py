"""The one loop primitive, behind `scan` and `while_loop`.

A loop also stacks what it carries into each step, and the small parts that it reads of large carries. Reverse
mode takes the least of that history that will do, and computes the rest of a step again. A history that no
one reads is pruned.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from staticad import prims
from staticad.ir import (
    FLOAT64,
    INT64,
    Array,
    Attrs,
    Body,
    Dim,
    Graph,
    Node,
    Shape,
    TensorType,
    placeholder,
    results,
    sizes,
    substituted,
)
from staticad.prims import Batching, Flows, Masked, Pruning
from staticad.transforms.control.flows import (
    Linearized,
    added,
    flattened,
    inputs_read,
    moved,
    settled,
    shaped_like,
    slice_of,
    widest_carries,
)
from staticad.transforms.control.tables import kept_outside, small_reads, with_chained_scatters, worth_storing
from staticad.transforms.precision import is_long_sum

T = TypeVar("T")
_TAPE = "tape "  # No input's length is named like this.
_SHORTEST_SEGMENTED = 64


def new_tape(number: int) -> Dim:
    """The room for the history of a loop of unknown length. A run that fills it starts again with more."""
    return sizes.symbol(f"{_TAPE}{number}")


def is_tape(symbol: str) -> bool:
    return symbol.removeprefix(_TAPE).isdecimal()


class TapeFull(Exception):
    def __init__(self, symbol: str) -> None:
        self.symbol = symbol


class LoopParts(NamedTuple, Generic[T]):
    """A loop's operands, or its body's inputs, by role. `counter` is the most steps, or the number of this one."""

    counter: T
    carries: Sequence[T]
    slices: Sequence[T]
    captured: Sequence[T]

    @staticmethod
    def of(items: Sequence[T], attrs: Attrs) -> LoopParts[T]:
        a, b = 1 + attrs["carries"], len(items) - attrs["captured"]
        return LoopParts(items[0], items[1:a], items[a:b], items[b:])


class Loop(prims.Structured):
    """The body gives the next carries, then values to stack. The results are the last carries, then the stacks.

    Stacks have `length` rows, and those past the last step hold anything. A loop with a `tape`, which then
    names its length, ends when its first carry is false; its last carry counts the steps.
    """

    def __call__(
        self,
        count: Node,
        carries: Sequence[Node],
        stacks: Sequence[Node],
        body: Body,
        *,
        length: Dim,
        reverse: bool = False,
        tape: str | None = None,
    ) -> list[Node]:
        n = len(carries)
        index, own, slices = body.binders[0], list(body.binders[1 : 1 + n]), body.binders[1 + n :]
        fixed = {x: first for x, first, y in zip(own, carries, body.outputs, strict=False) if x is y}
        outputs = with_chained_scatters(body.binders, substituted(body.outputs, fixed))
        following, stacked, initial = outputs[:n], outputs[n:], list(carries)
        changing = [x for x in own if x not in fixed]
        history = [x for x in (*changing, *small_reads(changing, outputs)) if x not in stacked]
        if tape is not None:
            own.append(placeholder(index.type))
            following.append(index + 1)
            initial.append(prims.constant(0, INT64))
        whole = Body([index, *own, *slices], [*following, *stacked, *history])
        node = self.close(
            [count, *initial, *stacks], [whole], carries=len(own), length=length, reverse=reverse, tape=tape
        )
        values = results(node)
        return [*(fixed.get(x, y) for x, y in zip(own[:n], values, strict=False)), *values[len(own) :][: len(stacked)]]

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        [body], carries = attrs["bodies"], LoopParts.of(inputs, attrs).carries
        assert all(x.type == y.type for x, y in zip(carries, body.outputs, strict=False)), (carries, body.outputs)
        stacks = [TensorType((attrs["length"], *y.shape), y.dtype) for y in body.outputs[len(carries) :]]
        return [*(x.type for x in carries), *stacks]

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        (count, carries, stacks, captured), [step] = LoopParts.of(arrays, attrs), attrs["bodies"]
        n, outs = len(carries), [np.zeros(*type) for type in attrs["types"][len(carries) :]]
        for i in range(int(count))[:: -1 if attrs["reverse"] else 1]:
            if attrs["tape"] is not None and not carries[0]:
                break
            if outs and i >= attrs["length"]:
                raise TapeFull(attrs["tape"])
            values = step([np.array(i, INT64), *carries, *(x[i, ...] for x in stacks), *captured])
            carries = values[:n]
            for out, value in zip(outs, values[n:], strict=True):
                out[i] = value
        return [*carries, *outs]

    def shown(self, node: Node) -> Attrs:
        return {key: value for key, value in super().shown(node).items() if value not in (None, False)}

    def _like(self, node: Node, carries: Sequence[Node], stacks: Sequence[Node], body: Body) -> list[Node]:
        options = {key: node.attrs[key] for key in ("length", "reverse", "tape")}
        return self(node.inputs[0], carries, stacks, body, **options)

    def push(self, node: Node, tangents: Flows, lead: Shape) -> Flows:
        """One loop computes the values again along with their tangents, so forward mode stores nothing."""
        primal, dots, n = (
            LoopParts.of(node.inputs, node.attrs),
            LoopParts.of(tangents, node.attrs),
            node.attrs["carries"],
        )
        binders = _new_binders(node)
        stack_dots = moved(dots.slices, lambda x: _moved_axis(x, len(lead), 0))
        slice_dots = moved(stack_dots, slice_of)

        def step(carry_dots: Flows) -> tuple[Flows, tuple[Sequence[Node], Flows]]:
            given = [None, *carry_dots, *slice_dots, *dots.captured]
            body = Linearized(node.attrs["bodies"][0], [*binders, *primal.captured], given)
            pushed = body.push(given, lead)
            return pushed[:n], (body.outputs[:n], pushed[n:])

        initial, carry_dots, following, (values, stacked) = settled(
            ("push", node.attrs["bodies"], lead), dots.carries, step
        )
        body = Body(
            [*binders[: 1 + n], *flattened(carry_dots), *binders[1 + n :], *flattened(slice_dots)],
            [*values, *flattened(following), *flattened(stacked)],
        )
        joint = self._like(node, [*primal.carries, *flattened(initial)], [*primal.slices, *flattened(stack_dots)], body)
        nodes = iter(joint[n:])
        return [
            *shaped_like(initial, nodes),
            *moved(shaped_like(stacked, nodes), lambda x: _moved_axis(x, 0, len(lead))),
        ]

    def pull(self, node: Node, cotangents: Flows, wanted: Sequence[bool], lead: Shape) -> Flows:
        primal, [graph], n = LoopParts.of(node.inputs, node.attrs), node.attrs["bodies"], node.attrs["carries"]
        binders, active, values = _new_binders(node), list(wanted), results(node)
        while True:
            body = Linearized(graph, [*binders, *primal.captured], active)
            reached = [a or b for a, b in zip(active[1 : 1 + n], body.moving, strict=False)]
            if reached == active[1 : 1 + n]:
                break
            active[1 : 1 + n] = reached
        stack_seeds = moved(cotangents[n:], lambda x: _moved_axis(x, len(lead), 0))
        slice_seeds = moved(stack_seeds, slice_of)

        def step(carry_seeds: Flows) -> tuple[Flows, LoopParts[Masked | None]]:
            pulled = LoopParts.of(body.pull([*carry_seeds, *slice_seeds], lead), node.attrs)
            return pulled.carries, pulled

        seeds = [seed if on else None for seed, on in zip(cotangents, reached, strict=False)]
        initial, carry_seeds, following, pulled = settled(("pull", graph, lead, *active), seeds, step)
        terms = moved(pulled.captured, lambda x: _as_term(x, node.attrs["length"]))
        zeros = moved(terms, prims.zeros_like)
        sums = moved(zeros, lambda x: placeholder(x.type))
        outputs = flattened([*following, *map(added, sums, terms), *pulled.slices])
        history, outputs = _from_history(node, binders[1 : 1 + n], body.outputs, outputs)
        backward = Body(
            [binders[0], *flattened([*carry_seeds, *sums]), *history, *binders[1 + n :], *flattened(slice_seeds)],
            outputs,
        )
        count = primal.counter if node.attrs["tape"] is None else values[n - 1]
        stacks = [*history.values(), *primal.slices, *flattened(stack_seeds)]
        options = {"length": node.attrs["length"], "reverse": not node.attrs["reverse"]}
        nodes = iter(self(count, flattened([*initial, *zeros]), stacks, backward, **options))
        by_carries, by_captured, by_stacks = (shaped_like(flows, nodes) for flows in (initial, zeros, pulled.slices))
        by_captured = [
            total and total._replace(value=prims.cast(total.value, x.dtype))
            for total, x in zip(by_captured, primal.captured, strict=True)
        ]
        if not prims.uniform_value(count):  # A sum over no steps is dead.
            by_captured = [
                x and Masked(x.value, x.live or prims.broadcast(count > 0, x.value.shape)) for x in by_captured
            ]
        return [None, *by_carries, *moved(by_stacks, lambda x: _moved_axis(x, 0, len(lead))), *by_captured]

    def batched(self, node: Node, operands: Sequence[Node], batching: Batching) -> Sequence[Node]:
        """If rows differ in their steps, all run until the last is done, and the finished keep their carries."""
        (count, carries, stacks, captured), old = (
            LoopParts.of(operands, node.attrs),
            LoopParts.of(node.inputs, node.attrs),
        )
        [graph], n, tape = node.attrs["bodies"], len(carries), node.attrs["tape"]
        stacks = [_moved_axis(x, x.ndim - before.ndim, 0) for x, before in zip(stacks, old.slices, strict=True)]
        index, slices = placeholder(graph.inputs[0].type), [slice_of(x) for x in stacks]
        with widest_carries() as known:
            mapped = known.setdefault(("batch", graph, batching.size), set())
            mapped.update(
                i for i, (x, before) in enumerate(zip(carries, old.carries, strict=True)) if x.ndim > before.ndim
            )
            while True:
                ragged = bool(count.ndim or (tape is not None and 0 in mapped))
                carries = [
                    batching.lifted(x, before) if ragged or i in mapped else x
                    for i, (x, before) in enumerate(zip(carries, old.carries, strict=True))
                ]
                own = [placeholder(x.type) for x in carries]
                inner = batching.among(index < count if count.ndim else own[0]) if ragged else batching
                outputs = graph.inline([index, *own, *slices, *captured], inner.visit)
                grown = {i for i, (x, y) in enumerate(zip(own, outputs, strict=False)) if y.ndim > x.ndim}
                if not grown:
                    break
                mapped.update(grown)
        following = [batching.lifted(y, y) if y.ndim < x.ndim else y for x, y in zip(own, outputs, strict=False)]
        if ragged:
            assert inner.active is not None
            outputs = kept_outside(inner.active, own, [*following, *outputs[n:]])
            following = outputs[:n]
        if count.ndim:
            counted = count if batching.active is None else prims.select(batching.active, count, 0)
            count = prims.maximum(prims.reduce_max(counted, [0]), 0)
        elif ragged:
            first, later = (_any(batching.among(go[0]).active) for go in (carries, following))
            carries, own, following = [first, *carries], [placeholder(first.type), *own], [later, *following]
        elif tape is not None and batching.active is not None:
            count = prims.select(_any(batching.active), count, 0)
        body = Body([index, *own, *slices], [*following, *outputs[n:]])
        options = {key: node.attrs[key] for key in ("length", "reverse", "tape")}
        values = self(count, carries, stacks, body, **options)[len(carries) - n :]
        return [
            *values[:n],
            *(_moved_axis(y, 0, y.ndim - len(t.shape)) for y, t in zip(values[n:], node.types[n:], strict=True)),
        ]

    def pruning(self, node: Node, used: Collection[int], prune: Callable[[Graph], Graph]) -> Pruning:
        [graph], n = node.attrs["bodies"], node.attrs["carries"]
        kept = {*used} if node.attrs["tape"] is None else {0, *used}
        while True:
            body = prune(Graph(graph.inputs, tuple(graph.outputs[i] for i in sorted(kept))))
            read = {0} | inputs_read([body]) | {1 + i for i in kept if i < n}
            carried = {i - 1 for i in read if 0 < i <= n}
            if carried <= kept:
                break
            kept |= carried
        captured = sum(i >= len(node.inputs) - node.attrs["captured"] for i in read)
        body = Graph(tuple(body.inputs[i] for i in sorted(read)), body.outputs)
        attrs = {**node.attrs, "bodies": (body,), "captured": captured, "carries": len(carried)}
        return Pruning(sorted(read), sorted(kept), attrs)


def _from_history(
    node: Node, carries: Sequence[Node], again: Sequence[Node], outputs: Sequence[Node]
) -> tuple[dict[Node, Node], list[Node]]:
    """The stack for each binder that a backward step reads, and its `outputs` in terms of those.

    The step was written on `carries`, from which it computes the outputs of the forward step `again`.
    """
    [graph], n, values = node.attrs["bodies"], len(carries), results(node)
    stacks = dict(zip(graph.outputs[n:], zip(again[n:], values[n:], strict=True), strict=True))
    own = graph.inputs[1 : 1 + n]
    whole = {binder: stacks[x][1] for binder, x in zip(carries, own, strict=True) if x in stacks}
    reads = dict(stacks[x] for x in small_reads(own, graph.outputs) if x in stacks)
    stored = worth_storing(list(whole), reads, outputs)
    binders = {x: placeholder(x.type) for x in stored if x not in whole}
    return {binders.get(x, x): whole.get(x) or reads[x] for x in stored}, substituted(outputs, binders)


def _any(rows: Node | None) -> Node:
    assert rows is not None
    return prims.reduce_sum(rows, [0])


def _as_term(x: Node, steps: Dim) -> Node:
    """`x` in the dtype in which one like it from each of the `steps` can be added up."""
    return prims.cast(x, FLOAT64) if is_long_sum(x.dtype, steps) else x


def _new_binders(node: Node) -> list[Node]:
    return [placeholder(x.type) for x in node.attrs["bodies"][0].inputs[: len(node.inputs) - node.attrs["captured"]]]


def _moved_axis(x: Node, source: int, target: int) -> Node:
    return prims.transpose(x, prims.moved_order(x.ndim, source, target))


def segmented_scan(
    carries: Sequence[Node], stacks: Sequence[Node], body: Body, length: Dim, reverse: bool
) -> list[Node]:
    """A scan as a loop over segments of about `sqrt(length)` steps. Reverse mode then holds two histories that long."""
    if sizes.at_most(length, _SHORTEST_SEGMENTED):
        return loop(prims.scalar(length, INT64), carries, stacks, body, length=length, reverse=reverse)
    steps = sizes.isqrt(length) + 1
    segments = sizes.ceil_div(length, steps)

    def folded(x: Node) -> Node:
        padding = prims.full((segments * steps - length, *x.shape[1:]), 0, x.dtype)
        return prims.reshape(prims.concat([x, padding], 0), (segments, steps, *x.shape[1:]))

    def unfolded(y: Node) -> Node:
        return prims.take_slice(prims.reshape(y, (segments * steps, *y.shape[2:])), 0, 0, length)

    (index, *others), stacks = body.binders, [folded(x) for x in stacks]
    segment, step = placeholder(index.type), placeholder(index.type)
    own, parts = [placeholder(x.type) for x in carries], [slice_of(x) for x in stacks]
    inner = Body([step, *others], substituted(body.outputs, {index: segment * steps + step}))
    count = prims.minimum(length - segment * steps, steps)
    outer = Body([segment, *own, *parts], loop(count, own, parts, inner, length=steps, reverse=reverse))
    values = loop(prims.scalar(segments, INT64), carries, stacks, outer, length=segments, reverse=reverse)
    return [*values[: len(carries)], *map(unfolded, values[len(carries) :])]


loop = Loop("loop")
