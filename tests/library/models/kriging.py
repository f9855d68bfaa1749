"""The negative log marginal likelihood of a Gaussian process, as a function of its hyperparameters."""

import numpy as np
import scipy.linalg as la

START = np.array([0.1, -0.3, 0.2, -1.5])
RANDOM = np.random.default_rng(1)
X = RANDOM.uniform(size=(25, 2))
Y = np.sin(4 * X[:, 0]) * X[:, 1] + 0.1 * RANDOM.normal(size=25)


def matern(a, b, lengths):
    a, b = np.atleast_2d(a) / lengths, np.atleast_2d(b) / lengths
    squares = np.sum(a**2, axis=1)[:, None] + np.sum(b**2, 1) - 2 * np.dot(a, b.T)
    r = np.sqrt(5 * np.clip(squares, 1e-12, None))
    return (1 + r + r**2 / 3) * np.exp(-r)


def model(theta):
    amplitude, *lengths, noise = np.exp(theta)
    k = amplitude * matern(X, X, np.array(lengths))
    k[np.diag_indices_from(k)] += noise**2
    factor = la.cholesky(k, lower=True)
    y = (Y - Y.mean()) / Y.std()
    alpha = la.cho_solve((factor, True), y)
    return 0.5 * np.dot(y, alpha) + np.log(np.diag(factor)).sum() + 0.5 * y.size * np.log(2 * np.pi)
