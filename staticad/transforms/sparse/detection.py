"""Which inputs each element of a linear map may depend on, found by carrying a pattern through each step."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.ir import BOOL, Array, Graph, Node, TensorType, depending_on, placeholder, result
from staticad.prims import Masked
from staticad.transforms import control
from staticad.transforms.batching import Batcher
from staticad.transforms.control.linearity import non_linear_step
from staticad.transforms.linear import LinearMap, deferred, linearize, primitive_of
from staticad.transforms.sparse.known import Known, positions, shape_of, size_of
from staticad.transforms.sparse.patterns import (
    Inputs,
    Pattern,
    empty,
    joined,
    links,
    ones,
    parts,
    stacked,
    units,
)
from staticad.transforms.sparse.stepping import Reads, equal_steps, unequal_steps

_LARGEST_UNROLLED = 1 << 23  # Elements of one value in all steps of a loop together.


def pattern_of(linear: LinearMap, outputs: Sequence[Node], most: float = math.inf) -> Pattern:
    """Of the joined `outputs`, whose tangents `linear` gives, by the joined inputs. It holds for all their values.

    Raises `TooDense` as soon as it is clear that there are more entries than `most`.
    """
    pattern = _Detection(linear, Inputs(most)).whole(outputs)
    pattern.sum_duplicates()
    return pattern


class _Moved(NamedTuple):
    """Some `rows` of a pattern. They are copied only when needed, since a broadcast may be read in a few places."""

    pattern: Pattern
    rows: Array


class _Detection:
    def __init__(self, linear: LinearMap, inputs: Inputs) -> None:
        self._linear, self._known, self._inputs = linear, Known(), inputs
        self._patterns: dict[Node, Any] = {x: inputs.new(size_of(x)) for x in linear.inputs}
        self._used: dict[Node, list[int]] = {}
        for node in linear.steps:
            if node.op is result:
                self._used.setdefault(node.inputs[0], []).append(node.attrs["index"])

    def whole(self, outputs: Sequence[Node]) -> Pattern:
        linear, patterns = self._linear, self._patterns
        readers = Counter([*linear.outputs, *(x for node in linear.steps for x in node.inputs)])
        for node in linear.steps:
            patterns[node] = self._step(node)
            readers.subtract(node.inputs)
            for x in node.inputs:
                if not readers[x]:
                    patterns.pop(x, None)
        pairs = zip(linear.outputs, outputs, strict=True)
        blocks = [empty(size_of(y), 0) if t is None else self._of(t) for t, y in pairs]
        return self._inputs.resolved(stacked(blocks, self._inputs.width))

    def _of(self, node: Node) -> Pattern:
        if node not in self._patterns:
            return empty(size_of(node), 0)
        if isinstance(own := self._patterns[node], _Moved):
            self._patterns[node] = own.pattern[own.rows.ravel()]
        return self._patterns[node]

    def _step(self, node: Node) -> Any:
        op, known, inputs = node.op, self._known, self._inputs
        if op is result:
            return self._patterns[node.inputs[0]][node.attrs["index"]]
        if op is deferred:
            used = sorted(set(self._used[node]))
            given = dict(zip(node.attrs["sources"], map(self._of, node.inputs), strict=True))
            blocks = self._structured(node.attrs["primal"], given, [node.attrs["targets"][i] for i in used])
            return dict(zip(used, blocks, strict=True))
        moving = [i for i, x in enumerate(node.inputs) if x in self._patterns]
        primitive_of(node).require_linear(node, [x in self._patterns for x in node.inputs])
        x = node.inputs[moving[0]]
        if op in (prims.mul, prims.select):
            return _union([self._where_it_counts(node, i) for i in moving])
        if isinstance(op, prims.Elementwise | prims.Identity):
            return _union([self._of(node.inputs[i]) for i in moving])
        if merged := known.merged(node):
            return _Moved(stacked(list(map(self._of, merged[0])), inputs.width), merged[1])
        if op is prims.overwrite:
            return joined(self._of(node.inputs[0]), self._by_labels(node, 1))
        own = self._patterns[x]
        if not isinstance(own, _Moved):
            if size_of(node) == size_of(x) and op in (prims.reshape, prims.broadcast):
                return own
            own = _Moved(own, positions(x))
        if (rows := known.moved(node, own.rows)) is not None:
            return _Moved(own.pattern, rows)
        if op is prims.recurrence:
            return inputs.prefixes(self._of(x), positions(x), node.attrs["axis"])
        if (pairs := self._exact_links(node, moving[0])) is not None:
            return inputs.summed(links(*pairs, (size_of(node), size_of(x))) @ self._of(x))
        return joined(*(self._by_labels(node, i) for i in moving))

    def _where_it_counts(self, node: Node, position: int) -> Pattern:
        """The pattern of a factor or a choice, without the elements that a constant keeps out."""
        own = self._of(node.inputs[position])
        if node.op is prims.mul:
            kept = self._known.support(node.inputs[1 - position])
        elif (condition := self._known.value(node.inputs[0])) is None:
            return own
        else:
            kept = condition if position == 1 else ~condition
        if kept.all():
            return own
        rows = np.flatnonzero(kept)
        return links(rows, rows, (kept.size, kept.size)) @ own

    def _exact_links(self, node: Node, position: int) -> tuple[Array, Array] | None:
        """Pairs of a position in `node` and one in its operand, where more is known than the labels say."""
        targets, sources = positions(node), positions(node.inputs[position])
        if node.op is prims.scatter_add and (index := self._known.value(node.inputs[1])) is not None:
            return np.take_along_axis(targets, index, node.attrs["axis"]), sources
        if node.op is not prims.dot or (support := self._known.support(node.inputs[1 - position])).all():
            return None
        *factors, out = node.attrs["subscripts"]
        own, other = factors[position], factors[1 - position]
        free = [label for label in own if label not in other]
        grids = np.indices([sources.shape[own.index(label)] for label in free], sparse=True)
        at = {
            label: x.reshape(-1, *[1] * len(free))
            for label, x in zip(other, np.nonzero(np.atleast_1d(support)), strict=False)
        }
        at |= {label: grid[None] for label, grid in zip(free, grids, strict=True)}
        return targets[tuple(at[label] for label in out)], sources[tuple(at[label] for label in own)]

    def _by_labels(self, node: Node, position: int) -> Pattern:
        """Each element may depend on all that share its place on the independent axes."""
        labels, x = primitive_of(node).labels(node), node.inputs[position]
        own = labels.inputs[position]
        shared = [label for label in own if label is not None and label in labels.output]
        lengths = [shape_of(x)[own.index(label)] for label in shared]

        def places(of: Node, names: Sequence[Any]) -> Array:
            grids = np.indices(shape_of(of), sparse=True)
            flat = sum(grids[names.index(label)] * math.prod(lengths[i + 1 :]) for i, label in enumerate(shared))
            return np.broadcast_to(flat, shape_of(of))

        merged = links(places(x, own), positions(x), (math.prod(lengths), size_of(x))) @ self._of(x)
        return self._inputs.summed(merged)[places(node, labels.output).ravel()]

    def _structured(self, node: Node, given: dict[int, Pattern], targets: Sequence[int]) -> list[Pattern]:
        """Of each result at `targets`, from those of the operands that move."""
        if node.op is control.loop:
            return _Loop(node, given, targets, self._known, self._inputs).results()
        sources, outputs, most = list(given), [placeholder(type) for type in node.types], self._inputs.most
        if node.op in (control.custom_jvp, control.custom_vjp):
            whole = _of_rule(node, sources, outputs, most)
        else:
            marks = {i: prims.mark(node.inputs[i]) for i in sources}
            arguments = [marks.get(i, x) for i, x in enumerate(node.inputs)]
            sides = (body.inline(arguments) for body in node.attrs["bodies"])
            whole = joined(*(pattern_of(linearize(ys, list(marks.values())), ys, most) for ys in sides))
        blocks, operands = parts(whole, list(map(size_of, outputs))), stacked(list(given.values()), self._inputs.width)
        return [blocks[i] @ operands for i in targets]


def _union(patterns: Sequence[Pattern]) -> Pattern:
    """Equal patterns stay one object, so that their later unions cost nothing."""
    distinct = list({id(pattern): pattern for pattern in patterns}.values())
    total = joined(*distinct)
    return next((pattern for pattern in distinct if pattern.nnz == total.nnz), total)


def _of_rule(node: Node, sources: Sequence[int], outputs: Sequence[Node], most: float) -> Pattern:
    assert isinstance(node.op, prims.Structured)
    seeds = {i: placeholder(node.inputs[i].type) for i in sources}
    by_rule = min(sources) < len(node.inputs) - node.attrs["captured"] and len(node.attrs["bodies"]) > 1
    if not by_rule or non_linear_step(node, trusting=True) is None:
        with contextlib.suppress(TypeError):  # A function without a derivative, or with one for reverse mode alone.
            flows = node.op.push(node, [Masked(seeds[i]) if i in seeds else None for i in range(len(node.inputs))], ())
            tangents = [flow.value if flow else prims.zeros_like(y) for flow, y in zip(flows, outputs, strict=True)]
            return pattern_of(linearize(tangents, list(seeds.values())), outputs, most)
    shape = sum(map(size_of, outputs)), sum(map(size_of, seeds.values()))
    Inputs(most).require(math.prod(shape))
    return ones(*shape)


class _Loop:
    """Takes a loop apart into what `stepping` needs. Operands and results go by their positions."""

    def __init__(
        self, node: Node, given: dict[int, Pattern], targets: Sequence[int], known: Known, inputs: Inputs
    ) -> None:
        self._node, self._given, self._targets, self._known, self._inputs = node, given, targets, known, inputs
        self._graph: Graph = node.attrs["bodies"][0]
        [self._steps], n = shape_of(TensorType((node.attrs["length"],), BOOL)), node.attrs["carries"]
        self._own = len(node.inputs) - node.attrs["captured"]
        self._carries = [i for i in range(1, 1 + n) if node.inputs[i].dtype.kind == "f"]
        self._slices = [i for i in given if n < i < self._own]
        self._captured = [i for i in given if i >= self._own]
        self._stacks = [i for i in targets if i >= n]

    def results(self) -> list[Pattern]:
        node, graph, given, inputs, steps = self._node, self._graph, self._given, self._inputs, self._steps
        carry_sizes, slice_sizes = ([size_of(graph.inputs[i]) for i in own] for own in (self._carries, self._slices))
        stack_sizes = [size_of(graph.outputs[i]) for i in self._stacks]
        starts = [given.get(i, empty(size, 0)) for i, size in zip(self._carries, carry_sizes, strict=True)]
        initial = stacked(starts, inputs.width)
        slices = stacked([given[i] for i in self._slices], inputs.width)[self._in_turn(slice_sizes, steps)]
        wanted = np.array([i - 1 in self._targets for i in self._carries], bool)
        kept = np.flatnonzero(np.repeat(wanted, carry_sizes))
        runs_all = node.attrs["tape"] is None and self._known.value(node.inputs[0]) == steps
        counters = self._counters() if runs_all else {}
        following, stacking = self._reads(counters, carry_sizes, slice_sizes, stack_sizes)
        if not runs_all:  # Any step may be left out.
            following = following._replace(carries=following.carries + units(0, initial.shape[0]))
        if node.attrs["tape"] is None:
            solve = unequal_steps if counters else equal_steps
            last, stack = solve(inputs, following, stacking, initial, slices, steps, kept)
        else:
            last, stack = self._endless(following, stacking, initial, slices, kept)
        finals = parts(last, np.compress(wanted, carry_sizes).tolist())
        by_array = stack[np.argsort(self._in_turn(stack_sizes, steps), kind="stable")]
        return [*finals, *parts(by_array, [steps * size for size in stack_sizes])]

    def _endless(
        self, following: Reads, stacking: Reads, initial: Pattern, slices: Pattern, kept: Array
    ) -> tuple[Pattern, Pattern]:
        """The rows of a tape are not told apart, so its one row holds all that any number of steps can reach."""
        count, width = initial.shape[0], self._inputs.width
        fed = Reads(following.carries, empty(count, 0), joined(following.inputs, following.slices @ slices))
        nothing = Reads(empty(0, count), empty(0, 0), empty(0, width))
        reached, _ = equal_steps(self._inputs, fed, nothing, initial, empty(0, width), count + 1, np.arange(count))
        return reached[kept], joined(stacking.carries @ reached, stacking.slices @ slices, stacking.inputs)

    def _in_turn(self, lengths: Sequence[int], steps: int) -> Array:
        """The positions in some joined stacks, whose slices have the `lengths`, step by step."""
        starts = steps * np.cumsum([0, *lengths])
        grids = [at + np.arange(steps * n).reshape(steps, n) for at, n in zip(starts, lengths, strict=False)]
        grid = np.concatenate([np.zeros((steps, 0), int), *grids], 1)
        return (grid[::-1] if self._node.attrs["reverse"] else grid).ravel()

    def _counters(self) -> dict[int, Node]:
        """The integers and booleans that are known for every step, if a step indexes or chooses by them."""
        node, graph = self._node, self._graph
        counters = {0: prims.iota(self._steps)}
        for i, following in enumerate(graph.outputs[: node.attrs["carries"]], 1):
            first, stride = self._known.value(node.inputs[i]), _stride(graph.inputs[i], following)
            if first is not None and stride is not None:
                turns = np.arange(self._steps)[:: -1 if node.attrs["reverse"] else 1]
                counters[i] = prims.constant(first + stride * turns, following.dtype)
        for i in range(1 + node.attrs["carries"], self._own):
            if node.inputs[i].dtype.kind != "f" and self._known.value(node.inputs[i]) is not None:
                counters[i] = node.inputs[i]
        binders = [graph.inputs[i] for i in counters]
        counted = {x for x in (*binders, *depending_on(binders, graph.outputs)) if x.type.dtype.kind != "f"}
        floats = [x for x in graph.nodes if any(type.dtype.kind == "f" for type in x.types)]
        steers = any(x.op is not prims.cast and not counted.isdisjoint(x.inputs) for x in floats)
        made = [*graph.inputs[: self._own], *(x for x in floats if x.inputs)]
        largest = max(size_of(type) for x in made for type in x.types)
        return counters if steers and 0 < self._steps * largest <= _LARGEST_UNROLLED else {}

    def _reads(
        self, counters: dict[int, Node], carries: Sequence[int], slices: Sequence[int], stacks: Sequence[int]
    ) -> tuple[Reads, Reads]:
        """Those of the next carries and of the stacked values: in all steps if there are `counters`, else in any."""
        node, graph, inputs = self._node, self._graph, self._inputs
        lead = (self._steps,) if counters else ()
        binders = [placeholder(TensorType((*lead, *x.shape), x.dtype)) for x in graph.inputs[: self._own]]
        arguments = [counters.get(i, x) for i, x in enumerate([*binders, *node.inputs[self._own :]])]
        active = [*self._carries, *self._slices, *self._captured]
        for i in active:
            arguments[i] = prims.mark(arguments[i])
        wanted = [*(i - 1 for i in self._carries), *self._stacks]
        body = Graph(graph.inputs, tuple(graph.outputs[i] for i in wanted))
        outputs = _in_all_steps(body, arguments, self._steps) if counters else body.inline(arguments)
        whole = pattern_of(linearize(outputs, [arguments[i] for i in active]), outputs, inputs.most)
        by_carry, by_slice, by_stack = (self._in_turn(own, math.prod(lead)) for own in (carries, slices, stacks))
        captured = stacked([self._given[i] for i in self._captured], inputs.width)

        def reads(rows: Pattern) -> Reads:
            a, b = len(by_carry), len(by_carry) + len(by_slice)
            return Reads(rows[:, by_carry], rows[:, a + by_slice], rows[:, b:] @ captured)

        return reads(whole[by_carry]), reads(whole[len(by_carry) + by_stack])


def _stride(counter: Node, following: Node) -> int | None:
    """The number that each step adds to `counter`, if it is an integer that only counts."""
    if counter.shape or counter.dtype.kind != "i" or following.op not in (prims.add, prims.sub):
        return None
    a, b = following.inputs
    if following.op is prims.add and b is counter:
        a, b = b, a
    step = prims.uniform_value(b) if a is counter else None
    return -step if step is not None and following.op is prims.sub else step


def _in_all_steps(body: Graph, arguments: Sequence[Node], steps: int) -> list[Node]:
    batcher = Batcher(steps)

    def visit(node: Node, operands: list[Node]) -> Node:
        # A factor that is zero in some steps has to count. The loop's derivative cannot keep an inf away from it.
        new = batcher.visit(node, operands)
        if new.op.multiple_results or new.dtype.kind != "f" or new.ndim == node.ndim:
            return new
        return prims.mark(new) if node.op is result or any(x.dtype.kind != "f" for x in operands) else new

    return list(map(batcher.lifted, body.inline(arguments, visit), body.outputs))
