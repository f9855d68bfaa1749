"""Primitives that are declared by the name of one of SciPy's functions and by their derivative formulas."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from staticad.ir import FLOAT64, INT64, Array, Node, Operand
from staticad.prims.base import Tangents
from staticad.prims.elementwise import Elementwise, add_all
from staticad.prims.functions import special
from staticad.prims.piecewise import nan_unless

# Each with its number of operands. Saved programs depend on these names.
FUNCTIONS: dict[str, tuple[Callable[..., Node], int]] = {}


class Parameter(enum.Enum):
    """An operand without a derivative formula. To differentiate by it is an error."""

    REAL = enum.auto()
    WHOLE = enum.auto()  # A float like the others, which SciPy gets as an integer.


class Routine(NamedTuple):
    """The function `name` of `scipy.special.cython_special`, and which of its `results` is meant."""

    name: str
    result: int = 0
    results: int = 1


class Special(Elementwise):
    """`slopes` has a formula `slope(y, *operands)` for each operand, by its name.

    Compiled code computes the `spelling` if there is one, and else calls SciPy's `routine` by its address. A GPU has
    no such address, so it takes the function that `libm` names, or leaves the op to the host. A function that SciPy
    exports only to Python is given as `numpy`, and without a spelling it runs on the host for every engine.
    """

    def __init__(
        self,
        name: str,
        slopes: Mapping[str, Callable[..., Operand] | Parameter],
        *,
        routine: Routine | None = None,
        numpy: Callable[..., Any] | None = None,
        libm: str | None = None,
        spelling: Callable[..., Node] | None = None,
        cost: int = 400,
    ) -> None:
        super().__init__(name, numpy or self._in_scipy, self._partials, libm=libm, cost=cost, spelling=spelling)
        self.slopes, self.routine = slopes, None if numpy else routine or Routine(name)
        self.is_whole = [slope is Parameter.WHOLE for slope in slopes.values()]
        self.is_called = libm is not None or spelling is None
        FUNCTIONS[name] = self, len(slopes)

    def _in_scipy(self, *arrays: Array) -> Any:
        assert self.routine is not None
        pairs = zip(map(np.asarray, arrays), self.is_whole, strict=True)
        y = special(self.routine.name)(*(x.astype(INT64) if is_whole else x for x, is_whole in pairs))
        return y[self.routine.result] if self.routine.results > 1 else y

    def _partials(self, y: Node, *operands: Node) -> list[Operand | None]:
        return [None if isinstance(slope, Parameter) else slope(y, *operands) for slope in self.slopes.values()]

    def jvp(self, node: Node, tangents: Tangents) -> Node | None:
        terms = []
        for (name, slope), tangent in zip(self.slopes.items(), tangents, strict=True):
            if tangent is None:
                continue
            if isinstance(slope, Parameter):
                raise NotImplementedError(
                    f"the derivative of {self.twin.name} by {name} is not built; hold {name} fixed with"
                    f" staticad.detach, or give a rule with func.custom_jvp\n  {node.source}"
                )
            terms.append(tangent * slope(node, *node.inputs))
        return add_all(terms)


def composed(function: Callable[..., Node]) -> Callable[..., Node]:
    """Declare one that needs no primitive, as its formula stays accurate when it is differentiated."""
    FUNCTIONS[function.__name__] = function, function.__code__.co_argcount
    return function


def only_where(in_domain: Node, y: Node) -> Node:
    """`y`, and elsewhere NaN at every order of derivative."""
    return y * nan_unless(in_domain, FLOAT64)
