"""The native elementary functions, in units of the last place, against mpmath."""

import numpy as np
import pytest
from helpers import dtypes, run

from staticad.engines.native import vector_math
from tools import ulp

# The most ULP that each function may be off.
BOUNDS = {
    "exp": 2,
    "expm1": 3,
    "log": 2,
    "log1p": 2,
    "sin": 2,
    "cos": 2,
    "tan": 4,
    "atan": 3,
    "tanh": 3,
    "sech2": 4,
    "sigmoid": 3,
    "softplus": 3,
    "erf": 3,
    "erfc": 6,
}
functions = pytest.mark.parametrize("name", ulp.FUNCTIONS)


def test_every_function_is_measured():
    own = {
        name for name, value in vars(vector_math).items() if getattr(value, "__module__", "") == vector_math.__name__
    }
    assert {name for name in own if not name.startswith("_")} - {"by_lanes"} == ulp.FUNCTIONS.keys()


@pytest.mark.sampled("name", "dtype")
@dtypes
@functions
def test_accuracy_over_the_whole_range(name, dtype, native_executor):
    errors = ulp.errors(name, ulp.arguments(dtype, 150), native_executor)
    assert len(errors) > 500
    assert np.max(errors) <= BOUNDS[name]


@dtypes
@functions
def test_special_values_match_numpy(name, dtype):
    function, bound, limits = ulp.FUNCTIONS[name].native, BOUNDS[name], np.finfo(dtype)
    x = np.array([0, 1, np.inf, np.nan, limits.max, limits.smallest_subnormal, 1e4], dtype)
    x = np.r_[x, -x]
    got, want = (run(function, x, engine=engine) for engine in ("native", "numpy"))
    np.testing.assert_allclose(got, want, rtol=2 * bound * limits.eps, atol=limits.smallest_subnormal)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_the_tool_prints_a_row_for_each_function(capsys):
    ulp.main(["--count=5"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert [row[0].strip("`") for row in rows] == list(BOUNDS)
    assert all(0 < float(error) <= BOUNDS[row[0].strip("`")] for row in rows for error in row[1:3])
