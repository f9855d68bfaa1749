"""SciPy's Fourier transforms. `overwrite_x` and `workers` only permit something, and so cannot change a result."""

from __future__ import annotations

from typing import Any

import scipy.fft

from staticad.numpy._fourier import along_one, along_several, mirror_helpers
from staticad.numpy._mirror import Traced, Unbuilt, mirrors
from staticad.ops.fourier import TRANSFORMS


def _mirror_one(kind: str) -> None:
    @mirrors(getattr(scipy.fft, kind))
    def body(
        x: Traced,
        n: Any = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: Unbuilt = None,
    ) -> Any:
        return along_one(kind, x, n, axis, norm)


def _mirror_several(kind: str, suffix: str, usual_axes: tuple[int, ...] | None) -> None:
    @mirrors(getattr(scipy.fft, kind + suffix))
    def body(
        x: Traced,
        s: Any = None,
        axes: Any = usual_axes,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        plan: Unbuilt = None,
    ) -> Any:
        return along_several(kind, x, s, axes, norm)


for _kind in TRANSFORMS:
    _mirror_one(_kind)
    _mirror_several(_kind, "2", (-2, -1))
    _mirror_several(_kind, "n", None)
mirror_helpers(scipy.fft)
