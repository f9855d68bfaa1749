"""Linear algebra at the points where its usual derivative formulas break down."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, engines, random, run

import staticad as sd

ad, linalg = sd.autograd, sd.linalg


@engines
@pytest.mark.parametrize(("n", "rank"), [(3, 0), (4, 2), (6, 6), (6, 5), (6, 4), (6, 3), (7, 0)])
@pytest.mark.sampled("n")
def test_a_determinant_to_third_order_at_any_rank(n, rank, engine):
    a, direction = random(n, rank, low=-1) @ random(rank, n, low=-1), random(n, n, seed=1, low=-1)

    def derivatives(t):
        orders = [linalg.det(a + t * direction)]
        for _ in range(3):
            orders.append(ad.grad(orders[-1], t))
        return orders

    # det(a + t d) is a polynomial, whose coefficient k sums over the ways to take k rows from d.
    def coefficient(k):
        rows = np.arange(n)[:, None]
        return sum(
            np.linalg.det(np.where(np.isin(rows, taken), direction, a)) for taken in itertools.combinations(range(n), k)
        )

    assert_close(
        run(derivatives, np.array(0.0), engine=engine),
        [coefficient(k) * factorial for k, factorial in enumerate([1, 1, 2, 6])],
    )


@engines
def test_values_stay_differentiable_where_vectors_are_not(engine):
    by_eigenvalues, by_singular_values = run(
        lambda x: [ad.grad(f(x) ** 2, x) for f in (linalg.eigvalsh, linalg.svdvals)], np.eye(3), engine=engine
    )
    assert_close([by_eigenvalues, by_singular_values], [2 * np.eye(3)] * 2)


@engines
@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky])
def test_a_bad_matrix_gives_nan_and_spoils_no_other(function, engine):
    def guarded(x):
        y = function(x)
        return [y, ad.grad(sd.where(x[:, :1, :1] > 0, y, 0.0), x)]

    y, gradient = run(guarded, np.stack([np.eye(2), np.zeros((2, 2))]), engine=engine, any_batch=True)
    assert np.isnan(y[1]).all() and np.isfinite(y[0]).all()
    assert np.isfinite(gradient).all() and gradient[0].any() and not gradient[1].any()
