"""A call that has been seen before is recorded just as it was the first time."""

import numpy as np
import pytest

import staticad as sd
from staticad import func


def test_calls_that_only_look_alike_stay_apart():
    def f(x, narrow, number):
        return [x[1], x[1, None], x[1:], x[:1], x * 2, narrow * 2, x * x, narrow * x, narrow * number]

    arguments = np.array([1.0, 2]), np.float32([3, 4]), 2.0
    expected = 2 * f(*arguments)
    for got, want in zip(func.jit(lambda *xs: f(*xs) + f(*xs))(*arguments), expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_array_equal(got, want)


def test_a_view_is_read_as_it_is_now():
    def f(x):
        view = x[:1]
        before = view + 1.0
        x[0] = 5.0
        return before, view + 1.0

    np.testing.assert_array_equal(func.jit(f)(np.zeros(2)), [[1], [6]])


def test_a_variable_of_another_program_is_still_refused():
    with sd.program_guard(sd.Program()):
        x = sd.data("x", [2], "float64")
        sd.sin(x)
    with sd.program_guard(sd.Program()), pytest.raises(ValueError, match="another Program"):
        sd.sin(x)
