"""Functions of a symmetric matrix, `v @ diag(f(w)) @ v.T`, are smooth at repeated eigenvalues although `v` is not.

Any product that sums two eigenvectors and functions of their eigenvalue over the spectrum, or a slice of it, keeps its
value and takes its derivatives from a Taylor expansion in which the eigenvectors are fixed.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from staticad import prims
from staticad.ir import INPUT, Node, derive_from, placeholder, substituted, toposort
from staticad.ops.linalg import contract
from staticad.prims.matrices import diagonal_offsets, eigh, matrix_product, stacked_parts, swapped
from staticad.prims.matrices.models import modelled
from staticad.prims.matrices.spectra import uncertainty
from staticad.transforms.linear import linearize
from staticad.transforms.stabilize.divided_differences import expansion
from staticad.transforms.stabilize.products import Axis, Einsum, Factor, is_product

_HIGHEST_ORDER = 2  # Of the expansion.
_LONGEST_FORMULA = 100  # In ops, of a product or of `f`. A limit keeps the pass linear in the size of the graph.


class _NoMatch(Exception):
    """The product is no function of the matrix, or not visibly so."""


def _is_part(node: Node) -> bool:
    return node.op is prims.take_slice and node.inputs[0].op is eigh


def _is_vectors(node: Node) -> bool:
    return _is_part(node) and node.attrs["start"] == 1


def _derivative(y: Node, x: Node) -> Node:
    flow = linearize([y], [x]).apply([prims.Masked(prims.full(x.shape, 1, x.dtype))])[0]
    return prims.zeros_like(x) if flow is None else flow.value


class _Function:
    """The product of the `factors` as an elementwise function of `argument`, which has the axes `labels`."""

    def __init__(self, vectors: Factor, factors: Sequence[Factor], labels: Sequence[int], einsum: Einsum) -> None:
        self._vectors, self.labels, self._shape = vectors, labels, [einsum.lengths[label] for label in labels]
        self._built: dict[tuple[Node, tuple[Axis | None, ...]], Node] = {}
        self._budget = _LONGEST_FORMULA
        ones = prims.full(self._shape, 1, vectors.node.dtype)
        self.argument = placeholder(ones.type)
        self.value = functools.reduce(operator.mul, map(self._rebuilt, factors), ones)

    def _rebuilt(self, given: Factor) -> Node:
        factor = given.unmoved(_is_part)
        key = factor.node, tuple(factor.axes)
        if key not in self._built:
            self._budget -= 1
            self._built[key] = self._new(factor)
        return self._built[key]

    def _new(self, factor: Factor) -> Node:
        (node, axes), (vectors, (*batch, _, column)) = factor, self._vectors
        if self._budget < 0 or len({*factor.labels}) < len(factor.labels):
            raise _NoMatch
        if _is_part(node) and node.inputs == vectors.inputs and list(axes) == [*batch, None, column]:
            return self.argument
        if self.labels[-1] in factor.labels:
            if isinstance(node.op, prims.Elementwise) and node.op is not prims.stop_gradient:
                return node.with_inputs([self._rebuilt(Factor(x, axes)) for x in node.inputs])
            if node.dtype.kind == "f" and any(x.op is INPUT for x in toposort([node])):
                raise _NoMatch  # It could tell tied values apart.
        return prims.align(factor.trimmed(), factor.labels, self.labels, self._shape)


class _Spectrum:
    """The factorization that `vectors` come from, with the leading axes of the `function`."""

    def __init__(self, vectors: Factor, function: _Function) -> None:
        self._packed, self._function = vectors.node.inputs[0], function
        *self._batch, _, column = vectors.axes
        assert column is not None
        self._n, self._start, self._length = self._packed.shape[-1], column.start, column.length

    def _spread(self, x: Node) -> Node:
        rows, columns = x.shape[-2:]
        factor = Factor(x, [*self._batch, Axis(-2, rows), Axis(-1, columns)])
        labels, shape = self._function.labels[:-1], self._function.argument.shape[:-1]
        return prims.align(factor.trimmed(), factor.labels, [*labels, -2, -1], (*shape, rows, columns))

    def _rows_at(self, w: Node, formulas: Sequence[Node]) -> list[Node]:
        """With zeros for the values that are not summed over."""
        argument, last = self._function.argument, w.ndim - 1
        at = prims.reshape(prims.take_slice(w, last, self._start, self._length), argument.shape)
        before, after = (
            prims.full((*at.shape[:-1], k), 0, w.dtype) for k in (self._start, self._n - self._start - self._length)
        )
        values = substituted(formulas, {argument: at})
        return [prims.reshape(prims.concat([before, y, after], last - 1), w.shape) for y in values]

    def model(self, order: int) -> Node:
        """The function of the matrix, with derivatives up to `order`."""
        a, (w, v) = self._packed.inputs[0], stacked_parts(prims.stop_gradient(self._packed), [1, self._n])
        errors, change = uncertainty(a, v, v * w), matrix_product(swapped(v), a - prims.stop_gradient(a), v)
        are_tied = prims.abs(w - swapped(w)) <= errors + swapped(errors)
        w, v, are_tied, change = map(self._spread, (w, v, are_tied, change))
        f, argument = self._function.value, self._function.argument
        slope = _derivative(f, argument)
        f, slope, bend = self._rows_at(w, [f, slope, _derivative(slope, argument)])
        model = matrix_product(v, expansion(w, f, slope, bend, are_tied, change, order), swapped(v))
        if order <= _HIGHEST_ORDER:
            return model
        # Higher orders need the eigenvectors. At ties a power of zero is added, whose third derivative is not finite.
        has_ties = _everywhere(are_tied & ~prims.equal(diagonal_offsets(v.shape), 0))
        w, v = map(self._spread, stacked_parts(self._packed, [1, self._n]))
        plain = matrix_product(v * self._rows_at(w, [self._function.value])[0], swapped(v))
        return prims.select(has_ties, model + prims.pow(_everywhere(change), _HIGHEST_ORDER + 0.5), plain)


def _everywhere(x: Node) -> Node:
    """The sum of each matrix, in place of all its elements."""
    axes = [x.ndim - 2, x.ndim - 1]
    return prims.unreduce(prims.reduce_sum(x, axes), x.shape, axes)


def _model(einsum: Einsum, order: int) -> Node:
    pair = [factor for factor in einsum.factors if _is_vectors(factor.node)]
    if len(pair) != 2 or pair[0].node is not pair[1].node:
        raise _NoMatch
    (*batch, row, column), (*other_batch, other_row, other_column) = (factor.axes for factor in pair)
    if not (row and other_row and column) or (batch, column) != (other_batch, other_column):
        raise _NoMatch
    others = [factor for factor in einsum.factors if not _is_vectors(factor.node)]
    weights = [factor for factor in others if column.label in factor.labels]
    rest = [factor for factor in others if column.label not in factor.labels]
    own = [axis.label for axis in batch if axis]
    lead = list(dict.fromkeys(own + [label for x in weights for label in x.labels if label != column.label]))
    rows = {row.label, other_row.label}
    is_applied_many_times = lead != own and not rows.issubset(einsum.out)  # Each matrix would have to be formed.
    if column.label in (*einsum.out, *rows, *own) or rows.intersection(lead) or is_applied_many_times:
        raise _NoMatch
    function = _Function(pair[0], weights, [*lead, column.label], einsum)
    matrix = _Spectrum(pair[0], function).model(order)
    leading = [Axis(label, einsum.lengths[label]) for label in lead]
    terms = [Factor(matrix, [*leading, row, other_row]), *rest]
    if {column.label, *(label for x in terms for label in x.labels)} != einsum.lengths.keys():
        raise _NoMatch
    return contract([(x.trimmed(), [*x.labels]) for x in terms], [*einsum.out], set())


class MatrixFunctions:
    def __init__(self, order: int) -> None:
        self._order = order
        self._sizes: dict[Node, int] = {}  # How many ops each product of eigenvectors has.

    def smoothed(self, node: Node) -> Node:
        """`node`, whose operands have been smoothed, with the derivatives of a function of a matrix if it is one."""
        if _is_vectors(node):
            self._sizes[node] = 1
        elif is_product(node) and 0 < (size := sum(self._sizes.get(x, 0) for x in node.inputs)) < _LONGEST_FORMULA:
            self._sizes[node] = size + 1
            if node.op in (prims.dot, prims.reduce_sum):
                try:
                    model = _model(Einsum(node, self._sizes.__contains__, _is_part), self._order)
                except _NoMatch:
                    return node
                derive_from(node)
                return modelled(node, prims.reshape(model, node.shape))
        return node
