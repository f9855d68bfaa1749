"""Carries of which a step reads and writes only small parts. No work of a step should be as large as such a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from staticad import prims
from staticad.ir import FLOAT32, FLOAT64, Node, Operand, depending_on, derive_from, results, rewrite, sizes, toposort

_SMALLEST_TABLE = 32
_SMALL_SHARE = 4


def _size(x: Node) -> int:
    return sizes.estimate(*x.shape)


def small_reads(carries: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """The first values on the ways from large `carries` to `outputs` that are much smaller than those."""
    origin = {x: _size(x) for x in carries if _size(x) >= _SMALLEST_TABLE}
    reads: dict[Node, None] = {}
    for node in depending_on(list(origin), outputs):
        if size := max(origin.get(x, 0) for x in node.inputs):
            # Only reverse mode reads the history of an inner loop, so nothing leads from that to the outputs yet.
            values = results(node) if "carries" in node.attrs else [node]
            small = [x for x in values if not x.op.multiple_results and _SMALL_SHARE * _size(x) <= size]
            reads |= dict.fromkeys(small)
            if node not in small:
                origin[node] = size
    return list(reads)


def worth_storing(carries: Sequence[Node], reads: Collection[Node], outputs: Sequence[Node]) -> list[Node]:
    """The `carries` and `reads` of them that a backward step with `outputs` should get from the forward step."""
    first = min((x.serial for x in carries), default=0)

    def reached(stops: Collection[Node]) -> set[Node]:
        return set(toposort(outputs, lambda x: () if x in stops or x.serial < first else x.inputs))

    def among(nodes: Iterable[Node], found: Collection[Node]) -> list[Node]:
        return [x for x in nodes if x in found]

    whole = among(carries, reached(()))
    if not reads:
        return whole
    needed = reached(reads)
    spared = [x for x in whole if x not in needed]
    parts = among(among(reads, needed), set(depending_on(spared, outputs)))
    if 2 * sum(map(_size, parts)) > sum(map(_size, spared)):
        return whole
    return [*among(carries, needed), *parts]


def with_chained_scatters(binders: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """`outputs`, with x + (scatter + scatter) as (x + scatter) + scatter, which can be done in the memory of x."""
    nodes = depending_on(binders, outputs)
    if all(node.op is not prims.scatter_add for node in nodes):
        return list(outputs)
    uses = Counter([*outputs, *(x for node in nodes for x in node.inputs)])
    new: dict[Node, Node] = {}
    scatters: dict[Node, list[Node]] = {}  # Of each value that is only their sum, but for its shape and dtype.
    for node in nodes:
        derive_from(node)
        operands = [new.get(x, x) for x in node.inputs]
        terms = [scatters.get(x) if uses[x] == 1 else None for x in node.inputs]
        new[node] = node if tuple(operands) == node.inputs else node.with_inputs(operands)
        if node.op is prims.scatter_add and new[node].op is prims.scatter_add:
            scatters[node] = [new[node]]
        elif (node.op is prims.reshape or _widens(node)) and terms[0]:
            scatters[node] = terms[0]
        elif node.op is prims.add and terms[0] and terms[1]:
            scatters[node] = terms[0] + terms[1]
        elif node.op is prims.add and (own := terms[0] or terms[1]):
            new[node] = _accumulated(operands[1] if terms[0] else operands[0], own)
    return [new.get(y, y) for y in outputs]


def _widens(node: Node) -> bool:
    return node.op is prims.cast and (node.inputs[0].dtype, node.dtype) == (FLOAT32, FLOAT64)


def _accumulated(x: Node, scatters: Sequence[Node]) -> Node:
    total = x
    for scatter in scatters:
        updates, index = scatter.inputs
        total = prims.reshape(total, scatter.shape) + scatter.with_inputs([prims.cast(updates, x.dtype), index])
    return prims.reshape(total, x.shape)


def kept_outside(rows: Node, carries: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """`outputs`, of which the first are the next `carries`, with those unchanged where `rows` is false."""
    chains = [_writes_between(x, y) for x, y in zip(carries, outputs, strict=False)]
    writes = {write for chain in chains for write in chain or ()}

    def chosen(a: Node, b: Operand) -> Node:
        return prims.select(prims.broadcast(rows, a.shape, [0]), a, b)

    def visit(node: Node, operands: list[Node]) -> Node:
        if node in writes and node.op is prims.scatter_add:
            return node.with_inputs([chosen(operands[0], 0), operands[1]])
        if node not in writes:
            return node.with_inputs(operands)
        (x, updates, index), axis = operands, node.attrs["axis"]
        if index.shape[axis] != 1:  # The checks in a finished row give all its indices the same safe value.
            apart = prims.minimum(prims.iota(index.shape[axis]), x.shape[axis] - 1)
            index = chosen(index, prims.broadcast(apart, index.shape, [axis]))
        return prims.overwrite(x, chosen(updates, prims.gather(x, index, axis)), index, axis)

    outputs = list(outputs)
    if writes:
        new = rewrite(depending_on([x for write in writes for x in write.inputs], outputs), visit)
        outputs = [new.get(y, y) for y in outputs]
    following = [chosen(y, x) if chain is None else y for x, y, chain in zip(carries, outputs, chains, strict=False)]
    return [*following, *outputs[len(carries) :]]


def _writes_between(old: Node, new: Node) -> list[Node] | None:
    """The overwrites and added scatters that alone lead from `old` to `new`, each within the rows of the first axis."""
    writes = []
    while new is not old:
        if new.shape[:1] != old.shape[:1]:
            return None
        if new.op is prims.overwrite and _may_write_back(new):
            writes.append(new)
        elif new.op is prims.add:
            new, scatter = sorted(new.inputs, key=lambda x: x.op is prims.scatter_add)
            if scatter.op is not prims.scatter_add or not scatter.attrs["axis"]:
                return None
            writes.append(scatter)
            continue
        elif new.op not in (prims.mark, prims.reshape):
            return None
        new = new.inputs[0]
    return writes


def _may_write_back(write: Node) -> bool:
    """Whether a row can write its own elements in place of the updates, each only once."""
    updates, axis = write.inputs[1], write.attrs["axis"]
    count = updates.shape[axis]
    return axis > 0 and (count == 1 or sizes.at_most(count, write.shape[axis]) or prims.uniform_value(updates) != 0)
