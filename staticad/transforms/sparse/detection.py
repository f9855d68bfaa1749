"""Which inputs each element of a linear map may depend on, as a boolean matrix with a row for each element."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

from staticad import prims
from staticad.ir import BOOL, Array, Graph, Node, TensorType, placeholder, result
from staticad.memory import require_memory
from staticad.prims import Masked
from staticad.transforms import control
from staticad.transforms.control.linearity import non_linear_step
from staticad.transforms.linear import LinearMap, deferred, linearize, primitive_of
from staticad.transforms.sparse.known import Known, positions, shape_of, size_of

Pattern: TypeAlias = Any  # A `scipy.sparse.csr_array` of bools.
_LIGHT_ROW = 32
_BYTES_PER_ENTRY = 64  # While it is compiled.
_MOST_STEPS = 256  # Of a loop, which are followed one by one. Past that, its carries count as fully coupled.


def _empty(rows: int, columns: int) -> Pattern:
    return scipy.sparse.csr_array((rows, columns), dtype=bool)


def _ones(rows: int, columns: int) -> Pattern:
    return scipy.sparse.csr_array(np.ones((rows, columns), bool))


def _links(targets: Array, sources: Array, shape: tuple[int, int]) -> Pattern:
    targets, sources = (x.ravel() for x in np.broadcast_arrays(targets, sources))
    return scipy.sparse.csr_array((np.ones(len(targets), bool), (targets, sources)), shape)


def _stacked(patterns: Sequence[Pattern], width: int) -> Pattern:
    return scipy.sparse.vstack([_empty(0, width), *(_widened(p, width) for p in patterns)], "csr")


def _widened(pattern: Pattern, width: int) -> Pattern:
    return scipy.sparse.csr_array((pattern.data, pattern.indices, pattern.indptr), (pattern.shape[0], width))


def _units(start: int, count: int) -> Pattern:
    return scipy.sparse.csr_array(
        (np.ones(count, bool), start + np.arange(count), np.arange(count + 1)), (count, start + count)
    )


def _parts(pattern: Pattern, lengths: Sequence[int]) -> list[Pattern]:
    ends = np.cumsum(lengths, dtype=int)
    return [pattern[end - n : end] for end, n in zip(ends, lengths, strict=True)]


def pattern_of(linear: LinearMap, outputs: Sequence[Node]) -> Pattern:
    """Of the joined `outputs`, whose tangents `linear` gives, by the joined inputs. It holds for all their values."""
    pattern = _Detection(linear).joined(outputs)
    pattern.sum_duplicates()
    return pattern


class _Detection:
    """A long sum becomes a new input, until the end. Spread over many elements it would fill them all."""

    def __init__(self, linear: LinearMap) -> None:
        self._linear, self._known, self._width = linear, Known(), 0
        self._patterns: dict[Node, Pattern] = {x: self._new_inputs(size_of(x)) for x in linear.inputs}
        self._sums: list[Pattern] = []

    def _new_inputs(self, count: int) -> Pattern:
        self._width += count
        return _units(self._width - count, count)

    def joined(self, outputs: Sequence[Node]) -> Pattern:
        linear, patterns = self._linear, self._patterns
        readers = Counter([*linear.outputs, *(x for node in linear.steps for x in node.inputs)])
        for node in linear.steps:
            patterns[node] = self._step(node)
            readers.subtract(node.inputs)
            for x in node.inputs:
                if not readers[x]:
                    patterns.pop(x, None)
        pairs = zip(linear.outputs, outputs, strict=True)
        total = _stacked([_empty(size_of(y), 0) if t is None else patterns[t] for t, y in pairs], self._width)
        for terms in reversed([terms for terms in self._sums if terms.shape[0]]):
            width = total.shape[1] - terms.shape[0]
            least = int(total[:, width:].multiply(np.diff(terms.indptr)).max(axis=1).sum()) if total.shape[0] else 0
            require_memory(least * _BYTES_PER_ENTRY, f"a pattern of at least {least:,} non-zeros", "; it is not sparse")
            total = total[:, :width] + total[:, width:] @ _widened(terms, width)
        return total

    def _of(self, node: Node) -> Pattern:
        return (
            _widened(self._patterns[node], self._width)
            if node in self._patterns
            else _empty(size_of(node), self._width)
        )

    def _summed(self, pattern: Pattern) -> Pattern:
        if pattern.nnz <= _LIGHT_ROW * pattern.shape[0]:
            return pattern
        self._sums.append(pattern)
        return self._new_inputs(pattern.shape[0])

    def _step(self, node: Node) -> Any:
        op, known = node.op, self._known
        if op is result:
            return self._patterns[node.inputs[0]][node.attrs["index"]]
        if op is deferred:
            used = sorted(
                step.attrs["index"] for step in self._linear.steps if step.op is result and step.inputs[0] is node
            )
            blocks = _of_structured(
                node.attrs["primal"], node.attrs["sources"], [node.attrs["targets"][i] for i in used]
            )
            given = _stacked([self._patterns[x] for x in node.inputs], self._width)
            return {i: block @ given for i, block in zip(used, blocks, strict=True)}
        moving = [i for i, x in enumerate(node.inputs) if x in self._patterns]
        primitive_of(node).require_linear(node, [x in self._patterns for x in node.inputs])
        if op in (prims.mul, prims.select):
            total = _empty(size_of(node), self._width)
            for i in moving:
                condition = known.support(node.inputs[1 - i]) if op is prims.mul else known.value(node.inputs[0])
                kept = np.True_ if condition is None else ~condition if i == 2 else condition
                own = self._of(node.inputs[i])
                total += own if kept.all() else scipy.sparse.diags_array(kept.ravel(), dtype=bool) @ own
            total.eliminate_zeros()
            return total.tocsr()
        x = node.inputs[moving[0]]
        if isinstance(op, prims.Elementwise | prims.Identity) or op is prims.reshape:
            return sum((self._of(node.inputs[i]) for i in moving[1:]), self._of(x))
        if op is prims.concat:
            starts = np.cumsum([0, *map(size_of, node.inputs)])
            order = np.concatenate(
                [positions(x) + at for x, at in zip(node.inputs, starts, strict=False)], node.attrs["axis"]
            )
            return _stacked(list(map(self._of, node.inputs)), self._width)[order.ravel()]
        if (sources := known.moved(node, positions(x))) is not None:
            return self._of(x)[sources.ravel()]
        if op is prims.recurrence:
            return self._prefixes(x, node.attrs["axis"])
        if (links := self._exact_links(node, moving[0])) is not None:
            return self._summed(_links(*links, (size_of(node), size_of(x))) @ self._of(x))
        parts = [self._by_labels(node, i) for i in moving]
        return functools.reduce(operator.add, (_widened(part, self._width) for part in parts))

    def _prefixes(self, x: Node, axis: int) -> Pattern:
        """Each prefix is a few runs of a Fenwick tree, which are new inputs. Written out, they would be quadratic."""
        places, ends = positions(x), np.arange(1, shape_of(x)[axis] + 1)

        def links(step: Callable[[Array], Array]) -> Pattern:
            total, origins, reached = _empty(places.size, places.size), ends, ends
            while len(reached):
                total += _links(places.take(origins - 1, axis), places.take(reached - 1, axis), total.shape)
                reached = step(reached)
                origins, reached = (array[(reached > 0) & (reached <= len(ends))] for array in (origins, reached))
            return total

        self._sums.append(links(lambda k: k + (k & -k)).T.tocsr() @ self._of(x))
        return links(lambda k: k - (k & -k)) @ self._new_inputs(places.size)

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

        merged = _links(places(x, own), positions(x), (math.prod(lengths), size_of(x))) @ self._of(x)
        return self._summed(merged)[places(node, labels.output).ravel()]


def _of_body(graph: Graph, arguments: Sequence[Node], active: Sequence[int]) -> Pattern:
    marks = {i: prims.mark(arguments[i]) for i in active}
    outputs = graph.inline([marks.get(i, x) for i, x in enumerate(arguments)])
    return pattern_of(linearize(outputs, list(marks.values())), outputs)


def _of_structured(node: Node, sources: Sequence[int], targets: Sequence[int]) -> list[Pattern]:
    """Of each result at `targets`, by the joined operands at `sources`."""
    if node.op is control.loop:
        return _of_loop(node, sources, targets)
    outputs = [placeholder(type) for type in node.types]
    if node.op in (control.custom_jvp, control.custom_vjp):
        whole = _of_rule(node, sources, outputs)
    else:
        first, *others = (_of_body(body, node.inputs, sources) for body in node.attrs["bodies"])
        whole = sum(others, first)
    parts = _parts(whole, list(map(size_of, outputs)))
    return [parts[i] for i in targets]


def _of_rule(node: Node, sources: Sequence[int], outputs: Sequence[Node]) -> Pattern:
    assert isinstance(node.op, prims.Structured)
    seeds = {i: placeholder(node.inputs[i].type) for i in sources}
    by_rule = min(sources) < len(node.inputs) - node.attrs["captured"] and len(node.attrs["bodies"]) > 1
    if not by_rule or non_linear_step(node, trusting=True) is None:
        with contextlib.suppress(TypeError):  # A function without a derivative, or with one for reverse mode alone.
            flows = node.op.push(node, [Masked(seeds[i]) if i in seeds else None for i in range(len(node.inputs))], ())
            tangents = [flow.value if flow else prims.zeros_like(y) for flow, y in zip(flows, outputs, strict=True)]
            return pattern_of(linearize(tangents, list(seeds.values())), outputs)
    return _ones(sum(map(size_of, outputs)), sum(map(size_of, seeds.values())))


def _of_loop(node: Node, sources: Sequence[int], targets: Sequence[int]) -> list[Pattern]:
    """A stacked value depends on its own step's slices exactly, and on whatever the carries hold at any step."""
    [graph], n, length = node.attrs["bodies"], node.attrs["carries"], node.attrs["length"]
    own, [steps] = len(node.inputs) - node.attrs["captured"], shape_of(TensorType((length,), BOOL))
    width, lengths = sum(size_of(node.inputs[i]) for i in sources), list(map(size_of, graph.outputs))
    given = dict(zip(sources, _parts(_units(0, width), [size_of(node.inputs[i]) for i in sources]), strict=True))
    carries, stacks = range(1, 1 + n), [i for i in sources if n < i < own]
    active = sorted({*carries, *sources})
    step = _of_body(graph, [*(placeholder(x.type) for x in graph.inputs[:own]), *node.inputs[own:]], active)
    blocks = _parts(step.T.tocsr(), [size_of(graph.inputs[i]) for i in active])
    by = {i: block.T.tocsr() for i, block in zip(active, blocks, strict=True)}

    def repeated(factor: Pattern, block: Pattern) -> Pattern:
        return scipy.sparse.kron(factor, block, "csr").astype(bool)

    fixed = sum((by[i] @ given[i] for i in sources if i >= own), _empty(sum(lengths), width))
    reached = _stacked([given.get(i, _empty(size_of(node.inputs[i]), width)) for i in carries], width)
    count, onward = reached.shape[0], scipy.sparse.hstack([_empty(sum(lengths), 0), *(by[i] for i in carries)], "csr")
    fed = sum((repeated(_ones(1, steps), by[i][:count]) @ given[i] for i in stacks), fixed[:count])
    for done in range(_MOST_STEPS):
        grown = reached + fed + onward[:count] @ reached
        if grown.nnz == reached.nnz or done == length:
            break
        reached = grown
    else:
        reached = _ones(count, 1) @ (_ones(1, count) @ reached)
    finals, rows, shared = (
        _parts(reached, lengths[:n]),
        _parts(_units(0, sum(lengths)), lengths),
        fixed + onward @ reached,
    )

    def stack(at: Pattern) -> Pattern:
        own_step = (repeated(_units(0, steps), at @ by[i]) @ given[i] for i in stacks)
        return sum(own_step, repeated(_ones(steps, 1), at @ shared))

    return [finals[i] if i < n else stack(rows[i]) for i in targets]
