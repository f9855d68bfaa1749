"""Derivative requests: ops that point at what to differentiate, and are expanded when a program is lowered."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from staticad.ir import (
    FLOAT64,
    Attrs,
    Node,
    Op,
    Requirement,
    TensorType,
    complex_dtype,
    real_dtype,
    results,
    sizes,
    toposort,
)
from staticad.ops import arithmetic


class Operands(NamedTuple):
    """A request's operands by role. A cut is a value that the request treats as a constant."""

    outputs: Sequence[Node]
    inputs: Sequence[Node]
    seeds: Sequence[Node]
    cuts: Sequence[Node]

    @classmethod
    def of(cls, operands: Sequence[Node], attrs: Attrs) -> Operands:
        outputs, inputs, seeds = attrs["counts"]
        a, b, c = outputs, outputs + inputs, outputs + inputs + seeds
        return cls(operands[:a], operands[a:b], operands[b:c], operands[c:])

    @property
    def widest_input(self) -> Node:
        return max(self.inputs, key=lambda x: real_dtype(x.dtype).itemsize)


class Request(Op):
    """`prim` records whether composite ops were to be decomposed before they are differentiated."""

    multiple_results = True
    order = 1

    def __call__(self, operands: Operands, *, prim: bool, **attrs: Any) -> list[Node]:
        counts = tuple(len(group) for group in operands[:3])
        return results(self.bind(*(x for group in operands for x in group), counts=counts, prim=prim, **attrs))

    def named(self, node: Node) -> set[int]:
        """The positions of the inputs and the cuts among the operands."""
        outputs, inputs, seeds = node.attrs["counts"]
        return {*range(outputs, outputs + inputs), *range(outputs + inputs + seeds, len(node.inputs))}

    def shown(self, node: Node) -> Attrs:
        return {key: value for key, value in node.attrs.items() if key not in ("counts", "prim")}


class _Pull(Request):
    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        return [x.type for x in Operands.of(inputs, attrs).inputs]


class _Push(Request):
    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        return [y.type for y in Operands.of(inputs, attrs).outputs]


class _Jacobian(Request):
    """The `rows` and `columns` of the Jacobian of all outputs, flattened and joined, by all inputs likewise.

    If `batched`, every output and input has the batch as its first axis, and so has the result, which holds
    the derivative of each row by the same row.
    """

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        own = Operands.of(inputs, attrs)
        are_complex = [any(x.dtype.kind == "c" for x in side) for side in own[:2]]
        if all(are_complex):
            raise TypeError(
                "the derivative of complex outputs by complex inputs is a matrix only for a holomorphic function;"
                " use jvp, or differentiate by the real and imaginary parts, which as_real gives"
            )
        x = own.widest_input
        batch = x.shape[:1] if attrs["batched"] else ()
        shape = (*batch, attrs["rows"].count, attrs["columns"].count)
        return [TensorType(shape, complex_dtype(x.dtype) if any(are_complex) else x.dtype)]

    def requirements(self, node: Node) -> Sequence[Requirement]:
        sides, lead = Operands.of(node.inputs, node.attrs)[:2], 1 if node.attrs["batched"] else 0
        rows, columns = (sizes.total(sizes.product(x.shape[lead:]) for x in side) for side in sides)
        return [*node.attrs["rows"].requirements(rows), *node.attrs["columns"].requirements(columns)]


class _Laplacian(_Push):
    """In each row of each output, the sum of its second derivatives by the elements of the one input's same row."""

    order = 2

    def requirements(self, node: Node) -> Sequence[Requirement]:
        outputs, [x], *_ = Operands.of(node.inputs, node.attrs)
        return [Requirement(y.shape[0], x.shape[0]) for y in outputs]


class _SparseJacobian(Request):
    """The entries of the joined Jacobian that the CSR pattern `indptr`, `indices` names. It covers all non-zeros."""

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        return [TensorType(attrs["indices"].array.shape, Operands.of(inputs, attrs).widest_input.dtype)]


class _JacobianRows(Request):
    """In float64, the gradients of the one output's elements at the flat positions that the one seed lists.

    A complex input has two columns for each element. If rows of the batch interact, `forward` says which mode takes
    fewer sweeps. No further request may be made of the result, so only a search uses it, and it is never saved.
    """

    def infer(self, *inputs: Node, **attrs: Any) -> list[TensorType]:
        own = Operands.of(inputs, attrs)
        columns = sizes.total(sizes.product(x.shape) * (2 if x.dtype.kind == "c" else 1) for x in own.inputs)
        return [TensorType((own.seeds[0].shape[0], columns), FLOAT64)]


laplacian = _Laplacian("laplacian")
sparse_jacobian = _SparseJacobian("sparse_jacobian")
vjp = _Pull("vjp")
jvp = _Push("jvp")
repeated_jvp = _Push("repeated_jvp")  # As often as a further seed says, which is the order of a `lower_orders` block.
jacobian = _Jacobian("jacobian")
jacobian_rows = _JacobianRows("jacobian_rows")


def upstream(outputs: Sequence[Node], cuts: Collection[Node]) -> set[Node]:
    """The nodes from which a derivative can flow to `outputs`. It flows out of a cut, but not into one."""

    def operands(node: Node) -> Sequence[Node]:
        if node in cuts or not node.op.differentiable or all(t.dtype.kind not in "fc" for t in node.types):
            return ()
        if isinstance(node.op, Request):
            own = Operands.of(node.inputs, node.attrs)
            return [*own.outputs, *own.seeds]
        return node.inputs

    return set(toposort(outputs, operands))


def named_by_requests(nodes: Iterable[Node]) -> list[Node]:
    """What the requests among `nodes` are by or cut at, once for each time that it is named."""
    roles = [Operands.of(node.inputs, node.attrs) for node in nodes if isinstance(node.op, Request)]
    return [x for operands in roles for x in (*operands.inputs, *operands.cuts)]


def highest_order(nodes: Sequence[Node]) -> int:
    """How deep the derivatives among the sorted `nodes` are nested."""
    orders: dict[Node, int] = {}
    for node in nodes:
        own = node.op.order if isinstance(node.op, Request) else 0
        orders[node] = own + max((orders[x] for x in node.inputs), default=0)
    return max(orders.values(), default=0)


def copy_of(x: Node) -> Node:
    """A source node equal to `x`, which is a different thing to differentiate by."""
    return arithmetic.assign.record({"x": x})
