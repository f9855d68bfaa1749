"""The ops that a file can hold: the name of each, its attributes, and the check of what it takes on trust.

Files depend on all of these names for ever. `tests/saved/vocabulary.txt` records them, and may only grow.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from staticad import prims
from staticad.ir import Attrs, Literal, Node, Op, Size, TensorType, result
from staticad.ops import ORIGINALS, Original, norms
from staticad.ops.indexing import Span
from staticad.runtime.saving import arguments, checks
from staticad.runtime.saving.arguments import Kind, exactly, or_none, tuple_of
from staticad.runtime.saving.attributes import is_length
from staticad.transforms import blocks, recursion, requests


class Word(NamedTuple):
    """`check(operands, attrs)` raises unless the op is safe to apply. Its attributes are of their kinds by then."""

    op: Op
    check: Callable[[Sequence[Node], Attrs], None]
    required: Mapping[str, Kind]
    optional: Mapping[str, Kind] = {}

    def validate(self, operands: Sequence[Node], attrs: Attrs) -> None:
        if missing := [name for name in self.required if name not in attrs]:
            raise ValueError(f"the attribute {missing[0]!r} is missing")
        for name, value in attrs.items():
            kind = self.required.get(name) or self.optional.get(name)
            if kind is None:
                raise ValueError(f"it has no attribute {name!r}; the file may need a newer staticad")
            if not kind(value):
                raise ValueError(f"a file cannot have {name}={value!r}")
        if any(x.op.multiple_results != (self.op is result) for x in operands):
            raise ValueError("it confuses one value with several")
        self.check(operands, attrs)


def _anything(value: Any) -> bool:
    return True


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


def _is_dtype(value: Any) -> bool:
    return isinstance(value, np.dtype)


_FLAG, _TYPES = exactly(bool), tuple_of(exactly(TensorType))
_CHUNK = or_none(lambda value: _is_count(value) and value > 0)
_REQUEST = {"counts": tuple_of(_is_count), "prim": _FLAG}
_BLOCK = {"counts": tuple_of(_is_count), "types": _TYPES}
_CUSTOM = {**_BLOCK, "name": exactly(str), "missing": or_none(exactly(str))}

# Most primitives trust their operands, so only those that the frontend itself records are here.
_CORE = {
    "core.result": Word(result, checks.result, {"index": _is_count}),
    "core.constant": Word(prims.constant.twin, checks.arity(0), {"value": exactly(Literal)}),
    "core.size": Word(prims.size_value.twin, checks.arity(0), {"size": exactly(Size)}),
    "core.cast": Word(prims.cast.twin, checks.cast, {"dtype": _is_dtype}),
    "core.to_scalar": Word(prims.reshape.twin, checks.to_scalar, {"shape": lambda shape: shape == ()}),
    "core.gate": Word(prims.gate.twin, checks.arity(2), {}),
    "core.psum": Word(prims.psum.twin, checks.arity(2), {"axis": _anything}),
    "core.pmax": Word(prims.pmax.twin, checks.arity(2), {"axis": _anything}),
    "core.recur": Word(recursion.recur, checks.recur, {"types": _TYPES}),
}
_REQUESTS = {
    "request.vjp": Word(requests.vjp, checks.vjp, _REQUEST),
    "request.jvp": Word(requests.jvp, checks.jvp, _REQUEST),
    "request.repeated_jvp": Word(requests.repeated_jvp, checks.repeated_jvp, _REQUEST),
    "request.jacobian": Word(
        requests.jacobian,
        checks.jacobian,
        {**_REQUEST, "rows": exactly(Span), "columns": exactly(Span), "batched": _FLAG},
        {"forward": or_none(_FLAG), "chunk": _CHUNK},
    ),
    "request.laplacian": Word(requests.laplacian, checks.laplacian, _REQUEST),
    "request.sparse_jacobian": Word(
        requests.sparse_jacobian,
        checks.sparse_jacobian,
        {**_REQUEST, "indptr": exactly(Literal), "indices": exactly(Literal), "symmetric": _FLAG},
    ),
}
_BLOCKS = {
    "block.scan": Word(
        blocks.scan, checks.scan, {**_BLOCK, "carries": _is_count, "length": is_length, "reverse": _FLAG}
    ),
    "block.while": Word(blocks.while_loop, checks.while_loop, _BLOCK),
    "block.cond": Word(blocks.cond, functools.partial(checks.gated, bodies=2), _BLOCK),
    "block.checkpoint": Word(blocks.checkpoint, functools.partial(checks.gated, bodies=1), _BLOCK),
    "block.vmap": Word(
        blocks.vmap,
        checks.vmap,
        {**_BLOCK, "mapped": tuple_of(_FLAG), "name": _anything, "ranks": exactly(type(None)), "chunk": _CHUNK},
    ),
    "block.implicit": Word(blocks.implicit, checks.implicit, _BLOCK),
    "block.lower_orders": Word(
        blocks.lower_orders,
        checks.lower_orders,
        {**_BLOCK, "first": _is_count, "last": or_none(_is_count), "usual": lambda order: order in (0, 1, 2)},
    ),
    "block.custom_jvp": Word(blocks.custom_jvp, functools.partial(checks.custom, backward=False), _CUSTOM),
    "block.custom_vjp": Word(blocks.custom_vjp, functools.partial(checks.custom, backward=True), _CUSTOM),
}


def _original(op: Original[..., Any]) -> Word:
    return Word(op, functools.partial(arguments.check, op), *arguments.kinds(op))


@functools.cache
def words() -> Mapping[str, Word]:
    """An original op goes by its own name and those of its parameters, and checks its arguments as for any caller."""
    recorded = [op for op in ORIGINALS.values() if op is not norms.euclidean_norm]  # Only decompositions call that one.
    return {op.name: _original(op) for op in recorded} | _CORE | _REQUESTS | _BLOCKS


@functools.cache
def names() -> Mapping[Op, str]:
    return {word.op: name for name, word in words().items()}
