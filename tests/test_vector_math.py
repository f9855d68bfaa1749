"""The native elementary functions, in units of the last place, against mpmath."""

import mpmath
import numpy as np
import pytest
from helpers import build, dtypes, feed, run

import staticad as sd


def slope_of_tanh(x):
    return sd.autograd.grad(sd.tanh(x), x)


def softplus(x):
    return sd.nn.functional.softplus(x, threshold=np.inf)


# The function, its exact value, and the most ULP that it may be off.
FUNCTIONS = [
    (sd.exp, mpmath.exp, 2),
    (sd.expm1, mpmath.expm1, 3),
    (sd.log, mpmath.log, 2),
    (sd.log1p, mpmath.log1p, 2),
    (sd.sin, mpmath.sin, 2),
    (sd.cos, mpmath.cos, 2),
    (sd.tan, mpmath.tan, 4),
    (sd.atan, mpmath.atan, 3),
    (sd.tanh, mpmath.tanh, 3),
    (slope_of_tanh, lambda x: mpmath.sech(x) ** 2, 4),
    (sd.sigmoid, mpmath.sigmoid, 3),
    (softplus, lambda x: mpmath.log1p(mpmath.exp(x)), 3),
    (sd.erf, mpmath.erf, 3),
    (sd.erfc, lambda x: mpmath.erfc(max(-40, min(x, 40))), 6),
]
functions = pytest.mark.parametrize(
    ("function", "exact", "bound"), FUNCTIONS, ids=[row[0].__name__ for row in FUNCTIONS]
)


def arguments(dtype, count=150):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    whole_range = 2.0 ** rng.uniform(limits.minexp, limits.maxexp - 1, count)
    near_zeros = rng.integers(1, 30_000, count) * (np.pi / 2)
    positive = np.r_[whole_range, near_zeros, *(rng.uniform(0, top, count) for top in (1, 4, 30, np.log(limits.max)))]
    return np.r_[positive, -positive].astype(dtype)


@dtypes
@functions
def test_accuracy_over_the_whole_range(function, exact, bound, dtype, native_executor):
    x, limits = arguments(dtype), np.finfo(dtype)
    program, y = build(function, x)
    errors = []
    with mpmath.workprec(120):
        for point, got in zip(x.tolist(), native_executor.run(program, feed(x), y)[0].tolist(), strict=True):
            want = exact(mpmath.mpf(point))
            if want.imag == 0 and float(limits.tiny) <= abs(want) <= float(limits.max):
                errors.append(float(abs(got - want) / float(np.spacing(limits.dtype.type(abs(want))))))
    assert len(errors) > 500
    assert np.max(errors) <= bound


@dtypes
@functions
def test_special_values_match_numpy(function, exact, bound, dtype):
    limits = np.finfo(dtype)
    x = np.array([0, 1, np.inf, np.nan, limits.max, limits.smallest_subnormal, 1e4], dtype)
    x = np.r_[x, -x]
    got, want = (run(function, x, engine=engine) for engine in ("native", "numpy"))
    np.testing.assert_allclose(got, want, rtol=2 * bound * limits.eps, atol=limits.smallest_subnormal)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
