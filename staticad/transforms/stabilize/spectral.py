"""Functions of a symmetric matrix, `v @ diag(f(w)) @ v.T`, are smooth at repeated eigenvalues although `v` is not.

So are their traces, `sum(f(w))`, and the like of singular values, such as `u @ vh`. This finds them in any spelling,
over the whole spectrum or a slice of it. They keep their values, and take their derivatives from a model.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from staticad import prims
from staticad.ir import INPUT, Node, derive_from, placeholder, toposort
from staticad.ops import Original
from staticad.ops.exponential import logsumexp, softmax
from staticad.ops.linalg import contract
from staticad.transforms.decompose import decompose
from staticad.transforms.stabilize.products import Axis, Einsum, Factor, is_product
from staticad.transforms.stabilize.spectral_models import Part, Spectrum, part_of

_LONGEST_FORMULA = 100  # In ops, of a product or of `f`. A limit keeps the pass linear in the size of the graph.


class _NoMatch(Exception):
    """The product is no function of the matrix, or not visibly so."""


def _is_part(node: Node) -> bool:
    return part_of(node) is not None


def _is_vectors(node: Node) -> bool:
    return part_of(node) in (Part.LEFT, Part.RIGHT)


class _Function:
    """The product of the `factors` as an elementwise function of `argument`, which stands for the values.

    Its axes are `labels`, of which the last runs over the columns of `part`.
    """

    def __init__(self, part: Factor, factors: Sequence[Factor], labels: Sequence[int], einsum: Einsum) -> None:
        self._part, self._labels, self._shape = part, labels, [einsum.lengths[label] for label in labels]
        self._built: dict[tuple[Node, tuple[Axis | None, ...]], Node] = {}
        self._budget = _LONGEST_FORMULA
        ones = prims.full(self._shape, 1, part.node.dtype)
        self.argument = placeholder(ones.type)
        rebuilt = [self._rebuilt(factor) for factor in factors]
        if any(x.dtype != ones.dtype for x in rebuilt):
            raise _NoMatch
        self.value = functools.reduce(operator.mul, rebuilt, ones)

    def _rebuilt(self, given: Factor) -> Node:
        factor = given.unmoved(_is_part)
        key = factor.node, tuple(factor.axes)
        if key not in self._built:
            self._budget -= 1
            self._built[key] = self._new(factor)
        return self._built[key]

    def _new(self, factor: Factor) -> Node:
        (node, axes), (part, (*batch, _, column)) = factor, self._part
        if self._budget < 0 or len({*factor.labels}) < len(factor.labels):
            raise _NoMatch
        if part_of(node) is Part.VALUES and node.inputs == part.inputs and list(axes) == [*batch, None, column]:
            return self.argument
        if self._labels[-1] in factor.labels:
            if node.op is softmax:  # Its own decomposition singles out the largest element.
                x, axis = node.inputs[0], node.attrs.get("axis", -1)
                return self._rebuilt(Factor(prims.exp(x - logsumexp(x, axis, keepdim=True)), axes))
            if isinstance(node.op, Original) and node.op.jvp_rule is not None:
                return self._rebuilt(Factor(decompose(node, node.inputs), axes))
            if isinstance(node.op, prims.Elementwise) and node.op is not prims.stop_gradient:
                return node.with_inputs([self._rebuilt(Factor(x, axes)) for x in node.inputs])
            if node.dtype.kind == "f" and any(x.op is INPUT for x in toposort([node])):
                raise _NoMatch  # It could tell tied values apart.
        return prims.align(factor.trimmed(), factor.labels, self._labels, self._shape)


def _summed(einsum: Einsum, part: Factor, others: Sequence[Factor]) -> tuple[Spectrum, list[Axis], list[Factor]]:
    """The sum over the columns of `part`, its leading axes, and those of the `others` that stand outside it."""
    *batch, _, column = part.axes
    own = [axis.label for axis in batch if axis]
    if column is None or column.label in einsum.out or len({*part.labels}) < len(part.labels):
        raise _NoMatch
    weights = [x for x in others if column.label in x.labels]
    lead = list(dict.fromkeys(own + [label for x in weights for label in x.labels if label != column.label]))
    function = _Function(part, weights, [*lead, column.label], einsum)
    spectrum = Spectrum(part, lead, function.argument, function.value)
    rest = [x for x in others if column.label not in x.labels]
    return spectrum, [Axis(label, einsum.lengths[label]) for label in lead], rest


def _contracted(einsum: Einsum, terms: Sequence[Factor]) -> Node:
    if len(einsum.lengths) != 1 + len({label for x in terms for label in x.labels}):
        raise _NoMatch  # Some axis is merely repeated.
    return contract([(x.trimmed(), [*x.labels]) for x in terms], [*einsum.out], set())


def _matrix_model(einsum: Einsum, order: int) -> Node:
    pair = [x for x in einsum.factors if _is_vectors(x.node)]
    if len(pair) != 2 or pair[0].node.inputs != pair[1].node.inputs:
        raise _NoMatch
    (*batch, row, column), (*other_batch, other_row, other_column) = (x.axes for x in pair)
    if not (row and other_row) or (batch, column) != (other_batch, other_column):
        raise _NoMatch
    spectrum, lead, rest = _summed(einsum, pair[0], [x for x in einsum.factors if not _is_vectors(x.node)])
    rows = {row.label, other_row.label}
    would_form_many = len(lead) > sum(map(bool, batch)) and not rows.issubset(einsum.out)
    if would_form_many or any(axis.label in rows for axis in [*lead, *filter(None, [column])]):
        raise _NoMatch
    matrix = spectrum.matrix(pair[0].node, pair[1].node, order)
    return _contracted(einsum, [Factor(matrix, [*lead, row, other_row]), *rest])


class MatrixFunctions:
    def __init__(self, order: int) -> None:
        self._order = order
        self._products: dict[Node, int] = {}  # How many ops each product of vectors has.
        self._steps: dict[Node, int] = {}  # How many ops lie between the values and each function of them.

    def smoothed(self, node: Node) -> Node:
        """`node`, whose operands have been smoothed, with the derivatives of a function of a matrix if it is one."""
        is_sum = node.op in (prims.dot, prims.reduce_sum)
        if _is_part(node):
            (self._products if _is_vectors(node) else self._steps)[node] = 1
        elif size := sum(self._products.get(x, 0) for x in node.inputs):
            if is_product(node) and size < _LONGEST_FORMULA:
                self._products[node] = size + 1
                return self._modelled(node) if is_sum else node
        elif steps := max((self._steps.get(x, 0) for x in node.inputs), default=0):
            if is_sum:  # The first derivative of a trace needs no vectors' derivatives.
                return self._modelled(node) if self._order > 1 and node.dtype.kind == "f" else node
            if (is_product(node) or isinstance(node.op, prims.Elementwise)) and steps < _LONGEST_FORMULA:
                self._steps[node] = steps + 1
        return node

    def _modelled(self, node: Node) -> Node:
        einsum = Einsum(node, lambda x: x in self._products or (x is node and is_product(x)), _is_part)
        try:
            model = _matrix_model(einsum, self._order) if node in self._products else self._trace_model(einsum)
        except _NoMatch:
            return node
        derive_from(node)
        return prims.modelled(node, prims.reshape(model, node.shape))

    def _trace_model(self, einsum: Einsum) -> Node:
        functions = [x for x in einsum.factors if x.node in self._steps]
        while functions and not _is_part(functions[0].node):
            node, axes = functions[0]
            if not isinstance(node.op, prims.Elementwise):
                raise _NoMatch
            functions = [Factor(x, axes).unmoved(_is_part) for x in node.inputs if x in self._steps]
            functions.sort(key=lambda x: -len(x.labels))
        if not functions:
            raise _NoMatch
        spectrum, lead, rest = _summed(einsum, functions[0], einsum.factors)
        return _contracted(einsum, [Factor(spectrum.trace(self._order), lead), *rest])
