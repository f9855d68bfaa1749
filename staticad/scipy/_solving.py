"""How a solver keeps derivatives from a value, and how its failure reaches them."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad import func, tree
from staticad.frontend.tensor import Tensor


def fixed(values: Any) -> Any:
    """A tree of traced arrays that every derivative treats as constants."""
    return tree.map(lambda x: x.detach() if isinstance(x, Tensor) else x, values)


def finite_or_zero(x: Any) -> Any:
    """A derivative may be infinite where its function is not, as that of `sqrt` is at zero."""
    return np.where(np.isfinite(x), x, 0.0)


def nan_unless(condition: Any) -> Any:
    """A factor of one or NaN. Unlike a NaN that `where` selects, it reaches every derivative."""
    return np.where(fixed(condition), 1.0, np.nan)


@func.custom_jvp
def trusted_if(x: Any, is_trusted: Any, sources: Any) -> Any:
    """`x`. Unless it `is_trusted`, its derivatives are NaN, even by those `sources` that it has no slope by.

    A failed search depends on its start, and a jump moves with whatever places it.
    """
    return x


@trusted_if.defjvp
def _trusted_if_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    (_, is_trusted, _), (tangent, _, others) = primals, tangents
    # The elements of an array of equations fail apart, and each has its own start.
    moves = others[0] if is_trusted.ndim else sum(np.sum(each).real for each in others)
    x = trusted_if(*primals)  # A constant NaN would have the derivative zero.
    return x, np.where(is_trusted, tangent, (tangent + moves) * (x + np.nan))
