"""What the frontend sees to when it records a block, a request or a primitive, checked again for a file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from staticad.frontend.tracing import FLAG
from staticad.ir import INT64, Array, Attrs, Body, Dim, Node, TensorType, sizes
from staticad.runtime.saving import limits
from staticad.transforms import blocks, requests
from staticad.transforms.requests import Operands

_INDEX = TensorType((), INT64)


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def types_of(nodes: Iterable[Node]) -> list[TensorType]:
    return [x.type for x in nodes]


def match(what: str, got: Sequence[TensorType], wanted: Sequence[TensorType]) -> None:
    if list(got) != list(wanted):
        raise ValueError(f"{what} must be ({', '.join(map(str, wanted))}), not ({', '.join(map(str, got))})")


def arity(count: int) -> Callable[[Sequence[Node], Attrs], None]:
    return lambda operands, attrs: require(len(operands) == count, f"it takes {count} operands, not {len(operands)}")


def result(operands: Sequence[Node], attrs: Attrs) -> None:
    arity(1)(operands, attrs)
    require(attrs["index"] < len(operands[0].types), f"its operand has no result {attrs['index']}")


def cast(operands: Sequence[Node], attrs: Attrs) -> None:
    arity(1)(operands, attrs)
    require(operands[0].dtype != attrs["dtype"], "its operand has that dtype already")


def to_scalar(operands: Sequence[Node], attrs: Attrs) -> None:
    arity(1)(operands, attrs)
    require(sizes.product(operands[0].shape) == 1, "its operand must have one element")


def recur(operands: Sequence[Node], attrs: Attrs) -> None:
    """The rest needs the rule that it is in, which `Scopes` knows."""
    require(len(operands) > 1, "it takes arguments, and the first binder of a rule")


def request(operands: Sequence[Node], attrs: Attrs) -> Operands:
    """What holds for every request. Gives its operands by role."""
    require(len(attrs["counts"]) == 3 and sum(attrs["counts"]) <= len(operands), "its counts do not fit its operands")
    own = Operands.of(operands, attrs)
    require(all(x.dtype.kind in "fc" for x in own.inputs), "it can differentiate only by floats")
    return own


def vjp(operands: Sequence[Node], attrs: Attrs) -> None:
    own = request(operands, attrs)
    match("its seeds", types_of(own.seeds), types_of(own.outputs))


def jvp(operands: Sequence[Node], attrs: Attrs) -> None:
    own = request(operands, attrs)
    match("its seeds", types_of(own.seeds), types_of(own.inputs))


def repeated_jvp(operands: Sequence[Node], attrs: Attrs) -> None:
    own = request(operands, attrs)
    match("its seeds", types_of(own.seeds), [*types_of(own.inputs), _INDEX])


def jacobian(operands: Sequence[Node], attrs: Attrs) -> None:
    own = request(operands, attrs)
    require(own.outputs and own.inputs and not own.seeds, "it takes outputs and inputs, and no seeds")
    if attrs["batched"]:
        batches = {x.shape[:1] for x in (*own.outputs, *own.inputs)}
        require(len(batches) == 1 and () not in batches, "its outputs and inputs must share their first axis")
    require(attrs["rows"].step and attrs["columns"].step, "a step must not be zero")
    # Where that depends on the feed, it is checked with the feed.
    for low, high, _ in requests.jacobian.requirements(Node(requests.jacobian, tuple(operands), attrs)):
        require(not sizes.at_most(high + 1, low), "its rows or columns are out of range")


def laplacian(operands: Sequence[Node], attrs: Attrs) -> None:
    own = request(operands, attrs)
    require(len(own.inputs) == 1 and own.inputs[0].ndim > 1 and not own.seeds, "it takes one matrix, and no seeds")
    rows = own.inputs[0].shape[0]
    require(all(y.ndim and not sizes.differ(y.shape[0], rows) for y in own.outputs), "its outputs have other rows")


def sparse_jacobian(operands: Sequence[Node], attrs: Attrs) -> None:
    own = request(operands, attrs)
    require(own.outputs and own.inputs and not own.seeds, "it takes outputs and inputs, and no seeds")
    require(all(x.dtype.kind != "c" for x in (*own.outputs, *own.inputs)), "its outputs and inputs must be real")
    shape = [sizes.total(sizes.product(x.shape) for x in side) for side in own[:2]]
    entries = pattern(shape, attrs)
    if attrs["symmetric"]:
        mirrored = entries[::-1, np.lexsort(entries)]
        require(shape[0] == shape[1] and np.array_equal(entries, mirrored), "its pattern is not symmetric")


def pattern(shape: Sequence[Dim], attrs: Attrs) -> Array:
    """The rows and the columns of the entries of a CSR pattern, which must be in range and in order."""
    require(len(shape) == 2 and all(type(n) is int and n >= 0 for n in shape), "a pattern needs two fixed lengths")
    starts, columns = attrs["indptr"].array, attrs["indices"].array
    require(all(x.dtype.kind == "i" and x.ndim == 1 for x in (starts, columns)), "its pattern must be of integers")
    ends_fit = len(starts) == shape[0] + 1 and starts[0] == 0 and starts[-1] == len(columns)
    require(ends_fit and np.all(starts[:-1] <= starts[1:]), "the rows of its pattern do not fit")
    require(np.all((columns >= 0) & (columns < shape[1])), "a column of its pattern is out of range")
    rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    require(np.all((np.diff(rows) > 0) | (np.diff(columns) > 0)), "the columns of its pattern are not in order")
    return np.stack([rows, columns])


def _block(operands: Sequence[Node], attrs: Attrs, bodies: int) -> tuple[list[Node], list[Body]]:
    counts = attrs["counts"]
    require(len(counts) == 1 + 2 * bodies and sum(counts) == len(operands), "its counts do not fit its operands")
    return blocks.parts_of(operands, attrs)


def _slices(stacks: Sequence[Node], length: Dim) -> list[TensorType]:
    require(all(x.shape[:1] == (length,) for x in stacks), f"the arrays that it walks along must have length {length}")
    return [TensorType(x.shape[1:], x.dtype) for x in stacks]


def _stacked(y: Node, length: Dim) -> TensorType:
    return TensorType((length, *y.shape), y.dtype)


def scan(operands: Sequence[Node], attrs: Attrs) -> None:
    (own, [body]), n, length = _block(operands, attrs, 1), attrs["carries"], attrs["length"]
    require(n <= len(own), "it has more carries than operands")
    require(not sizes.at_most(length, -1), "its length is negative")
    limits.ELEMENTS.check(length if isinstance(length, int) else 0)
    carries = types_of(own[:n])
    match("its binders", types_of(body.binders), [_INDEX, *carries, *_slices(own[n:], length)])
    match("the carries that leave a step", types_of(body.outputs[:n]), carries)
    match("its types", attrs["types"], [*carries, *(_stacked(y, length) for y in body.outputs[n:])])


def while_loop(operands: Sequence[Node], attrs: Attrs) -> None:
    own, [body] = _block(operands, attrs, 1)
    carries = types_of(own)
    match("its condition", carries[:1], [FLAG])
    match("its binders", types_of(body.binders), [_INDEX, *carries])
    match("the carries that leave a step", types_of(body.outputs), carries)
    match("its types", attrs["types"], carries)


def gated(operands: Sequence[Node], attrs: Attrs, *, bodies: int) -> None:
    own, sides = _block(operands, attrs, bodies)
    match("its condition", types_of(own), [FLAG])
    for body in sides:
        match("its binders", types_of(body.binders), [FLAG])
        match("the outputs of a body", types_of(body.outputs), attrs["types"])


def vmap(operands: Sequence[Node], attrs: Attrs) -> None:
    (own, [body]), mapped = _block(operands, attrs, 1), attrs["mapped"]
    require(own and own[0].ndim == 1 and own[0].dtype == INT64, "its first operand must number the rows")
    require(len(mapped) == len(body.outputs), "it must say of each output whether it is mapped")
    require(attrs["chunk"] is None or attrs["name"] is None, "a named axis cannot be mapped in chunks")
    size, pairs = own[0].shape[0], list(zip(body.outputs, mapped, strict=True))
    match("its binders", types_of(body.binders), _slices(own, size))
    match("its types", attrs["types"], [_stacked(y, size) if on else y.type for y, on in pairs])
    if shared := [y for y, on in pairs if not on]:
        require(blocks.varying(body, attrs["name"]).isdisjoint(shared), "an output that is not mapped differs by row")


def implicit(operands: Sequence[Node], attrs: Attrs) -> None:
    own, bodies = _block(operands, attrs, 3 if len(attrs["counts"]) == 7 else 4)
    require(own and all(x.dtype.kind in "fc" for x in own), "its solution must be floating-point")
    match("its types", attrs["types"], types_of(own))
    for body in bodies:
        match("its binders", types_of(body.binders), types_of(own))
        match("the outputs of a body", types_of(body.outputs), types_of(own))


def lower_orders(operands: Sequence[Node], attrs: Attrs) -> None:
    own, [body] = _block(operands, attrs, 1)
    match("its binders", types_of(body.binders), [_INDEX, *types_of(own)])
    match("the carries that leave its body", types_of(body.outputs), types_of(own))
    match("its types", attrs["types"], types_of(own))


def custom(operands: Sequence[Node], attrs: Attrs, *, backward: bool) -> None:
    own, (function, *rules) = _block(operands, attrs, 2 if attrs["missing"] is None else 1)
    require(own, "it has no arguments")
    arguments, values = types_of(own), list(attrs["types"])
    match("the binders of its function", types_of(function.binders), arguments)
    match("the outputs of its function", types_of(function.outputs), values)
    seeds, derivatives = (values, arguments) if backward else (arguments, values)
    for rule in rules:
        match("the binders of its rule", types_of(rule.binders), [*arguments, *seeds])
        match("the outputs of its rule", types_of(rule.outputs), derivatives)
