"""What contributes nothing passes no NaN on: a batch without rows, and a constant zero in a sparse Jacobian."""

import numpy as np
import pytest
from helpers import assert_close, build, engines, random, run

import staticad as sd
from staticad import func
from staticad.static.nn import cond

ad = sd.autograd


@func.custom_vjp
def clipped_scale(x, w):
    return x * w


clipped_scale.defvjp(lambda x, w: (x * w, (x, w)), lambda xw, g: (g * xw[1], sd.clip(sd.sum(g * xw[0]), -1, 1)))

# Each is a sum over the rows of x, with an infinite slope at w = 0 before or after it.
OVER_ROWS = {
    "sum": lambda x, w: sd.sum(x * sd.sqrt(w)),
    "root of a sum": lambda x, w: sd.sqrt(sd.sum(x * w)),
    "product": lambda x, w: sd.sum(sd.tanh(x @ (sd.sqrt(w) * np.ones((3, 2))))),
    "gram": lambda x, w: sd.sum(sd.sqrt(x.T @ (x * w))),
    "two unknown axes": lambda x, w: sd.sum(x @ x.T * sd.log(w)),
    "in a loop": lambda x, w: sd.scan(lambda c, _: (c + sd.sum(x * sd.sqrt(w)), None), 0 * w, length=2)[0],
    "a loop over them": lambda x, w: sd.scan(lambda c, row: (c + row.sum() * sd.sqrt(w), None), 0 * w, x)[0],
    "in a branch": lambda x, w: cond(w < 1, lambda: sd.sum(x * sd.sqrt(w)), lambda: w),
    "mapped": lambda x, w: func.vmap(lambda row: sd.sum(row * sd.sqrt(w)))(x).sum(),
}


@engines
@pytest.mark.parametrize("name", OVER_ROWS)
def test_no_rows_contribute_nothing(name, engine):
    def derivatives(x, w):
        y = OVER_ROWS[name](x, w) + w * w + w
        first = [mode(y, w) for mode in (ad.grad, ad.forward_grad)]
        return [*first, *(mode(slope, w) for slope in first for mode in (ad.grad, ad.forward_grad))]

    got = run(derivatives, np.ones((0, 3)), np.array(0.0), engine=engine, any_batch=True)
    assert_close(got, [1.0, 1, 2, 2, 2, 2])


def test_no_rows_under_a_rule_that_is_not_linear():
    def gradient(x, w):
        return ad.grad(sd.sum(clipped_scale(x, sd.sqrt(w))) + w, w)

    assert run(gradient, np.ones(0), np.array(0.0), any_batch=True) == 1


def test_a_column_of_a_solution_that_is_not_used():
    a, b = np.array([[2.0, 1], [1, 3]]), np.array([[1.0, 0], [4, 0]])
    got = func.grad(lambda b: sd.linalg.solve(a, sd.sqrt(b))[:, 0].sum())(b)
    assert_close(got, [[0.2, 0], [0.05, 0]])


def test_one_row_still_shows_an_infinite_slope():
    assert (
        run(lambda x, w: ad.grad(OVER_ROWS["sum"](x, w), w), np.ones((1, 3)), np.array(0.0), any_batch=True) == np.inf
    )


def test_a_training_gradient_keeps_its_one_region():
    def gradients(x):
        weights = [sd.to_tensor(random(*shape)) for shape in [(2, 16), (16, 16), (16, 1)]]
        u = sd.tanh(sd.tanh(x @ weights[0]) @ weights[1]) @ weights[2]
        return ad.grad(sd.mean((ad.laplacian(u, x) + u) ** 2), weights)

    program, outputs = build(gradients, random(4, 2), any_batch=True)
    text = sd.Executor().explain(program, outputs)
    assert text.count("region") == 1


BAND = 2 * np.eye(40) - np.eye(40, k=1)
AROUND = {
    "alone": lambda f, x: f(x),
    "beside a loop": lambda f, x: sd.scan(lambda c, _: (c * 0, None), x, length=2)[0] + f(x),
    "beside a root of zero": lambda f, x: f(x) + sd.sqrt(0 * x[::-1]),
    "in a loop": lambda f, x: sd.scan(lambda c, _: (c + f(x) / 2, None), 0 * x, length=2)[0],
    "in a branch": lambda f, x: cond(x[0] < 1, lambda: f(x), lambda: x),
    "in a checkpoint": lambda f, x: func.checkpoint(f)(x),
}


@engines
@pytest.mark.parametrize("name", AROUND)
def test_a_constant_zero_keeps_an_infinite_slope_from_other_entries(name, engine):
    x = np.arange(40.0)
    got = run(
        lambda x: ad.Jacobian(lambda x: AROUND[name](lambda x: BAND @ sd.sqrt(x), x), x).sparse(), x, engine=engine
    )
    assert got.nnz == 79
    assert_close(got.toarray()[:, 1:], BAND[:, 1:] * 0.5 / np.sqrt(x[1:]))
    assert got[0, 0] == np.inf
