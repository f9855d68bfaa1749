"""What the table cannot say of the distributions: the ends of their supports, their tails, and what they refuse."""

import copy
import pickle

import mpmath as mp
import numpy as np
import pytest
import scipy.stats

import staticad as sd
from staticad import func
from staticad.scipy import stats

INF, NAN = np.inf, np.nan
POSITIVE, PROBABILITY = [-1, 0, 0.5, 1, 2, 3.5, NAN], [-0.1, 0, 0.3, 1, 1.1, NAN]
SHAPES = {
    **dict.fromkeys(("norm", "cauchy", "laplace", "logistic", "gumbel_l", "gumbel_r"), ()),
    **dict.fromkeys(("expon", "rayleigh", "halfnorm", "halfcauchy", "uniform"), ()),
    **dict.fromkeys(("gennorm", "weibull_min", "pareto", "gamma", "chi2", "lognorm", "invgamma"), (POSITIVE,)),
    **dict.fromkeys(("bernoulli", "geom"), (PROBABILITY,)),
    **dict.fromkeys(("binom", "nbinom"), (POSITIVE, PROBABILITY)),
    "poisson": [POSITIVE],
    "skewnorm": [[-3, 0, 0.5, NAN]],
    "t": [[*POSITIVE, INF]],
    "beta": [POSITIVE, POSITIVE],
    "truncnorm": [[-INF, -0.5, 0, 2], [-1, 0.5, 3, INF]],
}


@pytest.fixture(autouse=True)
def plain_engine(monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


@pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")
@pytest.mark.parametrize("name", SHAPES)
def test_ends_of_the_support_and_invalid_parameters(name):
    is_discrete = hasattr(getattr(scipy.stats, name), "pmf")
    points = np.array([-2, -0.5, 0, 0.25, 1, 2, 2.5, 7, NAN])
    calls = dict.fromkeys(["pmf", "logpmf"] if is_discrete else ["pdf", "logpdf"], (points,))
    calls |= dict.fromkeys(["cdf", "sf", "logcdf", "logsf"], (np.append(points, [-INF, INF]),))
    calls |= dict.fromkeys(
        [] if is_discrete or name in ("gennorm", "skewnorm") else ["ppf", "isf"], (np.array(PROBABILITY),)
    )
    calls |= dict.fromkeys(["support", "mean"] if name == "truncnorm" else ["support", "mean", "var"], ())
    placing = [[0]] if is_discrete else [[0], [1, 0, -1]]
    parameters = [x.reshape(-1, 1) for x in np.meshgrid(*(np.array(x, float) for x in [*SHAPES[name], *placing]))]

    def results(library, *parameters):
        return {method: getattr(getattr(library, name), method)(*x, *parameters) for method, x in calls.items()}

    got, want = func.jit(lambda *given: results(stats, *given))(*parameters), results(scipy.stats, *parameters)
    # Above the support, SciPy's discrete families give a logcdf of 0 even for invalid parameters.
    want["logcdf"][np.isnan(want["cdf"])] = NAN
    for method in calls:
        np.testing.assert_allclose(got[method], want[method], rtol=1e-10, atol=1e-15, err_msg=method)


def student_cdf(x, df):
    return mp.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2


def mass(a, b):
    return mp.ncdf(-a) - mp.ncdf(-b)


TAILS = [
    ("norm.logcdf", (), lambda x: mp.log(mp.ncdf(x)), [-300, 12]),
    ("t.logpdf", (3,), lambda x: mp.log(2 / (mp.pi * mp.sqrt(3))) - 2 * mp.log1p(x * x / 3), [1e-30, 1e100]),
    ("t.logcdf", (3,), lambda x: mp.log(student_cdf(x, mp.mpf(3))), [-1e30, -1e-9]),
    ("t.logsf", (3,), lambda x: mp.log1p(-student_cdf(x, mp.mpf(3))), [-1e8]),
    ("cauchy.logsf", (), lambda x: mp.log(0.5 - mp.atan(x) / mp.pi), [-1e20, 0, 1e20]),
    ("cauchy.ppf", (), lambda q: -mp.cot(mp.pi * q), [1e-30, 0.5 + 1e-12, 0.75, 1 - 1e-12]),
    ("laplace.logcdf", (), lambda x: x - mp.log(2) if x < 0 else mp.log1p(-mp.exp(-x) / 2), [-900, 60]),
    ("logistic.logpdf", (), lambda x: -2 * mp.log(2 * mp.cosh(x / 2)), [-80, 0, 80]),
    ("gumbel_r.logsf", (), lambda x: mp.log(-mp.expm1(-mp.exp(-x))), [-4, 9, 11, 60]),
    ("gennorm.cdf", (2,), lambda x: mp.erfc(-x) / 2, [-12, -0.11, -0.09, 0]),
    ("gennorm.logpdf", (2,), lambda x: -x * x - mp.log(mp.pi) / 2, [0]),
    ("skewnorm.logpdf", (4,), lambda x: mp.log(2 * mp.npdf(x) * mp.ncdf(4 * x)), [-50]),
    ("skewnorm.logcdf", (1,), lambda x: 2 * mp.log(mp.ncdf(x)), [-50, -3.1, -2.9, 0, 9]),
    ("skewnorm.sf", (-1,), lambda x: mp.ncdf(-x) ** 2, [1, 12]),
    ("vonmises.logpdf", (1e6,), lambda x: 10**6 * mp.cos(x) - mp.log(2 * mp.pi * mp.besseli(0, 10**6)), [1e-3]),
    ("weibull_min.logcdf", (2,), lambda x: mp.log(-mp.expm1(-x * x)), [1e-20, 9]),
    ("gamma.logcdf", (2.5,), lambda x: mp.log(mp.gammainc(2.5, 0, x, regularized=True)), [1e-20, 90]),
    ("lognorm.logsf", (0.5,), lambda x: mp.log(mp.ncdf(-2 * mp.log(x))), [1e-3, 1e30]),
    ("beta.logsf", (0.5, 3), lambda x: mp.log(mp.betainc(0.5, 3, x, 1, regularized=True)), [1e-20, 1 - 1e-9]),
    ("halfnorm.logsf", (), lambda x: mp.log(mp.erfc(x / mp.sqrt(2))), [1e-20, 50]),
    ("truncnorm.logpdf", (40, INF), lambda x: mp.log(mp.npdf(x) / mp.ncdf(-40)), [41]),
    ("truncnorm.logcdf", (40, 45), lambda x: mp.log(mass(40, x) / mass(40, 45)), [40.01, 42]),
    ("truncnorm.cdf", (0, 2), lambda x: mass(0, x) / mass(0, 2), [1e-3, 1]),
]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("method", "shapes", "exact", "points"), TAILS, ids=[row[0] for row in TAILS])
def test_tails_and_joints_to_second_order(method, shapes, exact, points):
    name, method = method.split(".")

    def value(x):
        return getattr(getattr(stats, name), method)(x, *shapes)

    def orders(x):
        return value(x), func.grad(value)(x), func.grad(func.grad(value))(x)

    got = func.vmap(orders)(np.array(points, float))
    with mp.workdps(110):
        for order, values in enumerate(got):
            want = [float(mp.diff(exact, mp.mpf(x), order, h=mp.mpf(abs(x) or 1) / 10**30)) for x in points]
            floor = np.where(np.array(points) == 0, 1e-16, 1e-250)  # Symmetry makes some derivatives zero there.
            assert np.all(abs(values - want) <= 1e-9 * np.abs(want) + floor), (order, values, want)


def test_an_infinite_bound_that_moves_with_the_parameters_has_no_slope():
    def truncated(p):
        return stats.truncnorm.logpdf(1.5, (0 - p[0]) / p[1], (INF - p[0]) / p[1], p[0], p[1])

    def written_out(p):
        return stats.norm.logpdf(1.5, p[0], p[1]) - stats.norm.logsf(0, p[0], p[1])

    p = np.array([0.4, 1.3])
    np.testing.assert_allclose(func.hessian(truncated)(p), func.hessian(written_out)(p), rtol=1e-12)


def test_slopes_where_an_outcome_is_certain():
    assert func.grad(lambda mu: stats.poisson.logpmf(0, mu))(0.0) == -1
    assert func.grad(lambda p: stats.binom.logpmf(3, 3, p))(1.0) == 3
    assert func.grad(lambda p: stats.bernoulli.logpmf(0, p))(0.0) == -1


def test_invalid_parameters_give_nan_slopes():
    assert np.isnan(func.grad(lambda s: stats.norm.cdf(1.0, 0, s))(-1.0))
    assert np.isnan(func.grad(lambda a: stats.dirichlet.logpdf([0.5, 0.6], a))(np.ones(2))).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: stats.levy.logpdf(x), "levy.logpdf: it is not built"),
        (lambda x: stats.levy(x).cdf(1.0), "levy.cdf: it is not built"),
        (lambda x: stats.wishart(3, np.eye(2)).logpdf(x * np.eye(2)), "wishart.logpdf: it is not built"),
        (lambda x: stats.vonmises.cdf(x, 1), "vonmises.cdf: it is not built"),
        (lambda x: stats.norm(x).rvs(size=2), "norm.rvs: it is not built"),
        (lambda x: stats.norm.fit(x * np.arange(3)), "norm.fit: it is not built"),
        (lambda x: stats.norm.pdf(x * 1j), "norm.pdf: expected real numbers"),
        (lambda x: stats.gamma.pdf(x), "gamma.pdf: missing a required argument: 'a'"),
        (lambda x: stats.multivariate_normal.pdf(x, allow_singular=True), "allow_singular is not built"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(TypeError, match=message):
        func.jit(call)(1.0)


def test_on_plain_values_a_distribution_is_scipys():
    sample = stats.gamma(2.0, scale=3).rvs(20, random_state=0)
    np.testing.assert_array_equal(sample, scipy.stats.gamma(2.0, scale=3).rvs(20, random_state=0))
    assert stats.norm.fit(sample) == scipy.stats.norm.fit(sample)
    assert stats.kstest(sample, stats.expon(0, 5).cdf).pvalue == scipy.stats.kstest(sample, "expon", (0, 5)).pvalue
    assert isinstance(stats.norm, stats.rv_continuous)
    assert stats.multivariate_normal([1, 2]).mean.tolist() == [1, 2]


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_frozen_distribution_takes_traced_points(copied):
    assert func.grad(copied(stats.norm(1.0, 2.0)).logpdf)(3.0) == -0.5


def test_in_a_program_with_an_unknown_number_of_rows():
    program, points = sd.Program(), np.array([[0.1, 0.2], [0.5, -1.0], [2.0, 0.3]])
    with sd.program_guard(program):
        x = sd.data("x", [None, 2], "float64")
        y = stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]).logpdf(x) + stats.laplace(x[:, 0]).logpdf(1.0)
        assert type(y) is type(x)
    want = scipy.stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]).logpdf(points) - abs(points[:, 0] - 1) - np.log(2)
    np.testing.assert_allclose(sd.Executor().run(program, {"x": points}, [y])[0], want)


def test_a_density_that_vanishes_at_an_end_has_derivatives_there():
    x = np.array([0.0, 0.5, 1.0])

    def densities(library, p):
        return library.gamma.pdf(x, p[0], scale=p[1]) + library.beta.pdf(x, *p) + library.weibull_min.pdf(x, p[0])

    p = np.array([2.5, 1.5])
    want = [(densities(scipy.stats, p + h) - densities(scipy.stats, p - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(func.jacrev(lambda p: densities(stats, p))(p).T, want, atol=1e-8)
