"""Original ops: what users call and a Program lists. Each is defined by its decomposition into primitives."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType, NoneType
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

from staticad import prims
from staticad.ir import (
    INPUT,
    Attrs,
    Builder,
    Graph,
    Node,
    Op,
    Requirement,
    Size,
    TensorType,
    building,
    pack,
    placeholder,
    toposort,
)

P = ParamSpec("P")
R = TypeVar("R", Node, list[Node])

# The frontend reads a parameter's annotation to convert the user's argument. `Node`, `Operand` and
# `Sequence[Node]` take arrays too, and `Operand` leaves a Python number as it is.
Positions: TypeAlias = Node  # Indices, labels or a mask: plain integers are not cast to the floats beside them.
Axes: TypeAlias = int | Sequence[int] | None
Index: TypeAlias = Any  # Anything that can stand between square brackets.
DTypeLike: TypeAlias = Any
# These are not arguments of the user's. The frontend supplies them.
DefaultFloat: TypeAlias = Any  # The default dtype at the time of the call.
Key: TypeAlias = Any  # A node that holds a new random key at each run.
IsTraining: TypeAlias = Any  # A node that is true, except in a clone of the Program made for tests.

ORIGINALS: dict[str, Original[..., Any]] = {}

# A program makes the same few calls again and again, and copying a decomposition is quicker than running its body.
_templates: dict[Hashable, Graph] = {}
_requirements: dict[Hashable, Sequence[Requirement]] = {}
_MOST_TEMPLATES, _MOST_OPERANDS = 4096, 16


@dataclass(frozen=True)
class Slot:
    """Where an operand stood among the arguments."""

    position: int

    def __repr__(self) -> str:
        return f"#{self.position}"


_slot_at = functools.lru_cache(64)(Slot)


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to the leaves of nested tuples and lists, which all become tuples."""
    if type(value) in (tuple, list):
        return tuple([map_nested(function, item) for item in value])
    return function(value)


class _Unusual(Exception):
    """An argument may be large, or equal to one that means something else."""


def _exactly(value: Any) -> tuple[Any, ...]:
    """An argument as a key. Python takes 1, 1.0 and True to be equal, and 0.0 and -0.0."""
    kind = type(value)
    if kind is Slot:
        return kind, value.position
    if kind is tuple:
        return tuple(map(_exactly, value))
    if kind is float:
        return kind, value.hex()
    if kind is slice:
        return kind, _exactly((value.start, value.stop, value.step))
    if kind in (int, bool, str, Size, NoneType, EllipsisType) or isinstance(value, np.dtype):
        return kind, value
    raise _Unusual


def _are_opaque(operands: Sequence[Node]) -> bool:
    """A body may have a better spelling for an operand whose values it can see."""
    return all((x.inputs and x.op is not prims.broadcast) or x.op is INPUT for x in operands)


class Original(Op, Generic[P, R]):
    """Calling an original op on nodes builds its decomposition, and `record` builds one node for it.

    A composite, which is an op with a derivative rule and a NumPy kernel of its own, stays one node
    until a pass decomposes it. That is what prim mode switches.
    """

    def __init__(
        self,
        body: Callable[P, R],
        name: str,
        namespaces: Sequence[str],
        differentiable: bool,
        keeps_dtypes: bool,
        takes_complex: bool,
    ) -> None:
        if name in ORIGINALS:
            raise ValueError(f"there is an op called {name!r} already, and saved programs know it by that name")
        super().__init__(name)
        self.body: Callable[P, R] = body
        self.namespaces, self.differentiable, self.keeps_dtypes = namespaces, differentiable, keeps_dtypes
        self.takes_complex, self.signature = takes_complex, inspect.signature(body)
        self.multiple_results = self.signature.return_annotation == "list[Node]"
        self._is_variadic = any(p.kind is p.VAR_POSITIONAL for p in self.signature.parameters.values())
        self.jvp_rule: Callable[..., Node] | None = None
        self.numpy_kernel: Callable[..., Any] | None = None
        ORIGINALS[name] = self

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.jvp_rule is None:
            return self.body(*args, **kwargs)
        return self.record(self.signature.bind(*args, **kwargs).arguments)  # type: ignore[return-value]

    def def_jvp(self, rule: Callable[..., Node]) -> None:
        """Give the op the rule `rule(x_dot, y, *arguments)`, which must be linear in `x_dot`."""
        self.jvp_rule = rule

    def def_numpy(self, kernel: Callable[..., Any]) -> None:
        self.numpy_kernel = kernel

    def record(self, arguments: Mapping[str, Any]) -> Node:
        operands: list[Node] = []

        def slot(value: Any) -> Any:
            if not isinstance(value, Node):
                return value
            operands.append(value)
            return _slot_at(len(operands) - 1)

        attrs = {name: map_nested(slot, value) for name, value in arguments.items()}
        return self.bind(*operands, **attrs)

    def arguments(self, operands: Sequence[Any], attrs: Attrs) -> dict[str, Any]:
        """The arguments of the recorded call, with `operands` in their places."""

        def filled(value: Any) -> Any:
            return operands[value.position] if isinstance(value, Slot) else value

        return {name: map_nested(filled, value) for name, value in attrs.items()}

    def decompose(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        template = _templates.get(self._signature_of(operands, attrs)) if _are_opaque(operands) else None
        if template is None:
            return self._run_body(operands, attrs)
        new = dict(zip(template.inputs, operands, strict=True))
        for node in template.nodes:
            if node not in new:
                new[node] = node.op.again(node, tuple([new[x] for x in node.inputs]))
        return new[template.outputs[0]]

    def _signature_of(self, operands: Sequence[Node], attrs: Attrs) -> Hashable:
        """Equal for calls that decompose alike, or None for one that is not worth remembering."""
        if self.multiple_results or len(operands) > _MOST_OPERANDS:
            return None
        try:
            return self, *attrs, *map(_exactly, attrs.values()), *[x.types for x in operands]
        except _Unusual:
            return None

    def _run_body(self, operands: Sequence[Node], attrs: Attrs) -> Node:
        body: Callable[..., R] = self.body
        call = inspect.BoundArguments(self.signature, self.arguments(operands, attrs))
        built = body(*call.args, **call.kwargs) if self._is_variadic else body(**call.arguments)
        return built if isinstance(built, Node) else pack.bind(*built)

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType | list[TensorType]:
        key = self._signature_of(inputs, attrs)
        if (template := _templates.get(key)) is not None:
            return template.outputs[0].type
        if not self.takes_complex and (refused := [x for x in inputs if x.dtype.kind == "c"]):
            raise TypeError(f"expected real values, got {refused[0].type}; take real(), imag() or abs() first")
        stand_ins = inputs if key is None else tuple(placeholder(x.type) for x in inputs)
        with building(Builder()):
            built = self._run_body(stand_ins, attrs)
        if key is not None:
            if len(_templates) >= _MOST_TEMPLATES:
                _templates.clear()
            _templates[key] = Graph(stand_ins, (built,))
        return list(built.types) if self.multiple_results else built.type

    def requirements(self, node: Node) -> Sequence[Requirement]:
        key = self._signature_of(node.inputs, node.attrs) if _are_opaque(node.inputs) else None
        if (needs := _requirements.get(key)) is None:
            needs = self._needs_of_body(node)
            if key is not None:
                if len(_requirements) >= _MOST_TEMPLATES:
                    _requirements.clear()
                _requirements[key] = needs
        return needs

    def _needs_of_body(self, node: Node) -> Sequence[Requirement]:
        with building(Builder()):
            built = self._run_body(node.inputs, node.attrs)
        inner = toposort([built], lambda x: x.inputs if x.serial > node.serial else ())
        own = [x for x in inner if x.serial > node.serial]
        lengths = dict.fromkeys(n for x in own for type in x.types for n in type.shape if isinstance(n, Size))
        return [need for x in own for need in x.op.requirements(x)] + [Requirement(0, n, equal=False) for n in lengths]

    def shown(self, node: Node) -> Attrs:
        return {name: value for name, value in node.attrs.items() if not _only_slots(value)}


def _only_slots(value: Any) -> bool:
    return isinstance(value, Slot) or (type(value) is tuple and bool(value) and all(map(_only_slots, value)))


def original(
    name: str | None = None,
    *,
    namespaces: Sequence[str] = ("tensor",),
    differentiable: bool = True,
    keeps_dtypes: bool = False,
    takes_complex: bool = False,
) -> Callable[[Callable[P, R]], Original[P, R]]:
    """Declare an op, with Paddle's signature, by its decomposition. `namespaces` says where users find it.

    The frontend brings the operands to one dtype. If the op `keeps_dtypes`, it casts only those that are weak.
    A formula for real numbers may be wrong for complex ones, so those are refused unless the op `takes_complex`.
    """

    def declare(body: Callable[P, R]) -> Original[P, R]:
        return Original(body, name or body.__name__, namespaces, differentiable, keeps_dtypes, takes_complex)

    return declare
