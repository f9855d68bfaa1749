"""Converting and checking operands as SciPy does."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.ufuncs import as_numpy, kind_of
from staticad.numpy._mirror import as_traced
from staticad.ops import auxiliary


def as_double(x: Any) -> Any:
    """A traced copy in float64 or complex128, in which most of SciPy computes whatever it is given."""
    x = as_traced(x)
    return x.astype(np.complex128 if kind_of(x) == "c" else np.float64)


def as_real(x: Any) -> Any:
    x = as_double(x)
    if kind_of(x) == "c":
        raise TypeError("expected real numbers, got complex ones")
    return x


def nan_unless(condition: Any, x: Any) -> Any:
    """A product, since a `where` would give the NaNs a derivative of zero."""
    return x if condition is True else x * np.where(condition, 1.0, np.nan)


def checked(x: Any, condition: Any, check: str) -> Any:
    """`x`, but a run that needs it fails with the error of `check` unless `condition` holds everywhere."""
    return x * as_numpy(auxiliary.passed, as_traced(condition), check)


def along(vector: Any, axis: int, ndim: int) -> Any:
    """`vector`, shaped to broadcast along `axis` of an array with `ndim` axes."""
    return vector[(..., *[None] * (ndim - 1 - axis % ndim))]
