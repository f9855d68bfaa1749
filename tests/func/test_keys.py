"""The samplers that take a key, against SciPy's distributions. The keys are fixed, so no test can fail by chance."""

import itertools

import numpy as np
import pytest
import scipy.special
from helpers import assert_close, build, feed
from scipy import stats

import staticad as sd
from staticad import func, random, testing

N, UNLIKELY = 20_000, 1e-4
KEY = 0x1234_5678_9ABC_DEF1

# The parameters are each a column, and each row is a case.
CONTINUOUS = {
    "normal": ({}, stats.norm),
    "exponential": ({}, stats.expon),
    "laplace": ({}, stats.laplace),
    "logistic": ({}, stats.logistic),
    "gumbel": ({}, stats.gumbel_r),
    "cauchy": ({}, stats.cauchy),
    "uniform": ({"minval": [0, -3], "maxval": [1, 8]}, lambda low, high: stats.uniform(low, high - low)),
    "lognormal": ({"sigma": [0.5, 2]}, stats.lognorm),
    "truncated_normal": ({"lower": [-1, 40, -np.inf, 0.5], "upper": [2, 41, -9, np.inf]}, stats.truncnorm),
    "gamma": ({"a": [0.05, 1, 7.5, 1e4]}, stats.gamma),
    "loggamma": ({"a": [1e-3, 3]}, stats.loggamma),
    "chisquare": ({"df": [1, 6.5]}, stats.chi2),
    "t": ({"df": [0.7, 5]}, stats.t),
    "beta": ({"a": [0.3, 2, 50], "b": [0.5, 7, 1]}, stats.beta),
}
DISCRETE = {
    "poisson": ({"lam": [0.02, 3, 9.9, 10, 47.5, 1e6, 1e10]}, stats.poisson),
    "binomial": ({"n": [1, 12, 1000], "p": [0.3, 0.9, 0.004]}, stats.binom),
    "bernoulli": ({"p": [0.01, 0.6]}, stats.bernoulli),
    "randint": ({"minval": [0, -5, 0], "maxval": [2, 95, 2**62]}, stats.randint),
}


def columns(parameters):
    return {name: np.array(values)[:, None] for name, values in parameters.items()}


def assert_frequencies(drawn, probabilities):
    counts, expected = np.bincount(drawn, minlength=len(probabilities)), len(drawn) * np.asarray(probabilities)
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > UNLIKELY


@pytest.mark.parametrize("name", [*CONTINUOUS, *DISCRETE])
def test_a_distribution_is_scipys(name):
    parameters, family = (CONTINUOUS | DISCRETE)[name]
    given, rows = columns(parameters), max(map(len, parameters.values()), default=1)
    options = {"dtype": "float64"} if name in CONTINUOUS else {}
    drawn, reference = getattr(random, name)(KEY, **given, shape=(rows, N), **options), family(*given.values())
    levels = reference.cdf(drawn)
    if name in DISCRETE:  # Each step of the distribution function is filled in evenly.
        levels -= np.random.default_rng(0).random(drawn.shape) * (levels - reference.cdf(drawn - 1))
    assert stats.kstest(levels, "uniform", axis=1).pvalue.min() > UNLIKELY
    assert abs(np.corrcoef(levels[:, 1:].ravel(), levels[:, :-1].ravel())[0, 1]) < 4 / np.sqrt(levels.size)


@pytest.mark.exhaustive
@pytest.mark.parametrize("lam", [0.5, 9.9, 10.0, 30.0])
def test_poisson_in_its_tails(lam):
    low, high = stats.poisson.ppf([1e-5, 1 - 1e-5], lam).astype(int)
    edges = stats.poisson.cdf(np.arange(low, high), lam)
    assert_frequencies(random.poisson(KEY, lam, [4_000_000]).clip(low, high) - low, np.diff([0, *edges, 1]))


@pytest.mark.exhaustive
def test_vectors():
    alpha, mean, cov = np.array([1e-3, 2, 5]), np.array([1.0, -2]), np.array([[2, 0.6], [0.6, 0.5]])
    parts = random.dirichlet(KEY, alpha, [N])
    assert_close(parts.sum(1), np.ones(N))
    assert stats.kstest(parts[:, 1], stats.beta(2, alpha.sum() - 2).cdf).pvalue > UNLIKELY
    for method in ("cholesky", "svd"):
        gaps = random.multivariate_normal(KEY, mean, cov, [N], method=method) - mean
        assert stats.kstest(np.sum(gaps @ np.linalg.inv(cov) * gaps, 1), stats.chi2(2).cdf).pvalue > UNLIKELY
    along_a_line = random.multivariate_normal(KEY, np.zeros(2), np.ones((3, 2, 2)), method="eigh")
    assert_close(along_a_line[:, 0], along_a_line[:, 1])


def test_picks():
    logits = np.array([[0, 1, -np.inf, 2], [1000, 1000, 999, -np.inf]])
    chances = scipy.special.softmax(logits, 1)
    for drawn, row in zip(random.categorical(KEY, logits.T, 0, (N, 2)).T, chances, strict=True):
        assert_frequencies(drawn, row)
    assert_frequencies(random.categorical(KEY, logits[0], shape=[N]), chances[0])
    assert_frequencies(random.choice(KEY, 4, [N], p=chances[0]), chances[0])
    assert_frequencies(random.choice(KEY, [2, 0, 2], [N]), [1 / 3, 0, 2 / 3])
    assert_frequencies(random.rademacher(KEY, [N]) + 1, [0.5, 0, 0.5])


@pytest.mark.exhaustive
def test_orders():
    keys, p = random.split(KEY, N), np.array([0.2, 0.5, 0.3])
    pairs = list(itertools.product(range(3), repeat=2))
    even = [(a != b) / 6 for a, b in pairs]
    orders = func.vmap(lambda key: random.permutation(key, 3))(keys)
    assert_frequencies(orders[:, :2] @ [3, 1], even)
    assert_frequencies(random.permutation(KEY, np.tile([0, 1, 2], (N, 1)), 1, independent=True)[:, :2] @ [3, 1], even)
    taken = func.vmap(lambda key: random.choice(key, 3, [2], replace=False, p=p))(keys)
    assert_frequencies(taken @ [3, 1], [(a != b) * p[a] * p[b] / (1 - p[a]) for a, b in pairs])
    table = np.arange(12.0).reshape(4, 3)
    assert_close(random.permutation(KEY, table, axis=1), table[:, random.permutation(KEY, 3)])


def test_keys_are_distinct_and_unrelated():
    numbers = np.arange(-N // 2, N // 2)
    chain = sd.scan(lambda key, _: tuple(random.split(key)), random.key(0), length=N)[1]
    families = [
        func.vmap(random.key)(numbers),
        func.vmap(random.fold_in, (None, 0))(KEY, numbers),
        random.split(KEY, N),
        chain,
    ]
    keys = np.concatenate(families)
    assert len(set(keys)) == len(keys)
    drawn = func.vmap(lambda key: random.uniform(key, [2], "float64"))(keys).reshape(4, N, 2)
    series = np.concatenate([drawn[:, 1:, 0], drawn[:, :-1, 0], drawn[:, 1:, 1]])
    assert stats.kstest(series, "uniform", axis=1).pvalue.min() > UNLIKELY
    assert abs(np.corrcoef(series) - np.eye(12)).max() < 4.5 / np.sqrt(N)


def some_draws(key, x):
    a, b, c = random.split(random.fold_in(key, 3), 3)
    return [x * random.normal(a, x.shape, x.dtype), random.poisson(b, 8 * x), random.permutation(c, x)]


@pytest.mark.parametrize("engine", ["numpy", pytest.param("native", marks=pytest.mark.exhaustive)])
def test_a_key_gives_the_same_draws_everywhere(engine, monkeypatch, tmp_path):
    keys, x = random.split(KEY, 3), np.array([0.5, 1, 4])
    want = [np.stack(each) for each in zip(*(some_draws(key, x) for key in keys), strict=True)]
    monkeypatch.setenv("STATICAD_ENGINE", engine)
    program, ys = build(some_draws, np.array(KEY), x, any_batch=True)
    sd.static.save_inference_model(tmp_path / "draws", list(map(program.named, ["x0", "x1"])), ys, program=program)
    loaded, _, fetches = sd.static.load_inference_model(tmp_path / "draws")
    runs = [sd.Executor().run(loaded, feed(key, x), fetches) for key in keys]
    mapped = func.vmap(some_draws, (0, None))(keys, x)
    scanned = sd.scan(lambda _, key: (None, some_draws(key, x)), None, keys)[1]
    testing.assert_tree_all_close(want, mapped, scanned, list(map(np.stack, zip(*runs, strict=True))), rtol=1e-12)


REPARAMETERIZED = {
    "uniform": lambda a, b: random.uniform(KEY, [2], minval=a, maxval=b),
    "truncated_normal": lambda a, b: random.truncated_normal(KEY, a - 1.5, b - 1.5),
    "half open": lambda a, b: random.truncated_normal(KEY, -a / b, (np.inf - a) / b),
    "gamma": lambda a, b: random.gamma(KEY, a) * b,
    "beta": lambda a, b: random.beta(KEY, a, b),
    "t": lambda a, b: random.t(KEY, a + b),
    "dirichlet": lambda a, b: random.dirichlet(KEY, a * b),
    "multivariate_normal": lambda a, b: random.multivariate_normal(KEY, a, sd.diag(b) + 0.5),
    "choice": lambda a, b: random.choice(KEY, a * b, [3], p=a),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "uniform" else pytest.mark.exhaustive) for name in REPARAMETERIZED]
)
def test_derivatives_agree_with_differences_at_a_fixed_key(name):
    testing.check_grads(REPARAMETERIZED[name], [np.array([0.4, 1.7]), np.array([1.1, 3.0])], engine="numpy")


def test_the_gradient_of_a_mean_is_that_of_the_expectation():
    slopes = func.vector_grad(lambda a: sd.log(random.gamma(KEY, a)))(np.full(N, 1.5))
    assert abs(slopes.mean() - scipy.special.polygamma(1, 1.5)) < 4 * stats.sem(slopes)


def test_check_grads_holds_draws_without_a_key_still():
    noisy = func.jit(func.vmap(lambda p: sd.sin(p * sd.randn([], p.dtype))))
    testing.check_grads(lambda p: noisy(sd.nn.functional.dropout(p)), [np.ones(4, "float32")], order=1)


@pytest.mark.exhaustive
def test_dtypes_and_ends():
    assert random.normal(KEY).dtype == random.gamma(KEY, 2.0).dtype == "float32"
    assert random.key(np.uint32(5)) == random.key(5)
    assert random.gamma(KEY, np.array(2.0)).dtype == "float64"
    assert random.uniform(KEY, [N], minval=1e6, maxval=1e6 + 1).max() < 1e6 + 1
    assert random.poisson(KEY, [0, 0.0], dtype="int32").tolist() == [0, 0]
    assert random.binomial(KEY, [0, 5, 5], [0.5, 0, 1]).tolist() == [0, 0, 5]
    assert np.isnan([*random.gamma(KEY, [0, -1.0]), *random.beta(KEY, [-0.5, 1], [1, np.nan])]).all()
    sd.set_default_dtype("float64")
    assert random.normal(KEY).dtype == "float64"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: random.normal(random.split(KEY)), TypeError, "vmap"),
        (lambda: random.normal(0.5), TypeError, r"random\.key"),
        (lambda: random.normal(KEY, [2], "int32"), TypeError, "float32 or float64"),
        (lambda: random.gamma(KEY, np.ones(3), [2]), ValueError, "broadcast"),
        (lambda: random.poisson(KEY, [1, np.nan]), ValueError, "out of range"),
        (lambda: random.bernoulli(KEY, 1.5), ValueError, "out of range"),
        (lambda: random.randint(KEY, [], 3, 3), ValueError, "out of range"),
        (lambda: random.randint(KEY, [9], 0, 2**40, "int32"), OverflowError, "fit"),
        (lambda: random.categorical(KEY, [-np.inf, -np.inf]), ValueError, "out of range"),
        (lambda: random.choice(KEY, 3, [4], replace=False), ValueError, "4 of 3"),
        (lambda: random.choice(KEY, 3, [2], replace=False, p=[1.0, 0, 0]), ValueError, "out of range"),
        (lambda: func.jit(random.permutation)(KEY, 3), TypeError, "static"),
    ],
)
def test_a_mistake_says_what_to_do(call, error, message):
    with pytest.raises(error, match=message):
        call()
