"""How a solver keeps derivatives from a value, and how its failure reaches them."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad import func, tree
from staticad.frontend.tensor import Tensor


def fixed(values: Any) -> Any:
    """A tree of traced arrays that every derivative treats as constants."""
    return tree.map(lambda x: x.detach() if isinstance(x, Tensor) else x, values)


def nan_unless(condition: Any) -> Any:
    """A factor of one or NaN. Unlike a NaN that `where` selects, it reaches every derivative."""
    return np.where(fixed(condition), 1.0, np.nan)


@func.custom_jvp
def trusted_if(x: Any, success: Any) -> Any:
    """`x`, whose derivatives are NaN unless the solver had `success`."""
    return x


@trusted_if.defjvp
def _trusted_if_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    return trusted_if(*primals), tangents[0] * nan_unless(primals[1])
