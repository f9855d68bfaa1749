"""Jacobians of many residuals by many weights, which visit each row of the batch once."""

import numpy as np
import pytest
from helpers import assert_close, build, dtypes, feed, random

import staticad as sd
from staticad import func

BY_ELEMENTS = "on its own row"


def network(w, x):
    return sd.tanh(x @ w[:48].reshape([2, 24]) + w[48:72]) @ w[72:]


def slopes(w, x):
    return func.vmap(func.grad(lambda point: network(w, point)))(x)


def with_nan_in_one_row(w, x):
    y = network(w, x)
    return sd.where(y > 0, sd.sqrt(y), y) * sd.sqrt(x[:, 0] - x[:, 0].min() - 1e-4)


RESIDUALS = {
    "plain": (network, 70, True),
    "tall": (network, 300, True),
    "slopes": (slopes, 40, True),
    "several": (lambda w, x: [network(w, x), 0.1 * w[:5], network(w, x[:3]) * sd.detach(w[0])], 70, True),
    "differences": (lambda w, x: sd.diff(network(sd.exp(-w), x)), 70, True),
    "nan": (with_nan_in_one_row, 70, True),
    "tall and shared": (lambda w, x: network(sd.exp(-w), x), 300, False),
    "centred": (lambda w, x: network(w, x) - network(w, x).mean(), 70, False),
    "looped": (lambda w, x: sd.scan(lambda c, y: (sd.sin(c) + y, c), w[0], network(w, x))[1], 70, False),
}


@dtypes
@pytest.mark.parametrize("name", RESIDUALS)
@pytest.mark.sampled("name")
def test_against_the_plain_sweep(name, dtype):
    residuals, rows, is_by_elements = RESIDUALS[name]
    arrays = [random(96, low=-1, high=1).astype(dtype), random(rows, 2).astype(dtype)]
    program, blocks = build(lambda w, x: sd.tree.leaves(func.jacrev(residuals)(w, x)), *arrays)
    assert (BY_ELEMENTS in sd.Executor().explain(program, blocks)) == is_by_elements
    results = (sd.Executor(engine=engine).run(program, feed(*arrays), blocks) for engine in ("native", "numpy"))
    for got, want in zip(*results, strict=True):
        assert got.dtype == dtype
        assert_close(got, want)


def test_one_that_is_differentiated_by_a_value_on_the_way():
    def slope(w, x):
        hidden = sd.tanh(x @ w)
        return sd.autograd.grad(sd.sum(sd.Jacobian(lambda w: sd.sum(hidden * (x @ w), 1), w)[:] ** 2), hidden)

    w, x = random(2, 40), random(70, 2)
    program, y = build(slope, w, x)
    assert_close(sd.Executor().run(program, feed(w, x), [y])[0], 2 * np.tanh(x @ w) * (x * x).sum(1, keepdims=True))
