"""Mirrors of ufuncs: one elementwise formula gives the call with its options, and the methods."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from staticad.frontend.ufuncs import UFUNCS
from staticad.numpy._mirror import Mirror, Out, Traced, Unbuilt, register, registered


class Ufunc(Mirror):
    """`formula` takes traced arrays, which it broadcasts, and gives a traced array for each result."""

    def __init__(self, theirs: np.ufunc, formula: Callable[..., Any] | None = None) -> None:
        super().__init__(theirs, formula and self._call)
        self.formula: Any = formula

    def __getattr__(self, name: str) -> Any:
        theirs = getattr(self.theirs, name)
        return Mirror(theirs) if callable(theirs) else theirs

    def _call(self, *inputs: Traced, out: Out = None, where: Unbuilt = True, dtype: Any = None) -> Any:
        return self.formula(*(x if dtype is None else x.astype(dtype) for x in inputs))


def ufunc(theirs: np.ufunc) -> Callable[[Callable[..., Any]], Any]:
    """Declare the formula of one of NumPy's or SciPy's ufuncs."""
    return lambda formula: register(Ufunc(theirs, formula))


def mirror_of(theirs: Callable[..., Any]) -> Mirror:
    """For a function that is not built, one that works on plain values and refuses others."""
    return registered(theirs) or (Ufunc(theirs) if isinstance(theirs, np.ufunc) else Mirror(theirs))


for _name, _formula in UFUNCS.items():
    if hasattr(np, _name):
        ufunc(getattr(np, _name))(_formula)
