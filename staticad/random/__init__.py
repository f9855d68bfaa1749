"""Random numbers as pure functions of a key, with JAX's names and signatures. The same key gives the same numbers."""

from staticad.random._continuous import (
    beta,
    cauchy,
    chisquare,
    dirichlet,
    exponential,
    gamma,
    gumbel,
    laplace,
    loggamma,
    logistic,
    lognormal,
    multivariate_normal,
    normal,
    t,
    truncated_normal,
    uniform,
)
from staticad.random._counts import bernoulli, binomial, poisson, rademacher, randint
from staticad.random._keys import PRNGKey, fold_in, key, split
from staticad.random._picks import categorical, choice, permutation

__all__ = [
    "PRNGKey",
    "bernoulli",
    "beta",
    "binomial",
    "categorical",
    "cauchy",
    "chisquare",
    "choice",
    "dirichlet",
    "exponential",
    "fold_in",
    "gamma",
    "gumbel",
    "key",
    "laplace",
    "loggamma",
    "logistic",
    "lognormal",
    "multivariate_normal",
    "normal",
    "permutation",
    "poisson",
    "rademacher",
    "randint",
    "split",
    "t",
    "truncated_normal",
    "uniform",
]
