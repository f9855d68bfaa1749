"""One traced call of a function, and the derivative requests that can be made of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from staticad import tree
from staticad.frontend.frames import Frame
from staticad.frontend.program import Program
from staticad.frontend.settings import SETTINGS
from staticad.frontend.sparse import handle_for, pattern_of, require_room_for_dense, sparse_jacobian
from staticad.frontend.states import State
from staticad.frontend.tracing import Layout, Recording, commit, describe, node_of, variable
from staticad.frontend.variable import at_user_line
from staticad.func._arguments import MismatchError
from staticad.ir import Node, sizes
from staticad.ops import auxiliary, creation
from staticad.ops.arguments import agree
from staticad.ops.indexing import Span
from staticad.transforms import requests
from staticad.transforms.requests import Operands, Request, copy_of


@dataclass(frozen=True)
class Nodes:
    """A tree of nodes."""

    structure: Any
    leaves: Sequence[Node]

    @classmethod
    def of(cls, program: Program, value: Any) -> Nodes:
        leaves, structure = tree.flatten(value)
        return cls(structure, [node_of(program, leaf) for leaf in leaves])

    def holding(self, leaves: Sequence[Any]) -> Any:
        return self.structure.unflatten(leaves)

    def fitted(self, program: Program, value: Any, name: str, own_name: str) -> list[Node]:
        """The leaves of `value`, which must be a tree like this one, in its dtypes."""
        given = Nodes.of(program, value)
        pairs = list(zip(given.leaves, self.leaves, strict=False))
        if given.structure != self.structure or any(agree(x, like.shape) is None for x, like in pairs):
            raise MismatchError(f"{name} must have the structure and shapes of {own_name}, {self}, got {given}")
        return [auxiliary.fitted(x, like.shape, like.dtype) for x, like in pairs]

    def __str__(self) -> str:
        return describe(self.structure, self.leaves)


class Application:
    """`f(*primals)`, to be differentiated by `inputs`: a pair of the `states`' values and the primals.

    Both are copied, so that a value that is passed twice, or also closed over, counts separately.
    """

    def __init__(
        self,
        what: str,
        program: Program,
        f: Callable[..., Any],
        primals: Sequence[Any],
        *,
        has_aux: bool,
        states: Any = None,
    ) -> None:
        self.what, self.program = what, program
        held: list[State]
        held, _ = tree.flatten(states)
        recording = Recording(program, Frame())
        with recording.open():
            with at_user_line(what):
                given = Nodes.of(program, (states, tuple(primals)))
                self._require_floats(given, "by an argument that is", "; pass 3.0 for 3, or leave it out of argnums")
                xs = [*given.leaves[: len(held)], *map(copy_of, given.leaves[len(held) :])]
                _, arguments = given.holding([variable(program, copy_of(x)) for x in xs])
            value = f(*arguments)
            with at_user_line(what):
                if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
                    raise TypeError(f"with has_aux, the function must return a pair (output, aux), got {value!r}")
                value, aux = value if has_aux else (value, None)
                ys, (extras, layout) = Nodes.of(program, value), Layout.split(aux)
                extras, writes = [node_of(program, x) for x in extras], recording.frame.writes
        with at_user_line(what):
            nodes = iter(recording.outputs([*xs, *ys.leaves, *extras, *writes.values()]))
            self.inputs = Nodes(given.structure, [next(nodes) for _ in xs])
            self.outputs = Nodes(ys.structure, [next(nodes) for _ in ys.leaves])
            self.aux = layout.filled([variable(program, next(nodes)) for _ in extras])
            commit(program, list(writes), list(nodes))

    def _require_floats(self, values: Nodes, role: str, hint: str) -> None:
        for x in values.leaves:
            if x.dtype.kind != "f":
                kind = "an integer" if x.dtype.kind == "i" else "a bool"
                raise TypeError(f"cannot differentiate {role} {x.type}, {kind} type; cast it to a float{hint}")

    def variables(self, nodes: Sequence[Node]) -> list[Any]:
        with at_user_line(self.what):
            return [handle_for(self.program, node) for node in nodes]

    def value(self) -> Any:
        return self.outputs.holding(self.variables(self.outputs.leaves))

    def request(self, op: Request, outputs: Sequence[Node], seeds: Sequence[Node] = (), **attrs: Any) -> list[Node]:
        return op(Operands(outputs, self.inputs.leaves, seeds, ()), prim=SETTINGS.prim, **attrs)

    def gradient(self, *, of_scalar: bool) -> Nodes:
        """Of the sum of all outputs."""
        ys = self.outputs
        with at_user_line(self.what):
            if of_scalar and not (ys.structure.is_leaf() and ys.leaves and not ys.leaves[0].shape):
                hint = (
                    "pass has_aux=True if the rest is not to be differentiated"
                    if len(ys.leaves) > 1
                    else "take its sum"
                )
                raise TypeError(f"the function must return a scalar, got {ys}; {hint}, or use vector_grad or jacobian")
            self._require_floats(ys, "an output that is", "")
            seeds = [creation.ones_like.record({"x": y}) for y in ys.leaves]
            return Nodes(self.inputs.structure, self.request(requests.vjp, ys.leaves, seeds))

    def jacobian(
        self, outputs: Nodes, *, sparse: bool = False, of_gradient: bool = False, **options: Any
    ) -> list[list[Node]]:
        """A block for each output and each input, with the axes of the one and then those of the other."""
        xs, ys = self.inputs.leaves, outputs.leaves
        with at_user_line(self.what):
            self._require_floats(outputs, "an output that is", ", or return it as aux")
            if not xs or not ys:
                return [[] for _ in ys]
            if sparse:
                return [
                    [_sparse_block(y, x, of_gradient and i == j) for j, x in enumerate(xs)] for i, y in enumerate(ys)
                ]
            rows, columns = _spans(ys), _spans(xs)
            whole: dict[str, Any] = {
                name: Span(0, s[-1].start + s[-1].count) for name, s in (("rows", rows), ("columns", columns))
            }
            [matrix] = self.request(requests.jacobian, ys, **whole, batched=False, **options)
            require_room_for_dense(matrix.type)
            return [
                [
                    auxiliary.block_of.record(
                        {
                            "matrix": matrix,
                            "rows": row[:2],
                            "columns": column[:2],
                            "shape": (*y.shape, *x.shape),
                            "dtype": x.dtype,
                        }
                    )
                    for x, column in zip(xs, columns, strict=True)
                ]
                for y, row in zip(ys, rows, strict=True)
            ]


def _sparse_block(y: Node, x: Node, is_hessian: bool) -> Node:
    operands = Operands([y], [x], (), ())
    pattern, symmetric = pattern_of(operands, hessian=is_hessian)
    return sparse_jacobian(operands, pattern, symmetric=symmetric, prim=SETTINGS.prim)


def _spans(nodes: Sequence[Node]) -> list[Span]:
    lengths = [sizes.product(x.shape) for x in nodes]
    return [Span(sizes.total(lengths[:i]), n) for i, n in enumerate(lengths)]
