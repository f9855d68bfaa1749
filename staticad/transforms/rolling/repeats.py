"""Finding the passes of a Python loop: stretches of the graph, in the order of its making, that are wired alike."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from staticad import prims
from staticad.ir import INPUT, Array, Node, result, sizes
from staticad.ops import Original
from staticad.transforms import blocks, requests
from staticad.transforms.requests import Operands, Request

T = TypeVar("T")

FEWEST_PASSES = 3
SMALL = 256  # Elements of an array that is no burden however often it is stacked.
_LONGEST_DELAY = 4  # In passes, between making a value and reading it.
_MOST_CALLS = 4
_MOST_PERIODS = 32  # That are tried. Each takes a sweep over the graph.


@dataclass(frozen=True)
class Repeat:
    """`passes[k][j]` is node `j` of pass `k`. The first stands at `start` in its listing.

    `distances[j]` has, for each operand, how many nodes earlier that stands, or 0 if it is from outside.
    `ties` are the pairs of positions that no block's boundary may part. `escapes[k, j]` marks what is read outside.
    """

    start: int
    passes: Sequence[Sequence[Node]]
    distances: Sequence[Sequence[int]]
    ties: Sequence[tuple[int, int]]
    escapes: Array


def _can_repeat(node: Node) -> bool:
    """Not what has an effect or an order, nor what an earlier lowering has left."""
    op = node.op
    if isinstance(op, prims.Primitive):
        is_bound = isinstance(op, prims.AcrossShards | prims.Structured) or op is prims.py_func
        return not is_bound and (op is prims.gate or not isinstance(op, prims.Identity))
    if isinstance(op, Request):
        return op is not requests.sparse_jacobian
    return op in (INPUT, result) or isinstance(op, Original | blocks.Block)


def likeness(node: Node) -> Hashable:
    """Equal for nodes that differ at most in their operands' values, and in where a slice starts."""
    op, attrs = node.op, node.attrs
    if op is INPUT:
        return node.types
    if op is prims.take_slice and type(attrs["start"]) is int:
        return op, attrs["axis"], attrs["count"], attrs["step"], node.inputs[0].types
    if op is prims.pow:  # A known exponent has its own derivative and its own code.
        return op, node.types, prims.uniform_value(node.inputs[1])
    return op, *attrs.items(), *[x.types for x in node.inputs]


def _ties(nodes: Sequence[Node]) -> dict[Node, list[Node]]:
    """For each node, those that have to be in its pass: what it is a binder or a result of, or a request's variable."""
    ties: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in nodes:
        if node.op is result:
            partners, others = [*node.inputs], []
        elif not node.op.multiple_results:
            continue
        elif isinstance(node.op, Request):
            roles = Operands.of(node.inputs, node.attrs)
            partners, others = [*roles.inputs], [*roles.cuts]
        else:
            partners, others = blocks.binders_of([node]), []
        ties[node].extend(partners)
        for x in (*partners, *others):
            ties[x].append(node)
    return dict(ties)


def _in_order(nodes: Sequence[Node]) -> list[Node]:
    """All but the constants and the graph's inputs, with each binder just before its first reader."""
    binders, order = set(blocks.binders_of(nodes)), []
    for node in nodes:
        if binders:
            met = [x for x in dict.fromkeys(node.inputs) if x in binders]
            binders.difference_update(met)
            order.extend(met)
        if node.op is not INPUT and node.op is not prims.constant:
            order.append(node)
    return order


def _labels(order: Sequence[Node], ties: Mapping[Node, Sequence[Node]], pinned: Collection[Node]) -> list[int]:
    """A number for each node, which it shares with those that could be the same step of other passes."""
    at = {node: i for i, node in enumerate(order)} if ties else {}
    numbers: dict[Hashable, int] = {}
    labels = []
    for i, node in enumerate(order):
        key: Hashable = (node.source, likeness(node))
        if node in ties:
            key = (key, *(at[x] - i if x in at else x for x in ties[node]))
        labels.append(numbers.setdefault(node if node in pinned else key, len(numbers)))
    able = {label: _can_repeat(node) for label, node in dict(zip(labels, order, strict=True)).items()}
    return [label if able[label] else -1 - i for i, label in enumerate(labels)]


def is_large(x: Node) -> bool:
    return any(sizes.estimate(*type.shape) > SMALL for type in x.types)


def _shortest_period(labels: Array) -> int:
    """Of `labels` laid end to end."""
    shifts = np.flatnonzero(labels[1:] == labels[0]) + 1
    fitting = (n for n in shifts[len(labels) % shifts == 0].tolist() if (labels[n:] == labels[:-n]).all())
    return next(fitting, len(labels))


def _steady_gaps(labels: Array, most_calls: int) -> list[Array]:
    """The distances between equal `labels` that come twice in a row."""
    places = np.argsort(labels, kind="stable")
    labels, found, is_explained = labels[places], [], np.zeros(len(places), bool)
    for n in range(1, most_calls + 1):  # A pass may have each of its nodes `n` times, in calls of one function.
        gaps = places[n:] - places[:-n]
        is_steady = (labels[2 * n :] == labels[: -2 * n]) & (gaps[n:] == gaps[:-n]) & ~is_explained[2 * n :]
        is_explained[2 * n :] |= is_steady
        found.append(gaps[n:][is_steady])
    return found


def _with_gaps(labels: Array) -> Array:
    """Labels that also tell how far back the last equal one stands."""
    places, gaps = np.argsort(labels, kind="stable"), np.zeros(len(labels), int)
    gaps[places[1:]] = np.diff(places) * (np.diff(labels[places]) == 0)
    gaps += labels * len(labels)
    return gaps


class Listing:
    """Of `nodes`, which are sorted by age, those that have several like them are `listed`.

    `latest` has for every node the place of the last listed one that it is, or is computed from; or -1.
    """

    def __init__(self, nodes: Sequence[Node], outputs: Sequence[Node], pinned: Collection[Node]) -> None:
        order, self._ties = _in_order(nodes), _ties(nodes)
        labels = _labels(order, self._ties, pinned)
        counts = Counter(labels)
        is_common = [counts[label] >= FEWEST_PASSES for label in labels]
        self.listed = list(itertools.compress(order, is_common))
        self._labels = np.array(labels, int)[is_common]
        self._at = at = {node: i for i, node in enumerate(self.listed)}
        self.latest = latest = dict(at)
        read_outside = list(outputs)
        for node in nodes:
            if node not in at:
                latest[node] = max([latest[x] for x in node.inputs], default=-1)
                read_outside.extend(node.inputs)
        # The edges, sorted by their readers.
        operands, widths = [x for node in self.listed for x in node.inputs], [len(x.inputs) for x in self.listed]
        self._first_edges = np.cumsum([0, *widths])
        self._readers = np.repeat(np.arange(len(widths)), widths)
        self._sources = np.array([at.get(x, -1) for x in operands], int)
        self._operands = np.array([x.serial for x in operands], int)
        self._needs = np.array([latest[x] for x in operands], int)
        self._last_readers = np.zeros(len(widths) + 1, int)  # The last entry takes all that is not listed.
        np.maximum.at(self._last_readers, self._sources, self._readers)
        self._last_readers[[at.get(x, -1) for x in read_outside]] = len(widths)

    def repeats(self, is_promising: Callable[[int, int], bool], plan: Callable[[Repeat], T | None]) -> list[T]:
        """The plans for those that `plan` takes. They do not overlap, and outer loops are offered first.

        `is_promising` is asked before, with the numbers of passes and of nodes.
        """
        labels, plans, tried = self._labels, [], set()
        is_free = np.ones(len(labels), bool)
        for period in self._periods():
            alike = (labels[period:] == labels[:-period]) & is_free[period:] & is_free[:-period]
            bounds = np.flatnonzero(np.diff(alike, prepend=False, append=False)).reshape(-1, 2) + np.array([0, period])
            for start, end in bounds[bounds[:, 1] - bounds[:, 0] >= FEWEST_PASSES * period].tolist():
                shortest = _shortest_period(labels[start : start + period])
                if (start, end) in tried or not is_promising((end - start) // shortest, end - start):
                    continue
                tried.add((start, end))
                first = start + int(is_free[start:end].argmax())  # The last repeat may have taken the beginning.
                for repeat in self._within(first, end, shortest):
                    if (planned := plan(repeat)) is not None:
                        plans.append(planned)
                        is_free[repeat.start : repeat.start + repeat.escapes.size] = False
        return plans

    def _periods(self) -> list[int]:
        """The steady distances between like nodes, longest first."""
        # A loop that skips a part now and then has no node that is rare, but it has a rare gap between like ones.
        found = [*_steady_gaps(self._labels, _MOST_CALLS), *_steady_gaps(_with_gaps(self._labels), 1)]
        periods, counts = np.unique(np.concatenate(found), return_counts=True)
        return sorted(periods[np.argsort(-periods * counts, kind="stable")[:_MOST_PERIODS]].tolist(), reverse=True)

    def _edges(self, values: Array, start: int, period: int, count: int) -> Array:
        """One of the edges' columns, with a row for each pass."""
        return values[self._first_edges[start] : self._first_edges[start + count * period]].reshape(count, -1)

    def _usual_distances(self, start: int, period: int, count: int) -> Array:
        """For each edge of a pass, the length that it has in most passes, or 0."""
        readers, sources = (self._edges(values, start, period, count) for values in (self._readers, self._sources))
        distances = np.where(sources < 0, 0, readers - sources)
        usual = np.sort(distances, axis=0)[count // 2]
        is_steady = 2 * (distances == usual).sum(axis=0) > count
        return np.where(is_steady & (usual <= _LONGEST_DELAY * period) & (readers[-1] - usual >= start), usual, 0)

    def _narrowest_cut(self, start: int, period: int, count: int) -> int:
        """Where in a pass the fewest values are live. What comes before a loop may look like the end of a pass."""
        distances = self._usual_distances(start, period, count)
        lives = np.zeros(period, int)
        np.maximum.at(lives, (self._edges(self._readers, start, period, 1)[0] - distances - start) % period, distances)
        middle = start + (count - 1) // 2 * period
        for j, node in enumerate(self.listed[middle : middle + period]):
            for x in self._ties.get(node, ()):
                lives[j] = max(lives[j], min(self._at.get(x, 0) - middle - j, period))
        has_ties = [node in self._ties for node in self.listed[middle : middle + period]]
        weights, births = np.where(has_ties, period, 1), np.arange(period) + 1
        changes = np.zeros((_LONGEST_DELAY + 2) * period, int)
        np.add.at(changes, births, weights)
        np.add.at(changes, births + lives, -weights)
        return int(changes.cumsum().reshape(-1, period).sum(axis=0).argmin())

    def _within(self, start: int, end: int, shortest: int) -> list[Repeat]:
        """The repeats in a stretch whose labels have the period `shortest`. Its wiring may have a multiple of that."""
        periods = [shortest * n for n in range(1, _MOST_CALLS + 1)]
        best: list[Repeat] = []
        while periods and 2 * sum(repeat.escapes.size for repeat in best) < end - start:
            period = periods.pop(0)
            if end - start < FEWEST_PASSES * period:
                continue
            first = start + self._narrowest_cut(start, period, (end - start) // period)
            count = (end - first) // period
            distances = self._usual_distances(first, period, count)
            spans = self._regular_spans(first, period, count, distances)
            lengths = {passes for _, passes in spans[1:-1]}
            if len(spans) > FEWEST_PASSES and len(lengths) == 1 and (inner := lengths.pop()) > 1:
                # An outer loop that does nothing but start an inner one again.
                return self._within(spans[0][0] if spans[0][1] == inner else spans[1][0], end, period * inner)
            found = [self._repeat(at, period, passes, distances) for at, passes in spans if passes >= FEWEST_PASSES]
            best = max(best, list(filter(None, found)), key=lambda repeats: sum(x.escapes.size for x in repeats))
        return best

    def _regular_spans(self, start: int, period: int, count: int, distances: Array) -> list[tuple[int, int]]:
        """The start and the passes of each span in which all edges have the `distances`, or come from before it."""
        readers, sources, needs = (
            self._edges(values, start, period, count) for values in (self._readers, self._sources, self._needs)
        )
        expected = np.where(distances > 0, readers - distances, -1)
        bounds = np.where((distances > 0) & (sources == expected), -1, np.maximum(needs, expected))
        restarts = self._restarts(start, period, count)
        spans: list[tuple[int, int]] = []
        for k, bound in enumerate(bounds.max(axis=1, initial=-1).tolist()):
            here, (first, passes) = start + k * period, spans[-1] if spans else (-1, 0)
            if bound < first and first + passes * period == here and k not in restarts:
                spans[-1] = (first, passes + 1)
            elif bound < here:
                spans.append((here, 1))
        return spans

    def _restarts(self, start: int, period: int, count: int) -> set[int]:
        """The passes that turn to another array, where most keep the last. A stack would repeat each many times."""
        steps = self.listed[start : start + period]
        is_whole = [node.op is prims.take_slice or is_large(x) for node in steps for x in node.inputs]
        changes = np.diff(self._edges(self._operands, start, period, count)[:, is_whole], axis=0) != 0
        is_rare = FEWEST_PASSES * changes.sum(axis=0) < count
        return {k + 1 for k in np.flatnonzero(changes[:, is_rare].any(axis=1)).tolist()}

    def _repeat(self, start: int, period: int, count: int, distances: Array) -> Repeat | None:
        end = start + count * period
        passes = [self.listed[first : first + period] for first in range(start, end, period)]
        ties = []
        for j, node in enumerate(passes[0]):
            for i, x in enumerate(self._ties.get(node, ())):
                partner = self._at.get(x, -1) - start
                if not 0 <= partner < period or any(self._ties[own[j]][i] is not own[partner] for own in passes):
                    return None
                ties.append((j, partner))
        remaining = iter(distances.tolist())
        by_node = [list(itertools.islice(remaining, len(node.inputs))) for node in passes[0]]
        return Repeat(start, passes, by_node, ties, self._last_readers[start:end].reshape(count, period) >= end)
