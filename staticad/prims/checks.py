"""Checks that fail a run where an integer is zero, each with its own error."""

from __future__ import annotations

from staticad.ir import Array
from staticad.prims.elementwise import Check


class NonZero(Check):
    def __init__(self, name: str, kind: type[Exception], message: str) -> None:
        super().__init__(name, self._checked, lambda: kind(message), safe=1)

    def _checked(self, x: Array) -> Array:
        if not x.all():
            raise self.error()
        return x


check_divisor = NonZero("check_divisor", ZeroDivisionError, "integer division or remainder by zero")
check_fit = NonZero("check_fit", OverflowError, "an integer does not fit its dtype; use int64, or a float")
check_exponent = NonZero(
    "check_exponent", ValueError, "an integer was raised to a negative power; make the base a float, as in 10.0**n"
)
check_bounds = NonZero(
    "check_bounds",
    ValueError,
    "a point lies outside the range of the interpolation; to fill or extrapolate, change bounds_error or ext",
)
check_window = NonZero(
    "check_window",
    IndexError,
    "a slice with traced bounds leaves its axis or crosses zero, so NumPy would give it another length; pad the array,"
    " or clip the start",
)
check_distribution = NonZero("check_distribution", ValueError, "a parameter of a random draw is NaN or out of range")
check_knots = NonZero("check_knots", ValueError, "the knots of an interpolation must be finite and increasing")
check_period = NonZero("check_period", ValueError, "the first and last values of a periodic spline must be equal")
check_some_number = NonZero("check_some_number", ValueError, "a row holds only NaN, so no position in it is extreme")
check_ordered_bins = NonZero("check_ordered_bins", ValueError, "the edges of the bins are not in order; sort them")
check_repeats = NonZero("check_repeats", ValueError, "the repeats must not be negative, and must add up to output_size")
check_weights = NonZero(
    "check_weights", ValueError, "weights must be finite and not negative, and a row needs a positive one for each draw"
)
