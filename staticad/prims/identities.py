"""Primitives that pass their first operand on, and are there for what they keep passes from doing."""

from __future__ import annotations

import itertools
from typing import Any

from staticad.ir import Array, Attrs, Dim, Node, TensorType
from staticad.prims.base import Labels, Moving, Tangents
from staticad.prims.elementwise import Elementwise

_serials = itertools.count()


class Identity(Moving):
    is_pure = False

    def infer(self, *inputs: Node, **attrs: Any) -> TensorType:
        return inputs[0].type

    def evaluate(self, *arrays: Array, **attrs: Any) -> Any:
        return arrays[0]

    def batch(self, size: Dim, attrs: Attrs) -> Attrs:
        return attrs

    def labels(self, node: Node) -> Labels:
        return Labels([range(node.ndim), *([None] * x.ndim for x in node.inputs[1:])], range(node.ndim))

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        return tangents[0]


class _Mark(Identity):
    """An identity that no other node equals and no rewrite sees through.

    Derived graphs share equal nodes, but two Variables built alike are different things to
    differentiate by. Marks keep them apart until every request is expanded.
    """

    def __call__(self, x: Node) -> Node:
        return self.bind(x, serial=next(_serials))


class _After(Identity):
    """The first operand, once the second has been computed."""

    on_host = True

    def spelling(self, node: Node) -> Node | None:
        return node.inputs[0]


mark = _Mark("mark")
# gate(x, token) ties `x` to the branch whose binder is `token`, so that nothing computed from it leaves the branch.
gate = Identity("gate")
after = _After("after")
# What is computed from afresh(x) is not shared with the same computed from `x`, which can then be freed early.
afresh = Elementwise("afresh", lambda x: x, lambda y, x: [1], kinds="fib", linear_in=[(0,)], spelling=lambda x: x)
# modelled(value, model) is `value`, with the derivatives of `model`. A model may hold the factors of a matrix fixed,
# and so be smooth where they are not.
modelled = Elementwise(
    "modelled", lambda value, _: value, lambda y, *_: [None, 1], linear_in=[(0, 1)], spelling=lambda value, _: value
)
