"""`minimize_scipy` with each kind of method, and what it leaves behind."""

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd


@pytest.fixture
def valley(program):
    w = sd.create_parameter([2], "float64", default_initializer=sd.nn.initializer.Constant(0))
    return w, 10 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2


METHODS = ["Nelder-Mead", "BFGS", "TNC", "SLSQP", "Newton-CG", "trust-krylov", "trust-exact", "dogleg", "trust-constr"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
def test_a_method_gets_its_derivatives_and_reports_alike(method, valley):
    (w, loss), seen = valley, []

    def note(result):
        a, b = w.numpy()
        seen.append(result.fun)
        assert result.fun == pytest.approx(10 * (b - a * a) ** 2 + (1 - a) ** 2, abs=1e-12)

    sd.optimizer.minimize_scipy(loss, sd.Executor(), method=method, callback=note)
    assert_close(w.numpy(), [1.0, 1], 1e-2)
    assert seen


@pytest.mark.parametrize("method", ["L-BFGS-B", "TNC"])
@pytest.mark.parametrize("stop", [StopIteration, TimeoutError, KeyboardInterrupt])
def test_a_search_that_is_stopped_keeps_its_progress(stop, method, valley):
    def callback(result):
        if result.fun < 1e-5:
            raise stop

    w, loss = valley
    try:
        assert not sd.optimizer.minimize_scipy(loss, sd.Executor(), method=method, callback=callback).success
    except (KeyboardInterrupt, TimeoutError) as error:
        assert type(error) is stop
    assert_close(w.numpy(), [1.0, 1], 1e-2)


def test_a_model_with_batch_norm_is_ready_for_eval(program):
    net = sd.nn.Sequential(sd.nn.Linear(2, 3), sd.nn.BatchNorm1D(3), sd.nn.Linear(3, 1))
    x, feed, executor = sd.data("x", [None, 2]), {"x": 10 * random(20, 2)}, sd.Executor()
    loss = sd.mean((net(x) - x[:, :1]) ** 2)
    sd.optimizer.minimize_scipy(loss, executor, feed)
    assert executor.run(program.clone(for_test=True), feed, [loss])[0] < 1e-4


def test_random_ops_keep_their_draws_during_a_search(program):
    x, w = sd.rand([64, 3], "float64"), sd.create_parameter([3], "float64")
    result = sd.optimizer.minimize_scipy(sd.mean((x @ w - sd.sin(3 * x).sum(1)) ** 2), sd.Executor())
    assert np.abs(result.jac).max() < 1e-3
