"""What derivative calls mean: orders, cuts, intermediates, matrices and masks."""

import mpmath
import numpy as np
import pytest
import scipy.optimize
from helpers import assert_close, assert_matches_differences, engines, modes, random, run

import staticad as sd

ad, F = sd.autograd, sd.nn.functional


@engines
@modes
@pytest.mark.parametrize("steps", ["rrrrr", "fffff", "rfrfr"])
def test_every_mix_of_modes_to_fifth_order(steps, prim, engine):
    def derivative(x):
        y = sd.tanh(x) * sd.exp(-x * x) + F.silu(x) / (1 + x)
        for step in steps:
            y = ad.grad(y, x) if step == "r" else ad.forward_grad(y, x)
        return y

    def exact(x):
        return mpmath.tanh(x) * mpmath.exp(-x * x) + x / (1 + mpmath.exp(-x)) / (1 + x)

    x = random(3)
    with mpmath.workdps(40):
        want = [float(mpmath.diff(exact, mpmath.mpf(value), len(steps))) for value in x]
    assert_close(run(derivative, x, prim=prim, engine=engine, any_batch=True), want)


@engines
@modes
def test_variables_built_alike_are_different_inputs(prim, engine):
    def gradients(x):
        y, z, same = sd.sin(x), sd.sin(x), x + 0
        return [ad.grad(y * y + 5 * z, z), ad.grad(x * same, same), ad.grad(ad.grad(y**2, x), y)]

    x = np.array([0.3])
    assert_close(run(gradients, x, prim=prim, engine=engine), [[5.0], x, 2 * np.cos(x)])


@modes
def test_an_input_that_depends_on_another_passes_the_derivative_on(prim):
    def gradients(x):
        hidden = x * x
        y = hidden * x
        return [*ad.grad(y, [x, hidden]), ad.forward_grad(y, [x, hidden])]

    assert_close(run(gradients, np.array(2.0), prim=prim), [12.0, 2.0, 14.0])


@modes
def test_cuts_count_as_they_stood_at_the_call(prim):
    def gradients(x):
        square = x * x
        y = square * x
        before = ad.grad(y, x)
        square.stop_gradient = True
        during, by_the_cut = ad.grad(y, x), ad.grad(y, square)
        square.stop_gradient = False
        return [before, during, by_the_cut, ad.grad(during, x), sd.static.gradients(y, x, no_grad_set=[square])[0]]

    assert_close(run(gradients, np.array(3.0), prim=prim), [27.0, 9.0, 3.0, 6.0, 9.0])


def test_an_unreached_input_gives_none_from_gradients_and_zeros_elsewhere():
    def gradients(x, y):
        out = x + sd.ones_like(y) + y.detach() + (y > 0).astype("float64")
        assert [g is None for g in sd.static.gradients(out, [x, y])] == [False, True]
        return ad.grad(out, y)

    assert_close(run(gradients, random(2), random(2)), np.zeros(2))


def test_a_closed_over_variable_is_no_argument():
    assert_close(run(lambda x: ad.vjp(lambda a: a * x, x)[1], np.array([3.0])), [3.0])


def two_outputs(np, a, b):
    return [np.sin(a) * b[0], np.sum(a * a) * b]


@engines
@pytest.mark.parametrize(
    "index",
    [
        np.s_[:],
        2,
        np.s_[-1, -2],
        np.s_[..., 4],
        np.s_[::-3, 1:],
        np.s_[1:3, ::-1],
        np.s_[4:2],
        np.s_[[0, 7], 1],
        np.s_[None, 3, [1, 1]],
    ],
    ids=str,
)
def test_jacobian_of_several_outputs_by_several_inputs(index, engine):
    a, b = random(2, 3), random(2)
    whole, part = run(
        lambda a, b: [ad.Jacobian(lambda *xs: two_outputs(sd, *xs), [a, b])[i] for i in (..., index)],
        a,
        b,
        engine=engine,
    )

    def flat(z):
        return np.concatenate([y.ravel() for y in two_outputs(np, z[:6].reshape(2, 3), z[6:])])

    assert_matches_differences(whole, flat, np.r_[a.ravel(), b])
    assert_close(part, whole[index])


@engines
@modes
@pytest.mark.parametrize("outputs", [1, 7], ids=["reverse", "forward"])
def test_batched_jacobian(outputs, prim, engine):
    x, y, w = random(40, 2), random(40), random(2, outputs)

    def jacobian(x, y):
        matrix = ad.Jacobian(lambda x, y: sd.exp(x @ w) * y[:, None], [x, y], is_batched=True)
        assert matrix.shape == (-1, outputs, 3)
        return [matrix[:], matrix[5, :, -1]]

    whole, part = run(jacobian, x, y, prim=prim, engine=engine, any_batch=True)
    grown = np.exp(x @ w)[..., None]
    assert_close(whole, np.concatenate([grown * y[:, None, None] * w.T, grown], axis=2))
    assert_close(part, whole[5, :, -1])


def test_a_batched_jacobian_of_interacting_rows_is_the_same_in_every_slice():
    def parts(x):
        matrix = ad.Jacobian(lambda x: x * sd.roll(x, 1, 0) ** 2, x, is_batched=True)
        return [matrix[:, :, 0][:, 0], matrix[:, 0][:, 0]]

    x = random(4, 2)
    want = np.roll(x, 1, 0) ** 2
    assert_close(run(parts, x), [want[:, 0]] * 2)


@engines
@pytest.mark.parametrize("any_batch", [False, True])
def test_hessian_of_rosenbrock(any_batch, engine):
    def rosenbrock(x):
        return sd.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = random(150)
    assert_close(
        run(lambda x: ad.Hessian(rosenbrock, x)[:], x, engine=engine, any_batch=any_batch), scipy.optimize.rosen_hess(x)
    )


@engines
@modes
@pytest.mark.parametrize("steps", ["r", "f", "rr", "rf", "fr", "ff", "rrr", "frf"])
def test_the_branch_not_taken_contributes_nothing(steps, prim, engine):
    def derivative(x):
        y = sd.where(x > 0, x * sd.log(x), x**3) + sd.sqrt(sd.where(x > 5, x, 0.0))
        for step in steps:
            y = ad.grad(y, x) if step == "r" else ad.forward_grad(y, x)
        return y

    want = {1: [12, 0, np.log(2) + 1], 2: [-12, 0, 0.5], 3: [6, 6, -0.25]}[len(steps)]
    assert_close(run(derivative, np.array([-2.0, 0.0, 2.0]), prim=prim, engine=engine), want)


@engines
@pytest.mark.parametrize("index", [np.s_[:, 1], np.s_[1]], ids=["forward", "reverse"])
def test_an_infinite_entry_of_a_jacobian_spoils_no_other(index, engine):
    w = np.array([[1.0, 0.5, np.inf], [2.0, 3.0, 4.0], [np.nan, 5.0, 6.0]])
    x = np.array([0.0, 4.0, 0.0])
    roots, products = run(lambda x: [ad.Jacobian(f, x)[index] for f in (sd.sqrt, lambda x: w @ x)], x, engine=engine)
    np.testing.assert_array_equal(roots, [0, 0.25, 0])
    np.testing.assert_array_equal(products, w[index])


@engines
@pytest.mark.parametrize("rows", [6, 5000])
def test_masked_rows_of_nan_stay_out_of_a_weight_gradient(rows, engine):
    x, w = random(rows, 5), random(5, 3)
    valid = random(rows, 3, seed=1) > 0.5
    x[2], valid[2] = np.nan, False
    got = run(lambda x, w, valid: ad.grad(sd.where(valid, sd.sin(x @ w), 0.0), w), x, w, valid, engine=engine)
    assert_close(got, np.nan_to_num(x).T @ np.where(valid, np.cos(x @ w), 0))


@engines
def test_a_zero_that_is_no_mask_does_not_hide_a_missing_derivative(engine):
    assert np.isnan(run(lambda x: ad.grad(0.0 * sd.sqrt(x), x), np.zeros(1), engine=engine))


@engines
@modes
@pytest.mark.parametrize(
    ("function", "x", "want"),
    [
        (sd.abs, [0.0], [0]),
        (F.relu, [0.0], [0]),
        (F.leaky_relu, [0.0], [1]),
        (sd.norm, [0.0, 0.0], [0, 0]),
        (sd.max, [1.0, 3.0, 3.0], [0, 0.5, 0.5]),
        (lambda x: sd.maximum(x[0], x[1]), [2.0, 2.0], [0.5, 0.5]),
        (lambda x: sd.clip(x, 0, 1), [0.0, 1.0, 2.0], [1, 1, 0]),
        (sd.logsumexp, [-np.inf, -np.inf], [0, 0]),
        (lambda x: sd.logaddexp(x[0], x[1]), [-np.inf, -np.inf], [0, 0]),
        (lambda x: sd.logaddexp(x[0], x[1]), [1e9, 1e9], [0.5, 0.5]),
        (lambda x: F.log_softmax(x)[1], [0.0, 50.0], [-np.exp(-50), np.exp(-50)]),
        (lambda x: F.softmax(x)[1], [0.0, 50.0], [-np.exp(-50), np.exp(-50)]),
        (lambda x: ad.grad(sd.logsumexp(x), x)[1], [0.0, 50.0], [-np.exp(-50), np.exp(-50)]),
        (lambda x: sd.cumprod(x)[1], [2.0, 3.0, np.inf], [3, 2, 0]),
        (lambda x: ad.grad(sd.sinc(x), x), [0.0], [-(np.pi**2) / 3]),
        (sd.norm, [3e-200, 4e-200], [0.6, 0.8]),
        (sd.tanh, [30.0], [4 * np.exp(-60)]),
        (sd.sigmoid, [50.0], [np.exp(-50)]),
    ],
)
def test_kinks_ties_and_tails(function, x, want, prim, engine):
    got = run(lambda x: ad.grad(function(x), x), np.array(x), prim=prim, engine=engine)
    np.testing.assert_allclose(got, want, rtol=1e-14)
