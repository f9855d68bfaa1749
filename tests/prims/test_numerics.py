"""Derivatives in the tails, close to zero and at other trouble spots, by their relative error against mpmath."""

import functools
import math

import mpmath as mp
import numpy as np
import pytest
from helpers import TOLERANCES, dtypes, engines, modes, run

import staticad as sd

F = sd.nn.functional
ORDERS = 3
TINY, MODEST, HUGE = [1e-30, -1e-9], [-25, -9.5, 0.25, 9.5, 25], [1e9, -1e12, 1e25]
EDGE = [1 - 2.0**-20, -1 + 2.0**-20]


def softplus(x):
    return mp.log1p(mp.exp(x))


def pair(x, other):
    return sd.stack([x, sd.full_like(x, other)], -1)


ROWS = {
    "exp": (sd.exp, mp.exp, TINY + MODEST),
    "expm1": (sd.expm1, mp.expm1, TINY + MODEST),
    "log": (sd.log, mp.log, [1e-9, 1 + 2.0**-20, 1e9, 1e25]),
    "log1p": (sd.log1p, mp.log1p, [*TINY, *EDGE, 1e25]),
    "sqrt": (sd.sqrt, mp.sqrt, [1e-12, 1e12, 1e30]),
    "rsqrt": (sd.rsqrt, lambda x: 1 / mp.sqrt(x), [1e-9, 1e9, 1e24]),
    "reciprocal": (sd.reciprocal, lambda x: 1 / x, [1e-9, *HUGE]),
    "small_quotient": (lambda x: 2.0**-80 / x, lambda x: mp.mpf(2) ** -80 / x, [1e-25, 1e-14]),
    "large_quotient": (lambda x: 2.0**100 / x, lambda x: mp.mpf(2) ** 100 / x, [1e15, 1e25]),
    "power": (lambda x: x**2.5, lambda x: x**2.5, [1e-12, 1e12]),
    "sin": (sd.sin, mp.sin, TINY + HUGE),
    "cos": (sd.cos, mp.cos, TINY + HUGE),
    "tan": (sd.tan, mp.tan, [*TINY, 1.5703125, 1e9]),
    "asin": (sd.asin, mp.asin, TINY + EDGE),
    "acos": (sd.acos, mp.acos, TINY + EDGE),
    "atan": (sd.atan, mp.atan, TINY + HUGE),
    "atan2": (lambda x: sd.atan2(x, 2.0), lambda x: mp.atan2(x, 2), TINY + HUGE),
    "hypot": (lambda x: sd.hypot(x, 2.0), lambda x: mp.hypot(x, 2), TINY + HUGE),
    "sinh": (sd.sinh, mp.sinh, TINY + MODEST),
    "cosh": (sd.cosh, mp.cosh, TINY + MODEST),
    "tanh": (sd.tanh, mp.tanh, TINY + MODEST),
    "asinh": (sd.asinh, mp.asinh, TINY + HUGE),
    "acosh": (sd.acosh, mp.acosh, [1 + 2.0**-20, 1e9, 1e25]),
    "atanh": (sd.atanh, mp.atanh, TINY + EDGE),
    "erf": (sd.erf, mp.erf, [*TINY, -8.5, 6]),
    "erfc": (sd.erfc, mp.erfc, [*TINY, -8.5, 6]),
    "lgamma": (sd.lgamma, lambda x: mp.log(abs(mp.gamma(x))), [1e-9, -2.25, 0.25, 30, 1e9]),
    "sinc": (sd.sinc, lambda x: mp.sinc(mp.pi * x), [*TINY, 0.875, 0.9375, 30.25, -1000.75]),
    "logit": (sd.logit, lambda x: mp.log(x / (1 - x)), [1e-9, 0.5 + 2.0**-6, EDGE[0]]),
    "sigmoid": (sd.sigmoid, mp.sigmoid, TINY + MODEST),
    "log_sigmoid": (F.log_sigmoid, lambda x: -softplus(-x), TINY + MODEST),
    "softplus": (lambda x: F.softplus(x, threshold=100), softplus, TINY + MODEST),
    "softsign": (F.softsign, lambda x: x / (1 + abs(x)), TINY + HUGE),
    "elu": (F.elu, lambda x: x if x > 0 else mp.expm1(x), TINY + MODEST),
    "silu": (F.silu, lambda x: x * mp.sigmoid(x), TINY + MODEST),
    "mish": (F.mish, lambda x: x * mp.tanh(softplus(x)), TINY + MODEST),
    "gelu": (F.gelu, lambda x: x * mp.ncdf(x), [*TINY, -6, 0.25, 6]),
    "logaddexp": (lambda x: sd.logaddexp(x, 0.5), lambda x: 0.5 + softplus(x - 0.5), MODEST),
    "logsumexp": (lambda x: sd.logsumexp(pair(x, 0), -1), softplus, MODEST),
    "softmax": (lambda x: F.softmax(pair(x, 0))[:, 0], mp.sigmoid, MODEST),
    "log_softmax": (lambda x: F.log_softmax(pair(x, 0))[:, 0], lambda x: -softplus(-x), MODEST),
    "logistic_loss": (
        lambda x: F.binary_cross_entropy_with_logits(x, sd.ones_like(x), reduction="none"),
        lambda x: softplus(-x),
        MODEST,
    ),
}


@functools.cache
def exact_orders(name, dtype):
    _, exact, points = ROWS[name]
    with mp.workdps(100):
        step = mp.mpf(10) ** -45
        return np.array(
            [list(map(float, mp.diffs(exact, p, ORDERS, h=step))) for p in np.array(points, dtype).tolist()]
        )


@engines
@modes
@dtypes
@pytest.mark.parametrize("name", ROWS)
def test_relative_accuracy(name, dtype, prim, engine):
    function, _, points = ROWS[name]

    def orders(x):
        ys = [function(x)]
        for _ in range(ORDERS):
            ys.append(sd.autograd.grad(ys[-1], x))
        return ys

    got = np.array(run(orders, np.array(points, dtype), prim=prim, engine=engine), "float64").T
    want, limits = exact_orders(name, dtype), np.finfo(dtype)
    fits = np.abs(want) < float(limits.max)
    np.testing.assert_allclose(got[fits], want[fits], TOLERANCES["exact"][dtype], max(float(limits.tiny), 1e-130))


def total(values):
    return mp.log(mp.fsum(map(mp.exp, values)))


def entropy(p):
    return -sd.sum(sd.where(p > 0, p * sd.log(p), 0))


def matrix(x):
    return mp.matrix(np.reshape(x, (math.isqrt(len(x)), -1)).tolist())


MASK = np.array([0, -np.inf, 0])
SINGULAR = [1.0, 2, 3, 4, 5, 6, 7, 8, 9]
# A function of a vector, the same for mpmath, and a point at which a careless rule gives a wrong derivative.
TROUBLE = {
    "negative_base": (lambda x: sd.sum(x ** np.array([4.0, -3.0])), lambda a, b: a**4 + b**-3, [-0.75, -2]),
    "zero_base": (lambda x: x[0] ** 3 * x[1] ** x[2], lambda a, b, c: a**3 * b**c, [0, 2, 0]),
    "untaken_root": (lambda x: sd.where(x[0] > 0, sd.sqrt(x[0] * x[1]), x[1] ** 3), lambda a, b: b**3, [-1, 2]),
    "untaken_overflow": (lambda x: sd.minimum(sd.exp(x[0] * x[1]), x[0] * x[1]), lambda a, b: a * b, [40, 30]),
    "masked_entropy": (
        lambda x: entropy(F.softmax(x + MASK)),
        lambda a, b, c: total([a, c]) - (a - c) * mp.sigmoid(a - c) - c,
        [0.5, 1, -1],
    ),
    "masked_total": (lambda x: sd.logsumexp(x + MASK), lambda a, b, c: total([a, c]), [2, 7, 1.5]),
    "dead_group": (lambda x: sd.logaddexp(sd.logsumexp(x[:1] - np.inf), x[1] ** 3), lambda a, b: b**3, [1, 2]),
    "dominant_logit": (lambda x: F.log_softmax(x)[1], lambda *x: x[1] - total(x), [-1, 50, 2]),
    "dominant_class": (lambda x: F.softmax(x)[1], lambda *x: mp.exp(x[1] - total(x)), [-1, 50, 2]),
    "huge_logits": (sd.logsumexp, lambda *x: total(x), [2.0**52, 2.0**52 + 1]),
    "wide_gap": (lambda x: sd.logaddexp(x[0], x[1]), lambda *x: total(x), [70, -20]),
    "zero_factors": (sd.prod, lambda *x: mp.fprod(x), [3, 0, -2, 0]),
    "running_zeros": (lambda x: sd.sum(sd.cumprod(x, 0)), lambda a, b, c: a + a * b + a * b * c, [0, 3, 0]),
    "singular": (lambda x: sd.linalg.det(x.reshape([3, 3])), lambda *x: mp.det(matrix(x)), SINGULAR),
    "log_determinant": (
        lambda x: sd.linalg.slogdet(x.reshape([2, 2]))[1],
        lambda *x: mp.log(-mp.det(matrix(x))),
        [1, 3, 2, 1],
    ),
    "tiny_norm": (lambda x: sd.norm(x * 2.0**-600) * 2.0**600, mp.hypot, [5, -12]),
    "huge_norm": (lambda x: sd.norm(x * 2.0**600, 3) * 2.0**-600, lambda a, b: mp.cbrt(a**3 - b**3), [5, -12]),
    "tiny_angle": (lambda x: sd.atan2(*(x * 2.0**-200)), mp.atan2, [5, -12]),
    "repeated_index": (lambda x: sd.prod(x[[1, 1, 0, 1]]), lambda a, b: a * b**3, [2, -3]),
    "empty_broadcast": (lambda x: sd.sum(x[:, None] * np.ones(0)) + x[0] * x[1], lambda a, b: a * b, [2, 3]),
}


@engines
@modes
@pytest.mark.parametrize("name", TROUBLE)
def test_gradient_and_hessian_at_a_trouble_spot(name, prim, engine):
    function, exact, point = TROUBLE[name]
    got = run(
        lambda x: [sd.Jacobian(function, x)[0], sd.Hessian(function, x)[:]],
        np.array(point, float),
        prim=prim,
        engine=engine,
    )
    unit = np.eye(len(point), dtype=int)
    with mp.workdps(120):
        gradient = [float(mp.diff(exact, point, row.tolist())) for row in unit]
        hessian = [[float(mp.diff(exact, point, (row + column).tolist())) for column in unit] for row in unit]
    for value, want in zip(got, (gradient, hessian), strict=True):
        np.testing.assert_allclose(value, want, TOLERANCES["exact"]["float64"], 1e-100)


@engines
@modes
def test_whole_powers_at_zero_to_any_order(prim, engine):
    def orders(x, exponents):
        ys = [x**exponents + x**2]
        for _ in range(4):
            ys.append(sd.autograd.grad(ys[-1], x))
        return ys

    got = run(orders, np.zeros(5), np.arange(5.0), prim=prim, engine=engine)
    np.testing.assert_array_equal(got, np.diag([1, 1, 2, 6, 24]) + np.array([[0], [0], [2], [0], [0]]))


@engines
@pytest.mark.parametrize(
    "nothing",
    [
        lambda x: sd.where(x > 0, sd.sqrt(x), 0.0)[:, None][:, 1:],
        lambda x: sd.sqrt(x)[:, None] * np.ones(0),
        lambda x: sd.sqrt(x)[:, None] @ np.ones((1, 0)),
        lambda x: sd.sqrt(sd.sum(x[:0])),
    ],
)
def test_no_slope_passes_through_an_empty_array(nothing, engine):
    def derivatives(x):
        y = sd.sum(nothing(x))
        return [sd.autograd.grad(y, x), sd.autograd.forward_grad(y, x), sd.Hessian(lambda x: sd.sum(nothing(x)), x)[:]]

    for derivative in run(derivatives, np.array([-1.0, 0.0]), engine=engine):
        np.testing.assert_array_equal(derivative, 0)
