"""Adding a derivative request to a Program."""

from __future__ import annotations

import copy
from collections.abc import Collection, Sequence
from typing import Any

from staticad.frontend.handles import Handle
from staticad.frontend.inputs import to_tensor
from staticad.frontend.program import Program, default_main_program, program_for, program_guard
from staticad.frontend.settings import SETTINGS
from staticad.frontend.variable import Variable, apply, at_user_line, record
from staticad.ir import Node
from staticad.ops import arithmetic, creation
from staticad.ops.auxiliary import SeedError, fit_shape
from staticad.transforms.requests import Operands, Request, upstream


def as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def like(structure: Any, values: Sequence[Any]) -> Any:
    """`values` as a list if `structure` is a sequence, else the one value alone."""
    return list(values) if isinstance(structure, list | tuple) else values[0]


def _program_of(what: str, outputs: Sequence[Any], inputs: Sequence[Any]) -> Program:
    with at_user_line(what):
        for value in (*outputs, *inputs):
            if not isinstance(value, Handle):
                raise TypeError(f"expected Variables, got {type(value).__name__}")
        if not inputs:
            raise ValueError("there is no input to differentiate by")
        for x in inputs:
            if x._node.dtype.kind != "f":
                raise TypeError(
                    f"cannot differentiate by {x.name!r}, which is {x._node.type}; cast it to a float first"
                )
        return program_for([*outputs, *inputs]) or default_main_program()


class Derivative:
    """Of `outputs` by `inputs`, with the `stop_gradient` cuts as they stand now."""

    def __init__(
        self, what: str, outputs: Sequence[Any], inputs: Sequence[Any], frozen: Collection[Handle] = ()
    ) -> None:
        self.what, self.outputs, self.inputs = what, outputs, inputs
        self.program = program = _program_of(what, outputs, inputs)
        with at_user_line(what):
            ys, xs, held = ([program._adopt(handle) for handle in group] for group in (outputs, inputs, frozen))
        cuts = {node for node in (*program._cuts, *held) if node.inputs}.difference(xs)
        self._upstream = upstream(ys, cuts)
        self._operands = Operands(ys, xs, (), sorted(cuts & self._upstream, key=lambda node: node.serial))
        self._prim = SETTINGS.prim

    @classmethod
    def of_function(cls, what: str, function: Any, xs: Any) -> tuple[Any, Derivative]:
        """Call `function` on copies, so that a Variable passed twice, or also closed over, counts separately."""
        with program_guard(_program_of(what, [], as_list(xs))):
            copies = [apply(arithmetic.assign, x) for x in as_list(xs)]
            # The function gets handles of its own, which item assignment may point elsewhere.
            ys = function(*map(copy.copy, copies))
            if ys is None or not as_list(ys):
                raise TypeError(f"{what}: the function must return a Variable or a list of them, got {ys!r}")
            outputs = [y if isinstance(y, Handle) else to_tensor(y) for y in as_list(ys)]
        return like(ys, outputs), cls(what, outputs, copies)

    def reaches(self, x: Handle) -> bool:
        return x._node in self._upstream

    def seeds(self, given: Any, targets: Sequence[Any]) -> list[Node]:
        """A seed for each of `targets`: the one given, or ones."""
        seeds = [None] * len(targets) if given is None else as_list(given)
        with at_user_line(self.what):
            if len(seeds) != len(targets):
                raise SeedError(f"expected {len(targets)} seeds, got {len(seeds)}")
        with program_guard(self.program):
            return [
                (
                    apply(creation.ones_like, x)
                    if seed is None
                    else apply(fit_shape, seed, x.shape, x.dtype, on_behalf_of=self.what)
                )._node
                for seed, x in zip(seeds, targets, strict=True)
            ]

    def request(self, op: Request, seeds: Sequence[Node] = (), **attrs: Any) -> list[Variable]:
        with at_user_line(self.what):
            nodes = op(self._operands._replace(seeds=seeds), prim=self._prim, **attrs)
        return [record(self.program, node, op.name) for node in nodes]
