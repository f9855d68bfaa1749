"""`quad`, against closed forms."""

import math

import numpy as np
import pytest
import scipy.special

from staticad import func
from staticad.scipy.integrate import quad

slow = pytest.mark.exhaustive


def period(angle):
    return np.sqrt(2) * scipy.special.ellipk(np.sin(angle / 2) ** 2)


@pytest.mark.parametrize(
    ("integral", "exact"),
    [
        pytest.param(
            lambda p: quad(lambda x: x**3 / np.expm1(x / p), 0, np.inf), lambda p: (np.pi * p) ** 4 / 15, marks=slow
        ),
        pytest.param(lambda p: quad(lambda x: 1 / np.sqrt(np.cos(x) - np.cos(p)), 0, p), period, marks=slow),
        (lambda p: quad(lambda x: np.where(x < p, x, 2.0), 0, 1), lambda p: p * p / 2 + 2 * (1 - p)),
        pytest.param(lambda p: quad(np.exp, p, -np.inf), lambda p: -np.exp(p), marks=slow),
        pytest.param(lambda p: quad(lambda x: x**-1.5, p, np.inf), lambda p: 2 / np.sqrt(p), marks=slow),
        pytest.param(lambda p: quad(lambda x: np.log(p * x), 0, 1), lambda p: np.log(p) - 1, marks=slow),
        pytest.param(
            lambda p: quad(lambda x, k: np.exp(1j * k * x - x * x), -np.inf, np.inf, p, complex_func=True),
            lambda p: np.sqrt(np.pi) * np.exp(-p * p / 4),
            marks=slow,
        ),
    ],
)
def test_value_error_and_slope(integral, exact):
    (value, error), (slope, _) = func.jvp(integral, [np.float64(0.7)], [np.float64(1)])
    assert abs(value - exact(0.7)) <= error < 1e-7
    np.testing.assert_allclose(slope, (exact(0.70001) - exact(0.69999)) / 2e-5, rtol=1e-6)


@slow
def test_divergence_is_nan_in_its_own_row():
    area = func.value_and_grad(lambda p: quad(lambda x: x**-p, 1, np.inf)[0])
    np.testing.assert_allclose(func.vmap(area)(np.array([1.0, 3.0])), [[np.nan, 0.5], [np.nan, -0.25]], rtol=1e-7)


def test_an_integral_of_plain_values_is_scipys():
    assert func.grad(lambda p: p * quad(math.sin, 0, math.pi, points=[1])[0])(1.0) == pytest.approx(2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda p: quad(np.exp, 0, p, weight="cos", wvar=1), "weight is not built"),
        (lambda p: quad(lambda x: 1j * p, 0, 1), "complex_func"),
        (lambda p: quad(lambda x: [p, x], 0, 1), "one number"),
    ],
)
def test_what_is_refused(call, words):
    with pytest.raises(TypeError, match=words):
        func.jit(call)(1.0)
