"""The negative log-posterior of a censored regression with counts beside it, as a function of its parameters."""

import numpy as np
from scipy import special, stats

START = np.array([0.3, -0.2, 0.5, -0.1, 0.8])
RANDOM = np.random.default_rng(3)
COVARIATES, TIMES = RANDOM.normal(size=(40, 2)), RANDOM.lognormal(size=40)
CENSORED, COUNTS = RANDOM.random(40) < 0.3, RANDOM.poisson(3, 40)


def model(theta):
    beta, sigma, shape = theta[:3], np.exp(theta[3]), np.exp(theta[4])
    design = np.column_stack([np.ones(len(TIMES)), COVARIATES])
    mu = design @ beta
    seen = stats.norm.logpdf(np.log(TIMES[~CENSORED]), loc=mu[~CENSORED], scale=sigma)
    unseen = stats.norm(mu[CENSORED], sigma).logsf(np.log(TIMES[CENSORED]))
    p = special.expit(np.log(shape) - mu)
    counts = special.gammaln(COUNTS + shape) - special.gammaln(shape) - special.gammaln(COUNTS + 1)
    counts += shape * np.log(p) + special.xlog1py(COUNTS, -p)
    prior = stats.t.logpdf(beta, df=4, scale=2.5).sum() + stats.gamma.logpdf(shape, 2, scale=2)
    return -(seen.sum() + unseen.sum() + counts.sum() + prior)
