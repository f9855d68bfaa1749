"""A transform does not change what a function means: random ones are held to plain NumPy, dtypes included."""

import copy

import numpy as np
import pytest
from random_functions import random_function

from staticad import func

CASES = [*((seed, "numpy") for seed in range(60)), *((seed, "native") for seed in range(60, 64))]


def plainly(f, arguments):
    return f(*copy.deepcopy(arguments))


def assert_same(got, want, text):
    assert len(got) == len(want), text
    for i, (a, b) in enumerate(zip(got, map(np.asarray, want), strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"result {i} of\n{text}"
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5, err_msg=f"result {i} of\n{text}")


def check(seed):
    text, f, arguments = random_function(seed)
    want = plainly(f, arguments)
    assert_same(func.jit(f)(*arguments), want, text)

    # The numbers are shared by the rows, since a row of an array would be NumPy's scalar.
    rows = [copy.deepcopy(arguments) for _ in range(2)]
    rows[1][0] = rows[1][0][::-1].copy()
    axes = [0] * 6 + [None, None, 0]
    stacked = [x if axis is None else _stacked(x, y) for x, y, axis in zip(*rows, axes, strict=True)]
    mapped = func.vmap(f, axes)(*stacked)
    assert_same([y[0] for y in mapped], want, text)

    def total(x, s, h, d):
        given = [x, *arguments[1:]]
        given[2], given[6], given[8] = s, h, d
        traced = func.jit(f)(*given)
        return sum(np.sum(y) for y in traced if y.dtype == "float64"), traced

    floats = [arguments[i] for i in (0, 2, 6, 8)]
    (value, results), _ = func.value_and_grad(total, (0, 1, 2, 3), has_aux=True)(*floats)
    assert_same([value, *results], [sum(np.sum(y) for y in want if np.result_type(y) == "float64"), *want], text)


def _stacked(x, y):
    return {key: np.stack([x[key], y[key]]) for key in x} if isinstance(x, dict) else np.stack([x, y])


@pytest.mark.parametrize(("seed", "engine"), CASES)
def test_transforms_agree_with_the_plain_function(seed, engine, monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", engine)
    check(seed)
