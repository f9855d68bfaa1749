"""Repeated eigenvalues and extreme determinants give the right number, or one that is not finite."""

import math

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_close, engines, random, run

import staticad as sd

ad, linalg = sd.autograd, sd.linalg


def along(function, at, direction, order, engine):
    """`function(at + t * direction)` and its derivatives by `t`, at zero."""

    def orders(t, at, direction):
        ys = [function(at + t * direction)]
        for _ in range(order):
            ys.append(ad.forward_grad(ys[-1], t))
        return ys

    return run(orders, np.zeros((), at.dtype), at, direction.astype(at.dtype), engine=engine)


def with_spectrum(values, dtype="float64"):
    rotation = np.linalg.qr(random(len(values), len(values), low=-1))[0]
    return ((rotation * values) @ rotation.T).astype(dtype)


SYMMETRIC = random(4, 4, seed=1) + random(4, 4, seed=1).T


@engines
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("values", [linalg.eigvalsh, linalg.svdvals])
def test_values_that_differ_by_rounding_alone(values, dtype, engine):
    at = with_spectrum([1, 1, 1, 3], dtype)
    _, first, second = along(lambda a: sd.sum(values(a) ** 2), at, SYMMETRIC, 2, engine)
    each = along(lambda a: sd.sort(values(a)), at, SYMMETRIC, 2, engine)[2]
    assert first == pytest.approx(2 * np.sum(at * SYMMETRIC), rel=1e-5)
    assert second == pytest.approx(2 * np.sum(SYMMETRIC**2), rel=1e-5)
    assert np.isnan(each).tolist() == [True, True, True, False]


def test_a_sum_that_splits_a_tie_has_only_the_conventional_slope():
    _, first, second = along(lambda a: sd.sum(linalg.eigvalsh(a)[:2]), np.diag([1.0, 2, 2, 3]), np.eye(4), 2, "numpy")
    assert first == 2 and np.isnan(second)


@engines
def test_only_the_vectors_of_repeated_values_lose_their_derivative(engine):
    at = with_spectrum([1, 1, 2, 3])
    _, slopes = along(lambda a: linalg.eigh(a)[1] ** 2, at, SYMMETRIC, 1, engine)
    squares = [np.linalg.eigh(at + t * SYMMETRIC)[1] ** 2 for t in (1e-6, -1e-6)]
    assert np.isnan(slopes[:, :2]).all()
    assert_close(slopes[:, 2:], (squares[0] - squares[1])[:, 2:] / 2e-6, 1e-7)


@pytest.mark.parametrize("at", [with_spectrum([1, 1 + 1e-8, 2, 3]), np.diag([1e-30, 2e-30, 1e-15, 1])])
def test_close_values_that_can_be_told_apart_keep_their_derivatives(at):
    second = along(lambda a: sd.sum(linalg.eigvalsh(a) ** 2), at, SYMMETRIC, 2, "numpy")[2]
    assert second == pytest.approx(2 * np.sum(SYMMETRIC**2), rel=1e-6)


@pytest.mark.parametrize("gap", [0, 1e-15, 1e-13, 1e-11, 1e-9])
def test_a_narrow_gap_gives_no_noise(gap):
    at = with_spectrum([1, 1 + gap, 2, 3])
    second = along(lambda a: sd.sum(linalg.eigvalsh(a) ** 3), at, SYMMETRIC, 2, "numpy")[2]
    assert second == pytest.approx(6 * np.trace(at @ SYMMETRIC @ SYMMETRIC), rel=1e-6)


def test_the_nuclear_norm_of_a_tall_matrix_that_has_lost_a_rank():
    at = random(4, 1) @ random(1, 2)
    assert np.isnan(along(lambda a: linalg.norm(a, "nuc"), at, random(4, 2, seed=1), 2, "numpy")[2])


@engines
@pytest.mark.parametrize(
    "scales",
    [[1e200, 1e200, 1e-200, 1e-200], [1e-200, 1e-200, 1e200, 1e100], [1e-200, 1e300, 1e-200], [1e250, 1e-250, 1e250]],
)
def test_a_small_determinant_of_badly_scaled_rows_or_columns(scales, engine):
    a, scales = random(len(scales), len(scales), low=-1), np.array(scales)
    stack = np.stack([a * scales, a * scales[:, None], np.diag(scales), a])
    product = float(mp.fprod(scales))
    want = [np.linalg.det(a) * product] * 2 + [product, np.linalg.det(a)]
    np.testing.assert_allclose(run(linalg.det, stack, engine=engine), want, 1e-13)


def test_the_gradient_of_a_determinant_whose_minors_or_value_do_not_fit():
    stack = np.stack([np.diag([1e200, 1e200, 1e-200, 1e-200]), 1e-100 * np.eye(4), 1e100 * np.eye(4)])
    want = [np.diag([1e-200, 1e-200, 1e200, 1e200]), 1e-300 * np.eye(4), 1e300 * np.eye(4)]
    np.testing.assert_allclose(run(lambda a: ad.grad(linalg.det(a), a), stack, engine="numpy"), want, 1e-13)


@engines
def test_float32_tetrahedra_far_from_the_origin(engine):
    a = np.concatenate([np.ones((50, 4, 1)), 1e4 + random(50, 4, 3)], 2).astype("float32")
    with mp.workdps(50):
        want = [float(mp.det(mp.matrix(each.tolist()))) for each in a]
    np.testing.assert_allclose(run(linalg.det, a, engine=engine), want, 1e-4)


@pytest.mark.parametrize("at", [np.zeros((5, 5)), random(6, 1) @ random(1, 6)])
def test_a_determinant_that_has_lost_five_ranks(at):
    n = len(at)
    got = along(linalg.det, at, np.eye(n), 5, "numpy")
    want = np.poly(-at)[::-1] * [math.factorial(k) for k in range(n + 1)]
    np.testing.assert_allclose(got[:5], want[:5], atol=1e-11)
    assert not np.isfinite(got[5])
