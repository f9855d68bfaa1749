"""Likelihoods and least squares. `gmm_wide`, `llsq` and `lse` follow the descriptions of the GradBench suite."""

from functools import partial

import numpy as np

from tools.bench.task import Workload

WITH_TORCH = ["jax", "torch:eager", "torch:compiled"]


def mixture_inputs(rng, points, k=25, d=10):
    return [rng.normal(size=shape) * 0.3 for shape in [(points, d), (k,), (k, d), (k, d), (k, d, d)]]


def mixture(lib, *arrays):
    def likelihood(x, alpha, means, log_diagonals, lower):
        centred = x[:, None, :] - means[None, :, :]
        whitened = lib.exp(log_diagonals) * centred + lib.einsum("kij,nkj->nki", lib.tril(lower, -1), centred)
        scores = alpha + lib.sum(log_diagonals, 1) - 0.5 * lib.sum(whitened * whitened, 2)
        return lib.sum(lib.logsumexp(scores, 1)) - x.shape[0] * lib.logsumexp(alpha, 0)

    if lib.name == "jax":
        return lib.jit(lib.grad(likelihood, (1, 2, 3, 4)), *arrays)
    return lib.graph(lambda x, *parameters: lib.gradients(likelihood(x, *parameters), list(parameters)), *arrays)


def wide_mixture_inputs(rng, points, k=100, d=64):
    alpha, means, log_diagonals = rng.normal(size=k), rng.random((k, d)), rng.normal(size=(k, d))
    return alpha, means, log_diagonals, rng.normal(size=(k, d * (d - 1) // 2)), rng.normal(size=(points, d))


def wide_mixture(lib, *arrays):
    """With a Wishart prior, and triangular factors that are packed by columns."""

    def posterior(alpha, means, log_diagonals, packed, x):
        n, d = x.shape
        columns, rows = np.triu_indices(d, 1)
        place = np.diag(np.arange(d))
        place[rows, columns] = d + np.arange(len(rows))
        factors = lib.concat([lib.exp(log_diagonals), packed], 1)[:, place] * np.tri(d)
        whitened = lib.einsum("kij,nkj->nki", factors, x[:, None, :] - means)
        scores = alpha + lib.sum(log_diagonals, 1) - lib.sum(whitened**2, 2) / 2
        return lib.sum(lib.logsumexp(scores, 1)) - n * lib.logsumexp(alpha) - lib.sum(factors**2) / 2

    return lib.resident(lib.grad(posterior, (0, 1, 2, 3)), *arrays)


def logistic_inputs(rng, rows):
    return rng.normal(size=(rows, 200)), rng.normal(size=200) * 0.05


def logistic(lib, *arrays):
    def loss(x, w):
        return lib.sum(lib.log1p(lib.exp(-(x @ w)))) + 0.5 * lib.sum(w * w)

    if lib.name == "staticad":
        return lib.graph(lambda x, w: [lib.Hessian(partial(loss, x), w)[:]], *arrays)
    outer = lib.jacfwd if lib.name == "jax" else lib.jacrev
    return lib.jit(lambda x, w: [outer(lib.grad(lambda w: loss(x, w)))(w)], *arrays)


def eight_schools(lib, point):
    effects, errors = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

    def log_density(p):
        tau = lib.exp(p[1])
        misfit = lib.sum(p[2:] ** 2 + ((p[0] + tau * p[2:] - effects) / errors) ** 2)
        return -misfit / 2 - p[0] ** 2 / 50 - lib.log(1 + tau**2 / 25) + p[1]

    if lib.name == "casadi":
        p = lib.SX.sym("p", point.size)
        return lib.buffered([p], [log_density(p), lib.gradient(log_density(p), p)], point)
    return lib.jit(lib.value_and_grad(log_density), point)


def counts_inputs(rng, rows, groups=50):
    features, group_of = rng.normal(size=(rows, 5)), rng.integers(groups, size=rows)
    counts = rng.negative_binomial(4, 0.4, size=rows).astype(float)
    return features, group_of, counts, 0.3 * rng.normal(size=8 + groups)


def negative_binomial(lib, features, group_of, counts, point):
    """The data are constants, as in a sampler's model. CasADi has no lgamma."""

    def log_density(p):
        beta, phi, offsets = p[:5], lib.exp(p[7]), p[8:]
        eta = features @ beta + (p[5] + lib.exp(p[6]) * offsets)[group_of]
        total = lib.logaddexp(eta, p[7])
        terms = lib.lgamma(counts + phi) - lib.lgamma(phi) + phi * (p[7] - total) + counts * (eta - total)
        return lib.sum(terms) - lib.sum(p * p) / 2

    return lib.jit(lib.value_and_grad(log_density), point)


def polynomial_inputs(rng, points):
    """The abscissae are an input, so that no compiler can tabulate their powers beforehand."""
    return rng.random(128), np.linspace(-1, 1, points)


def by_powers(lib, coefficients, t):
    return t[:, None] ** lib.arange(coefficients.shape[0], dtype="float64") @ coefficients


def by_horner(lib, coefficients, t):
    return lib.scan(lambda total, c: (total * t + c, None), lib.zeros_like(t), coefficients, reverse=True)[0]


def polynomial_fit(polynomial, lib, *arrays):
    def misfit(coefficients, t):
        return lib.sum((lib.sign(t) - polynomial(lib, coefficients, t)) ** 2) / 2

    return lib.resident(lib.grad(misfit), *arrays)


def log_sum_exp(lib, x):
    def value(x):
        top = lib.max(x)
        return top + lib.log(lib.sum(lib.exp(x - top)))

    return lib.resident(lib.grad(value), x)


WORKLOADS = [
    Workload(
        "gmm",
        "race",
        "gradient of a mixture of 25 Gaussians, 10,000 points",
        mixture_inputs,
        mixture,
        WITH_TORCH,
        size=10_000,
    ),
    Workload(
        "logistic",
        "race",
        "200 x 200 Hessian of a logistic loss, 2,000 rows",
        logistic_inputs,
        logistic,
        WITH_TORCH,
        size=2000,
    ),
    Workload(
        "nuts_schools",
        "small",
        "log density and gradient of the eight schools",
        lambda rng: [rng.normal(size=10)],
        eight_schools,
        ["jax", "casadi", "casadi:C"],
    ),
    Workload(
        "llsq_horner",
        "small",
        "gradient of a polynomial fit by Horner's rule, 128 terms, 16,392 points",
        polynomial_inputs,
        partial(polynomial_fit, by_horner),
        size=16_392,
    ),
    Workload(
        "llsq_power",
        "large",
        "gradient of a polynomial fit by powers, 128 terms, 16,392 points",
        polynomial_inputs,
        partial(polynomial_fit, by_powers),
        size=16_392,
    ),
    Workload(
        "gmm_wide",
        "large",
        "gradient of a mixture of 100 Gaussians in 64 dimensions, 1,000 points",
        wide_mixture_inputs,
        wide_mixture,
        size=1000,
    ),
    Workload(
        "lse",
        "large",
        "gradient of log-sum-exp from its parts, 1,280,000 numbers",
        lambda rng, count: [rng.uniform(-100, 100, count)],
        log_sum_exp,
        size=1_280_000,
    ),
    Workload(
        "nuts_negbin",
        "large",
        "log density and gradient of 2,000 counts in 50 groups",
        counts_inputs,
        negative_binomial,
        size=2000,
    ),
]
