"""`minimize_scipy` with each kind of method, and what it leaves behind."""

import io
import re
import sys

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd
from staticad.runtime import notice


@pytest.fixture
def valley(program):
    w = sd.create_parameter([2], "float64", default_initializer=sd.nn.initializer.Constant(0))
    return w, 10 * (w[1] - w[0] ** 2) ** 2 + (1 - w[0]) ** 2


METHODS = ["Nelder-Mead", "BFGS", "TNC", "SLSQP", "Newton-CG", "trust-krylov", "trust-exact", "dogleg", "trust-constr"]
METHODS += ["Powell", "CG", "trust-ncg", "COBYQA"]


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


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["L-BFGS-B", "TNC", "SLSQP", "trust-constr", "Powell", "Nelder-Mead", "COBYLA"])
def test_a_search_keeps_to_its_bounds(method, program):
    w, free = (sd.create_parameter(shape, "float64") for shape in ([2], []))
    w.set_value(np.array([3.0, 0.5]))
    loss = sd.sum((w - np.array([2.0, 0.7])) ** 2) + (free + 4) ** 2
    result = sd.optimizer.minimize_scipy(loss, sd.Executor(), method=method, bounds={w.name: (None, [1, 5])})
    assert_close([*w.numpy(), free.numpy()], [1, 0.7, -4], 1e-3)
    assert w.numpy()[0] <= 1
    assert result.fun == pytest.approx(sd.Executor().run(program, {}, [loss])[0])


def test_rounding_takes_no_float32_parameter_past_its_bounds(program):
    w = sd.create_parameter([3], "float32")
    bounds = {w: ([0.7, -1, 0.3], [1, 0.1, 0.3])}
    sd.optimizer.minimize_scipy(sd.sum((w - np.array([0.0, 1, 1])) ** 2), sd.Executor(), bounds=bounds)
    low, high, pinned = w.numpy().tolist()
    assert 0.7 <= low < 0.7000001
    assert 0.0999999 < high <= 0.1
    assert pinned == np.float32(0.3)


def test_the_best_point_so_far_is_within_the_bounds(valley):
    def interrupt(result):
        if result.x[0] > 0.5:
            raise KeyboardInterrupt

    w, loss = valley
    with pytest.raises(KeyboardInterrupt):
        sd.optimizer.minimize_scipy(loss, sd.Executor(), {}, "COBYLA", bounds={w: (0, 0.5)}, callback=interrupt)
    assert w.numpy().max() <= 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda w: {"bounds": {"v": (0, 1)}}, "bounds for 'v', but the search moves only"),
        (lambda w: {"bounds": [(0, 1), (0, 1)]}, "must be a dict"),
        (lambda w: {"bounds": {w: 0}}, "must be a pair"),
        (lambda w: {"bounds": {w: (1, 0)}}, "low <= high"),
        (lambda w: {"bounds": {w: (np.nan, 0)}}, "low <= high"),
        (lambda w: {"bounds": {w: ([0, 0, 0], 1)}}, r"has shape \[2\], but its bounds"),
        (lambda w: {"bounds": {w: (0, 1)}, "method": "BFGS"}, "BFGS cannot keep to bounds"),
        (lambda w: {"feed": {w.name: np.ones(2)}}, "is fed, so it cannot move"),
    ],
)
def test_what_could_only_be_ignored_is_refused(options, message, valley):
    w, loss = valley
    with pytest.raises((TypeError, ValueError), match=message):
        sd.optimizer.minimize_scipy(loss, sd.Executor(), **options(w))


@pytest.mark.parametrize("search", ["minimize_scipy", "minimize_least_squares"])
@pytest.mark.parametrize(
    ("is_terminal", "patience", "options", "is_shown"),
    [
        (True, 0, {}, True),
        (True, 0, {"callback": id, "progress": True}, True),
        (True, 0, {"callback": id}, False),
        (True, 0, {"progress": False}, False),
        (True, 3600, {}, False),
        (False, 0, {"progress": True}, False),
    ],
)
def test_a_long_search_shows_its_progress(search, is_terminal, patience, options, is_shown, valley, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    monkeypatch.setattr(stream, "isatty", lambda: is_terminal)
    monkeypatch.setattr(notice, "_PATIENCE", patience)
    result = getattr(sd.optimizer, search)(valley[1], sd.Executor(), **options)
    shown = re.sub(r"staticad: compiling.*\n", "", stream.getvalue())
    if is_shown:
        assert shown.startswith(f"\r{search}: step 1")
        assert re.search(rf"\r{search}: step {result.nit}( of 200)?, loss \S+, \d+ s *\n$", shown)
    else:
        assert not shown
