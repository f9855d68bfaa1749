"""What a primitive has to say about itself."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from staticad.ir import Array, Attrs, Dim, Node, Op, Requirement, TensorType

Tangents: TypeAlias = Sequence[Node | None]  # None is a symbolic zero.

PRIMITIVES: dict[str, Primitive] = {}


class Masked(NamedTuple):
    """A tangent or cotangent. Where `live` is false it is an exact zero that no NaN or inf may disturb."""

    value: Node
    live: Node | None = None  # None: live everywhere.

    def moved(self, rearrange: Callable[[Node], Node]) -> Masked:
        return Masked(rearrange(self.value), self.live and rearrange(self.live))


class Labels(NamedTuple):
    """An op's independent axes, as in einsum.

    Axes with one label are walked together, and a label that the result lacks is reduced. An axis
    along which the op mixes elements has the label None.
    """

    inputs: Sequence[Sequence[Hashable]]
    output: Sequence[Hashable]


class NotLinearError(TypeError):
    """A derivative rule passed a tangent through an op that is not linear in it."""


class Primitive(Op):
    """An op that every transform and engine knows. Its operands already agree in shape and dtype."""

    on_host = False  # Whether compiled engines call `evaluate` too, as the op is no loop nest.
    is_pure = True  # Whether `evaluate` may be called while the program is compiled.

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}_p")
        self.twin = Twin(name, self)
        PRIMITIVES[name] = self

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        """The reference kernel. Symbolic sizes in `attrs` have been replaced by numbers."""
        raise NotImplementedError

    def labels(self, node: Node) -> Labels:
        return Labels([[None] * x.ndim for x in node.inputs], [None] * node.ndim)

    def batch(self, size: Dim, attrs: Attrs) -> Attrs:
        """The attributes that do the same when every operand has a new leading axis of length `size`."""
        return attrs

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        """The result's tangent, linear in `tangents`, of which at least one is not zero."""
        raise NotImplementedError

    def transpose(self, node: Node, cotangent: Node, linear: Sequence[bool]) -> Tangents:
        """A cotangent for each operand in which the node is `linear`."""
        raise NotLinearError(f"cannot transpose {self.name}: it is not linear in the tangent")

    def sweep(self, node: Node, operands: Sequence[Node | Masked]) -> Masked:
        """Apply the node to masked values, which stand in for the operands in which it is linear."""
        raise NotLinearError(f"{self.name} is not linear in the tangent")


class Linear(Primitive):
    """A primitive that moves or adds up the elements of its first operand; further operands are indices."""

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        return None if tangents[0] is None else node.with_inputs([tangents[0], *node.inputs[1:]])

    def sweep(self, node: Node, operands: Sequence[Node | Masked]) -> Masked:
        x, indices = operands[0], node.inputs[1:]
        assert isinstance(x, Masked)
        # Booleans add as "or", so the op itself carries the mask along.
        live = None if x.live is None else node.with_inputs([x.live, *indices])
        return Masked(node.with_inputs([x.value, *indices]), live)


class Twin(Op):
    """The original op that is just `primitive`. `prim2orig` writes programs in these."""

    def __init__(self, name: str, primitive: Primitive) -> None:
        super().__init__(name)
        self.primitive, self.multiple_results = primitive, primitive.multiple_results

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType | list[TensorType]:
        return self.primitive.infer(*inputs, **attrs)

    def requirements(self, node: Node) -> Sequence[Requirement]:
        return self.primitive.requirements(node)


def labels_except(ndim: int, axis: int) -> list[int | None]:
    return [None if i == axis else i for i in range(ndim)]


def replaced(items: Sequence[Any], position: int, item: Any) -> tuple[Any, ...]:
    return (*items[:position], item, *items[position + 1 :])
