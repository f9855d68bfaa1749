"""The native elementary functions, in units of the last place, against mpmath."""

import ctypes
import inspect
import math

import mpmath
import numpy as np
import pytest
from helpers import assert_close, build, dtypes, engines, feed, run

import staticad as sd
from staticad.engines.native import vector_math
from staticad.engines.native.assembly import Type
from staticad.engines.native.host import host_processor, machine_code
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
    "pow": 2,
    "hypot": 2,
    "atan2": 3,
    "asin": 3,
    "acos": 2,
    "sinh": 2,
    "cosh": 2,
    "asinh": 3,
    "acosh": 3,
    "atanh": 3,
    "lgamma": 5,
}
functions = pytest.mark.parametrize("name", ulp.FUNCTIONS)


def run_on(executor, function, *arrays):
    program, outputs = build(function, *arrays)
    return executor.run(program, feed(*arrays), outputs)


def special_values(dtype, operands):
    """Every combination of them."""
    limits = np.finfo(dtype)
    whole = 2.0**limits.nmant  # From here on all numbers are whole, and from twice this all are even.
    x = [0, 0.5, 1, 2, 2.5, 3, 1e4, whole - 0.5, whole + 1, 2 * whole + 2, np.inf, np.nan]
    x = ulp.signed(np.array([*x, limits.max, limits.smallest_subnormal, 3 * limits.smallest_subnormal], dtype))
    return [grid.ravel() for grid in np.meshgrid(*[x] * operands)]


def operand_count(routine):
    return len(inspect.signature(routine).parameters)


def assert_same_zeros(got, want):
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_every_function_is_measured():
    assert vector_math.ROUTINES.keys() == ulp.FUNCTIONS.keys()


@pytest.mark.sampled("name", "dtype")
@dtypes
@functions
def test_accuracy_over_the_whole_range(name, dtype, native_executor):
    errors = ulp.errors(name, ulp.arguments(name, dtype, 130), native_executor)
    assert len(errors) > 500
    assert np.max(errors) <= BOUNDS[name]


@pytest.mark.sampled("name", "dtype")
@dtypes
@functions
def test_special_values_match_numpy(name, dtype, native_executor):
    function, bound, limits = ulp.FUNCTIONS[name].native, BOUNDS[name], np.finfo(dtype)
    operands = special_values(dtype, operand_count(vector_math.ROUTINES[name]))
    [got], want = run_on(native_executor, function, *operands), run(function, *operands, engine="numpy")
    if name == "lgamma":  # SciPy overflows where the reciprocal does.
        subnormal = (operands[0] != 0) & (abs(operands[0]) < limits.tiny)
        want[subnormal] = -np.log(abs(operands[0][subnormal]))
    np.testing.assert_allclose(got, want, rtol=2 * bound * limits.eps, atol=limits.smallest_subnormal)
    assert_same_zeros(got, want)


@pytest.mark.sampled("dtype")
@dtypes
def test_a_power_that_can_be_represented_is_exact(dtype, native_executor):
    most = 2 ** (np.finfo(dtype).nmant + 1)
    rows = [(base, n, base**n) for base in range(-300, 300) for n in range(54) if abs(base) ** n < most]
    rows += [(root**2, 0.5, root) for root in range(2000)] + [(2, n, 2.0**n) for n in range(-149, 128)]
    base, exponent, want = np.array(rows, dtype).T.copy()
    np.testing.assert_array_equal(run_on(native_executor, sd.pow, base, exponent)[0], want)


@pytest.mark.sampled("dtype")
@dtypes
def test_division_of_floats_with_a_remainder_matches_numpy(dtype, native_executor):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    divisors = ulp.signed(2.0 ** rng.uniform(-40, 40, 1000)).astype(dtype)
    multiples = divisors * np.rint(rng.permutation(ulp.signed(2.0 ** rng.uniform(-1, limits.nmant + 5, 1000))))
    near_multiples = multiples * (1 + rng.integers(-2, 3, divisors.size) * limits.eps)
    groups = [special_values(dtype, 2), ulp.arguments("hypot", dtype, 100), [near_multiples, divisors]]
    a, b = np.concatenate(groups, axis=1).astype(dtype)
    quotient, rest = run_on(native_executor, lambda a, b: [a // b, a % b], a, b)
    with np.errstate(all="ignore"):
        want_quotient, want_rest = np.divmod(a, b)
    for got, want in [(quotient, want_quotient), (rest, want_rest)]:
        np.testing.assert_array_equal(got, want)
        assert_same_zeros(got, want)


@pytest.mark.parametrize("lanes", [0, 1], ids=["scalar", "one lane"])
def test_the_routines_work_on_single_numbers(lanes):
    routines, processor = vector_math.ROUTINES | {"fmod": vector_math.fmod}, host_processor()
    names = ["pow", "hypot", "atan2", "asin", "sinh", "asinh", "lgamma", "sin", "fmod"]
    module, double = processor.new_module(), Type("double")
    for name in names:
        f = module.function(f"own_{name}", double, [double, double])
        operands = f.parameters[: operand_count(routines[name])]
        y = routines[name](*(x.splat(lanes) if lanes else x for x in operands))
        f.finish(y.lane(0) if lanes else y)
    code = machine_code(str(module), processor, *(f"own_{name}" for name in names))
    for name in names:
        own = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(code.addresses[f"own_{name}"])
        count = operand_count(routines[name])
        for point in [(0.3, 0.125), (-0.7, 3.0), (0.9, 1e-30)]:  # The last two reach libm in lgamma and fmod.
            assert own(*point) == pytest.approx(getattr(math, name)(*point[:count]), rel=1e-14, abs=0)


@engines
def test_digamma_and_its_derivatives(engine):
    def orders(x):
        ys = [sd.digamma(x)]
        for _ in range(5):
            ys.append(sd.autograd.grad(ys[-1], x))
        return ys

    x = np.array([1e-30, 1e-3, 0.3, 1, 2.5, 7, 20, 1e3, 1e19, 1e21, 1e45, -1e-20, -0.25, -0.7, -3.9, -1000.375])
    want = [[float(mpmath.psi(order, point)) for point in x] for order in range(6)]
    np.testing.assert_allclose(run(orders, x, engine=engine), want, rtol=1e-14)


@engines
def test_digamma_at_its_zeros_and_poles_and_far_out(engine):
    near_zeros = np.array([1.4616321449683623, -0.5040830082644554, -0.5, -1.5734984731623904])
    want = [float(mpmath.digamma(x)) for x in near_zeros]
    assert_close(run(sd.digamma, near_zeros, engine=engine), want, 2e-15, scale=1)
    x = np.array([0, -1, -1e300, -np.inf, np.nan, np.inf, 1e308])
    want = [-np.inf, np.nan, np.nan, np.nan, np.nan, np.inf, math.log(1e308)]
    np.testing.assert_allclose(run(sd.digamma, x, engine=engine), want, rtol=1e-15)


def test_the_tool_prints_a_row_for_each_function(capsys):
    ulp.main(["--count=5"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert [row[0].strip("`") for row in rows] == list(BOUNDS)
    assert all(0 < float(error) <= BOUNDS[row[0].strip("`")] for row in rows for error in row[1:3])
