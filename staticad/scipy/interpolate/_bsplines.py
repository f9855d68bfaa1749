"""Splines in the basis of B-splines."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import interpolate

from staticad.numpy._mirror import Either, Traced
from staticad.scipy._classes import constructs
from staticad.scipy._operands import as_double, as_real, checked, nan_unless
from staticad.scipy.interpolate._piecewise import as_extrapolation, interval_of, with_points_at


class Basis(NamedTuple):
    """The knots `t`, the coefficients `c` along their first axis, and the degree `k`."""

    t: Any
    c: Any
    k: int
    extrapolate: bool | str
    axis: int

    @classmethod
    def of(cls, plain: Any) -> Basis:
        return cls(plain.t, plain.c, plain.k, plain.extrapolate, plain.axis)

    def __call__(self: Either, x: Traced, nu: int = 0, extrapolate: bool | str | None = None) -> Any:
        """De Boor's algorithm, whose first `nu` rounds take differences instead of averages."""
        if nu < 0:
            raise ValueError("the order of a derivative cannot be negative")
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        t, c, x, k = as_real(self.t), as_double(self.c), as_real(x), self.k
        base = t[k : len(t) - k]
        if extrapolate == "periodic":
            x = base[0] + (x - base[0]) % (base[-1] - base[0])
        # An interval without width at either end is passed over.
        i = np.clip(interval_of(base, x), (base == base[0]).sum() - 1, (base < base[-1]).sum() - 1)
        spread = (..., *[None] * (c.ndim - 1))
        terms = [c[i + j] for j in range(k + 1)]
        knots = {j: t[i + j][spread] for j in range(1, 2 * k + 1)}
        for done in range(k):
            for j in range(k, done, -1):
                slope = (terms[j] - terms[j - 1]) / (knots[j + k - done] - knots[j])
                terms[j] = (k - done) * slope if done < nu else terms[j - 1] + (x[spread] - knots[j]) * slope
        is_defined = ~np.isnan(x) if extrapolate else (x >= base[0]) & (x <= base[-1])
        values = nan_unless(is_defined[spread], terms[k] if nu <= k else np.zeros_like(terms[k]))
        return with_points_at(self.axis, values, x.ndim)


@constructs(interpolate.BSpline, Basis)
def basis(t: Traced, c: Traced, k: int, extrapolate: bool | str = True, axis: int = 0) -> Basis:
    t, c = as_real(t), np.moveaxis(as_double(c), axis, 0)
    if t.ndim != 1 or not 0 <= k < len(t) - k - 1 <= len(c):
        raise ValueError(f"knots of shape {t.shape} and {len(c)} coefficients do not make a spline of degree {k}")
    t = checked(t, (t[1:] >= t[:-1]).all() & (t[k] < t[-k - 1]), "check_knots")
    return Basis(t, c, k, as_extrapolation(extrapolate), axis % c.ndim)
