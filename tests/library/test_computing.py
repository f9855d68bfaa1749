"""What the table cannot say of the functions that compute: edges, unknown lengths, costs and errors."""

import warnings

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd
import staticad.numpy as snp
from staticad import func


def assert_identical(function, *arrays):
    with warnings.catch_warnings(action="ignore"):
        want = function(*arrays)
    for a, b in zip(func.jit(function)(*arrays), want, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.parametrize("dtype", [pytest.param("float32", marks=pytest.mark.exhaustive), "float64"])
def test_the_parts_of_a_float_are_exact(dtype):
    info = np.finfo(dtype)
    sizes = np.array([0, info.smallest_subnormal, 5 * info.tiny / 8, info.tiny, 0.75, 1, 6, info.max, np.inf], dtype)
    x, powers = np.r_[sizes, -sizes, np.nan].astype(dtype), np.array([-3000, -1075, -150, -2, 0, 130, 1030, 2090])

    def parts(x, n):
        neighbours = np.nextafter(x, x[:, None])
        return *np.frexp(x), np.ldexp(x, n[:, None]), np.spacing(x), neighbours, np.signbit(x), *np.modf(x)

    assert_identical(parts, x, powers)


def test_cubes_have_exact_roots():
    whole = np.arange(-500.0, 500)
    np.testing.assert_array_equal(func.jit(np.cbrt)(whole**3), whole)
    slopes = func.vmap(func.grad(np.cbrt))(np.array([-8, 0, 1e-300, 1e300]))
    np.testing.assert_allclose(slopes, [1 / 12, np.inf, 1e200 / 3, 1e-200 / 3], rtol=1e-12)


@pytest.mark.parametrize("length", [0, 7, 1000])
def test_searching_among_ties_and_nan(length):
    table = np.sort(np.r_[np.round(random(length) * 9), [np.nan, np.inf] * min(length, 2)])
    values = np.r_[np.arange(13.0), np.nan, np.inf, -np.inf]
    assert_identical(lambda t, v: [np.searchsorted(t, v, side) for side in ("left", "right")], table, values)


def test_a_search_is_logarithmic_in_the_table(program):
    found = np.searchsorted(sd.data("table", [10**6], "float64"), sd.data("values", [10**6], "float64"))
    sd.autograd.orig2prim(program.global_block())
    assert found.shape == [10**6]
    assert str(program).count("gather_p") == 20
    assert "1000000, 1000000" not in str(program)


def test_rows_with_nan_or_infinities():
    a = np.array([[1, np.nan, 4], [np.nan] * 3, [3, 1, 2], [np.inf, -np.inf, 0]])
    functions = np.median, np.nanmedian, np.nanmax, np.nanmin, np.nansum, np.nanmean, np.nanvar
    assert_identical(lambda a: [f(a, 1) for f in functions] + [np.nanquantile(a[:3], 0.25, 1), np.median(a[:0], 0)], a)
    assert_close(func.grad(np.nanstd)(a[0]), np.array([-0.5, 0, 0.5]))
    assert np.isnan(func.jit(np.corrcoef)(a[:, :0])).all()
    assert np.isnan(func.jit(np.quantile)(a[2], np.float64(1.5)))


def test_interpolation_at_knots_and_infinities():
    xp, fp = np.array([0.0, 1, 1, 2, 3, 3]), np.array([-np.inf, 1, 2, 4, 5, 7])
    assert_identical(lambda x: [np.interp(x, xp, fp)], np.array([-np.inf, 0, 0.5, 1, 1.5, 2, 3, 4, np.nan]))
    slopes = func.grad(lambda x: np.interp(x, [0, 1, 2], [0, 2, 5]).sum())(np.array([-1.0, 0, 1, 2, 3]))
    assert_close(slopes, np.array([0.0, 2, 3, 3, 0]))


def test_unknown_lengths(program, func_engine):
    def statistics(x):
        grid = np.cumsum(x)
        scalars = np.mean(x, where=x > 0.5), np.std(x, ddof=2), np.median(x), np.quantile(x, 0.3), np.max(x, initial=0)
        sampled = np.gradient(x, grid), np.trapezoid(x, grid), np.interp(2 * x, grid, x), np.polyval(x, 0.5)
        return *scalars, *sampled, np.maximum.accumulate(x), np.cov(x, grid), np.histogram(x, 3)[0], np.gcd(6, x > 0.5)

    results, executor = statistics(sd.data("x", [None], "float64")), sd.Executor()
    assert all(type(y) is sd.static.Variable for y in results)
    for x in (random(4), random(41)):
        for got, want in zip(executor.run(feed={"x": x}, fetch_list=results), statistics(x), strict=True):
            assert_close(got, np.asarray(want))


def test_a_view_from_einsum_follows_its_array():
    def f(a):
        a = a.copy()
        diagonal = np.einsum("ii->i", a)
        a[0, 0] = 5.0
        return [diagonal]

    assert_identical(f, random(2, 2))


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: np.nanargmax(x * np.nan), ValueError, "only NaN"),
        (lambda x: np.digitize(x, x), ValueError, "not in order"),
        (lambda x: np.histogram(x, x), ValueError, "not in order"),
        (lambda x: np.histogram(x, "auto"), TypeError, "would depend on values"),
        (lambda x: np.bincount(x.astype(int)), TypeError, "give a minlength"),
        (lambda x: np.bincount(x.astype(int), minlength=3), IndexError, "out of range"),
        (lambda x: np.bincount(-x.astype(int), minlength=9), IndexError, "out of range"),
        (lambda x: np.quantile(x, 2), ValueError, "from 0 to 1"),
        (lambda x: np.quantile(x, 0.5, weights=x, method="inverted_cdf"), TypeError, "option weights"),
        (lambda x: np.max(x, where=x > 0), ValueError, "needs `initial`"),
        (lambda x: np.inner(x, x[:1]), ValueError, "cannot sum"),
        (lambda x: np.einsum("ii->i", snp.outer(x, x)).fill(0), ValueError, "cannot be written to"),
        (lambda x: np.cbrt(x * 1j), TypeError, "expected real values"),
        (lambda x: np.roots(x), TypeError, "companion matrix"),
    ],
)
def test_mistakes_are_named(function, error, message):
    with pytest.raises(error, match=message):
        func.jit(function)(np.array([1.0, 3, 2]))
