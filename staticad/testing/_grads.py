"""Derivatives against central differences."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from staticad.frontend.settings import prim_enabled
from staticad.ir import Array
from staticad.runtime.executor import Executor
from staticad.runtime.places import CPUPlace, CUDAPlace
from staticad.testing._mismatch import assert_within, name_of
from staticad.testing._tolerances import TOLERANCE, Tolerances, limits_for
from staticad.testing._trace import Modes, Trace, as_arrays, narrowest_float

_Results = dict[Modes, dict[int, Array]]
_Function = Callable[[Sequence[Array]], _Results]


def check_grads(
    func: Callable[..., Any],
    args: Any,
    order: int = 2,
    *,
    tolerances: Tolerances = TOLERANCE,
    prim: bool | None = None,
    place: CPUPlace | CUDAPlace | None = None,
    engine: str | None = None,
    seed: int = 0,
) -> None:
    """Check the derivatives of `func(*args)`, in every mix of forward and reverse mode up to `order`.

    Each is a product with a random vector, in the dtypes of `args`, and is held to central differences of the order
    below. Those are taken in float64 on the NumPy engine, at two runs for each element of `args` and each order.
    Integer and bool arguments stay fixed, and such outputs are ignored. `prim` defaults to `prim_enabled()`.

    An AssertionError names the order, mode and element that is off.
    """
    arrays, prim = as_arrays(args), prim_enabled() if prim is None else prim
    trace = Trace(func, arrays, order, prim, seed)
    if not trace.seeds:
        raise TypeError("func has no float32 or float64 output, so there is no derivative to check")
    got = trace.compile(Executor(place, engine), order)(arrays)

    dtype, point = narrowest_float(arrays), [x.astype("float64") if x.dtype.kind == "f" else x for x in arrays]
    precise = trace if dtype == "float64" else Trace(func, point, order, prim, seed)
    for k in range(1, order + 1):
        limits = limits_for(tolerances, dtype, k)
        if limits["eps"] <= 0:
            raise ValueError(f"differences need a step, but eps is {limits['eps']} for order {k} in {dtype}")
        below = precise.compile(Executor(engine="numpy"), k - 1)
        seeds = {modes: seeds for modes, seeds in precise.seeds.items() if len(modes) == k}
        with np.errstate(all="ignore"):
            want = _pushed(below, point, seeds, limits["eps"]) | _pulled(below, point, seeds, limits["eps"])
        for modes, differences in want.items():
            for i, difference in differences.items():
                name = name_of(modes, i)
                assert_within(limits, name, got[modes][i], difference, ("as differentiated", "by differences"))
                if not np.isfinite(difference).all():
                    element = np.argwhere(~np.isfinite(difference))[0].tolist()
                    raise AssertionError(f"{name}, element {element}: not finite, so it cannot be checked here")


def _slopes(function: _Function, point: Sequence[Array], direction: Mapping[int, Array], step: float) -> _Results:
    ahead, behind = (
        function([x + move * direction[i] if i in direction else x for i, x in enumerate(point)])
        for move in (step, -step)
    )
    return {
        modes: {i: np.asarray((y - behind[modes][i]) / (2 * step)) for i, y in ys.items() if y.dtype.kind == "f"}
        for modes, ys in ahead.items()
    }


def _pushed(function: _Function, point: Sequence[Array], seeds: _Results, step: float) -> _Results:
    """What the derivatives whose last step is forward should be."""
    return {
        modes: _slopes(function, point, direction, step)[modes[:-1]]
        for modes, direction in seeds.items()
        if modes[-1] == "forward"
    }


def _pulled(function: _Function, point: Sequence[Array], seeds: _Results, step: float) -> _Results:
    """What those whose last step is reverse should be. Moving one element at a time tells which is wrong."""
    floats = {i: x for i, x in enumerate(point) if x.dtype.kind == "f"}
    pulled = {modes: {i: np.zeros(x.shape) for i, x in floats.items()} for modes in seeds if modes[-1] == "reverse"}
    for i, x in floats.items():
        for element in np.ndindex(x.shape):
            unit = np.zeros(x.shape)
            unit[element] = 1
            slopes = _slopes(function, point, {i: unit}, step)
            for modes, gradients in pulled.items():
                gradients[i][element] = sum(np.vdot(w, slopes[modes[:-1]][j]) for j, w in seeds[modes].items())
    return pulled
