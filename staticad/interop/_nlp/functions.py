"""One trace of an objective and its constraints, and the two compiled functions that give all a solver asks for."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims, tree
from staticad.engines import Runner
from staticad.frontend.arrays import cast_within_kind
from staticad.frontend.cells import RandomKey
from staticad.frontend.collecting import with_fewer_collections
from staticad.frontend.lines import at_user_line
from staticad.frontend.settings import SETTINGS
from staticad.frontend.sparse import sparse_jacobian
from staticad.frontend.trace import Trace
from staticad.frontend.tracing import Traced
from staticad.frontend.trees import Values
from staticad.frontend.values import Kind, Value
from staticad.interop._nlp.layout import Layout
from staticad.ir import FLOAT64, Array, Body, Node, Shape, placeholder, sizes
from staticad.ops import shapes
from staticad.runtime.code import Constants
from staticad.runtime.patterns import pattern_of
from staticad.runtime.staging import as_array, compiled_for, example_of
from staticad.transforms import requests
from staticad.transforms.lower import rolled_for_derivatives
from staticad.transforms.requests import Operands


class FirstOrder(NamedTuple):
    objective: Array
    constraints: Array
    gradient: Array
    jacobian: Array


class Sparse(NamedTuple):
    """`run` gives the entries of a sparse matrix, in the order of `structure`: their rows and their columns."""

    structure: tuple[Array, Array]
    run: Callable[..., Any]


class Functions:
    """Of a flat `x`, and of `args` as `arguments` gives them. Each is compiled when it is first needed."""

    @with_fewer_collections
    def __init__(
        self, objective: Callable[..., Any], constraints: Callable[..., Any] | None, unknowns: Layout, args: Any
    ) -> None:
        leaves, self._args_structure = tree.flatten(args)
        self.rows: Layout

        def both(trace: Trace, x: Any, *leaves: Any) -> Any:
            def called(function: Callable[..., Any]) -> Any:
                # Each gets copies, which it may write to.
                copies = [trace.new_handle(value) for value in Values.of(trace, [x, *leaves]).leaves]
                return function(unknowns.unflattened(copies[0]), *self._args_structure.unflatten(copies[1:]))

            cost, limits = called(objective), [] if constraints is None else called(constraints)
            with at_user_line("nlp"):
                rows = Values.of(trace, limits)
                nodes = _scalar(Values.of(trace, cost)), _joined(rows)
                self.rows = Layout(
                    "constraints(x)", rows.structure, [sizes.evaluate_all(y.shape, {}) for y in rows.nodes]
                )
                return [trace.new_handle(Value(y, Kind.ARRAY)) for y in nodes]

        given = [np.zeros(unknowns.size), *leaves]
        trace, examples = Trace(), [example_of(leaf, as_array("nlp", leaf)) for leaf in given]
        traced = Traced.of(trace, functools.partial(both, trace), examples, "nlp")
        if traced.written or any(isinstance(cell, RandomKey) for cell in traced.cells.values()):
            with at_user_line("nlp"):
                raise ValueError("the functions must not write states or draw random numbers; pass draws in args")
        self._binders, outputs = traced.body
        self._objective, self._constraints, self._x = rolled_for_derivatives(outputs, self._binders[0], order=2)
        self._traced = _giving(traced, self._binders, [self._objective, self._constraints])  # The long graph can go.

    @property
    def reads_states(self) -> bool:
        return bool(self._traced.cells)

    def arguments(self, args: Any) -> list[Array]:
        """Copies of the leaves of `args`, in the types that were traced."""
        try:
            leaves = self._args_structure.flatten_up_to(args)
        except ValueError as error:
            raise ValueError(f"args must be like those that nlp was given: {error}") from None
        arrays = []
        for leaf, like, path in zip(leaves, self._binders[1:], self._args_structure.paths(), strict=True):
            name = "args" + "".join(f"[{key!r}]" for key in path)
            array = np.array(cast_within_kind(leaf, like.dtype, name), order="C")
            if array.shape != like.shape:
                raise ValueError(f"{name} has the shape {array.shape}, but nlp was given {like.shape}")
            arrays.append(array)
        return arrays

    @functools.cached_property
    @with_fewer_collections
    def first_order(self) -> Sparse:
        """A solver accepts most points that it tries, so the derivatives come with the values."""
        with at_user_line("nlp"):
            gradient = self._pulled([self._objective], [prims.scalar(1, FLOAT64)])
            structure, jacobian = self._sparse(self._constraints, is_hessian=False)
        run = self._compiled([], [self._objective, self._constraints, gradient, jacobian])
        return Sparse(structure, lambda x, args: FirstOrder(*run((x, *args))))

    @functools.cached_property
    @with_fewer_collections
    def second_order(self) -> Sparse:
        """The lower triangle of the Hessian of the Lagrangian."""
        ys = [self._objective, self._constraints]
        weights = [placeholder(y.type, name) for y, name in zip(ys, ("factor", "multipliers"), strict=True)]
        with at_user_line("nlp"):
            (rows, columns), hessian = self._sparse(self._pulled(ys, weights), is_hessian=True)
        run, lower = self._compiled(weights, [hessian]), np.flatnonzero(rows >= columns)

        def entries(x: Array, args: Sequence[Array], multipliers: Array, factor: float) -> Array:
            values: Array = run((x, *args, np.array(factor, float), multipliers))[0]
            return values[lower]

        return Sparse((rows[lower], columns[lower]), entries)

    def _pulled(self, ys: Sequence[Node], weights: Sequence[Node]) -> Node:
        return requests.vjp(Operands(ys, [self._x], weights, ()), prim=SETTINGS.prim)[0]

    def _sparse(self, y: Node, *, is_hessian: bool) -> tuple[tuple[Array, Array], Node]:
        operands = Operands([y], [self._x], (), ())
        pattern, symmetric = pattern_of(operands, hessian=is_hessian)
        [values] = sparse_jacobian(operands, pattern, symmetric=symmetric, prim=SETTINGS.prim).inputs
        rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
        return (rows, pattern.indices.astype(rows.dtype)), values

    def _compiled(self, further: Sequence[Node], outputs: Sequence[Node]) -> Runner:
        traced = _giving(self._traced, [*self._binders, *further], outputs)
        return compiled_for(traced, None, Constants.STRUCTURAL).unchecked()


def _giving(traced: Traced, binders: Sequence[Node], outputs: Sequence[Node]) -> Traced:
    result = Values.listing([Value(y, Kind.ARRAY) for y in outputs])
    return dataclasses.replace(traced, body=Body(binders, outputs), result=result)


def _scalar(cost: Values) -> Node:
    if not cost.structure.is_leaf() or cost.nodes[0].shape not in ((), (1,), (1, 1)):
        raise TypeError(f"the objective must return a scalar, got {cost}; take its sum")
    return _shaped(_real("the objective", cost.leaves[0]), ())


def _joined(rows: Values) -> Node:
    pieces = [_shaped(_real("the constraints", y), (sizes.product(y.node.shape),)) for y in rows.leaves]
    if not pieces:
        return prims.full((0,), 0, FLOAT64)
    return pieces[0] if len(pieces) == 1 else shapes.concat.record({"x": pieces})


def _real(what: str, y: Value) -> Node:
    if y.node.dtype.kind in "bc":
        hint = "write a <= b as a - b, with an upper bound of 0" if y.node.dtype.kind == "b" else "take real() or abs()"
        raise TypeError(f"{what} must return real numbers, got {y.node.type}; {hint}")
    return y.at(FLOAT64)


def _shaped(y: Node, shape: Shape) -> Node:
    return y if y.shape == shape else shapes.reshape.record({"x": y, "shape": shape})


class Instance:
    """The functions for one set of `args`. A solver asks four times about one `x`, so the last answer is kept."""

    def __init__(self, functions: Functions, args: Any) -> None:
        self.functions, self._args = functions, functions.arguments(args)
        self._last: tuple[bytes, FirstOrder] | None = None

    def at(self, x: Array) -> FirstOrder:
        key, last = x.tobytes(), self._last
        if last is None or last[0] != key:
            last = self._last = key, self.functions.first_order.run(x, self._args)
        return last[1]

    def forget(self) -> None:
        self._last = None

    def hessian(self, x: Array, multipliers: Array, factor: float) -> Array:
        entries: Array = self.functions.second_order.run(x, self._args, multipliers, factor)
        return entries
