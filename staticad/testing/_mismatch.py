"""Saying where two results differ."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from staticad.ir import Array
from staticad.testing._trace import Modes, mode_name


def distance(got: Array, want: Array) -> Array:
    """Zero between equal infinities and between NaNs, and infinite between a NaN and anything else."""
    got, want = got.astype("float64"), want.astype("float64")
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(got - want), nan=np.inf, posinf=np.inf)
    return np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0.0, apart)


def name_of(modes: Modes, position: int) -> str:
    derivative = f"order {len(modes)}, {mode_name(modes)} mode" if modes else "value"
    return f"{derivative}, {'argument' if 'reverse' in modes else 'output'} {position}"


def assert_within(limits: Mapping[str, Any], name: str, got: Array, want: Array, sources: tuple[str, str]) -> None:
    """Raise an AssertionError that shows the element furthest beyond `atol + rtol * |want|`, if there is one."""
    size = np.abs(np.nan_to_num(want.astype("float64"), posinf=0, neginf=0))
    excess = distance(got, want) - (limits["atol"] + limits["rtol"] * size)
    if (excess > 0).any():
        worst = np.unravel_index(excess.argmax(), excess.shape)
        raise AssertionError(
            f"{name}, element {list(map(int, worst))}: {got[worst]} {sources[0]}, but {want[worst]} {sources[1]}"
            f" ({(excess > 0).sum()} of {excess.size} elements are beyond rtol={limits['rtol']}, atol={limits['atol']})"
        )
