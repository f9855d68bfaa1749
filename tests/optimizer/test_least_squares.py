"""`minimize_least_squares`: its Jacobian against differences, and its results against closed forms and SciPy."""

import signal
import tracemalloc

import numpy as np
import pytest
import scipy.optimize
from helpers import assert_close, differences, random

import staticad as sd
from staticad import func, memory
from staticad.autograd import grad, laplacian
from staticad.optimizer import _residuals, minimize_least_squares

POINTS = random(24, 2)


@pytest.fixture(autouse=True)
def in_float64(default_settings):
    sd.set_default_dtype("float64")


def parameter(values, dtype="float64"):
    values = np.asarray(values, dtype)
    return sd.create_parameter(values.shape, dtype, default_initializer=sd.nn.initializer.Assign(values))


def network(width=3, outputs=1):
    return sd.nn.Sequential(sd.nn.Linear(2, width), sd.nn.Tanh(), sd.nn.Linear(width, outputs))


@func.custom_vjp
def cube(x):
    return x**3


cube.defvjp(lambda x: (x**3, x), lambda x, seed: (3 * x * x * seed,))

APART = {
    "laplacian": lambda net, x: laplacian(net(x), x) + net(x) * grad(net(x), x)[:, :1],
    "columns": lambda net, x: net(x) * x,
    "flattened": lambda net, x: (net(x) * x).flatten(),
    "grid": lambda net, x: sd.sin(net(x).reshape([-1, 12])),
    "transposed": lambda net, x: (net(x) * x).T,
    "joined": lambda net, x: sd.concat([net(x), net(x[::-1][:11]) ** 2]),
    "stencil": lambda net, x: (lambda u: u[2:] - 2 * u[1:-1] ** 2 + u[:-2])(net(x)),
    "indexed": lambda net, x: sd.index_select(net(x), sd.to_tensor(np.arange(20) % 7)),
    "pairs": lambda net, x: net(x) * net(2 * x).T,
    "weighted": lambda net, x: net(x) * sd.arange(x.shape[0])[:, None] / x.shape[0] * (x - x.mean(0))[:, :1],
    "random": lambda net, x: net(x + sd.rand(x.shape)),
    "normalized weights": lambda net, x: sd.nn.functional.softmax(x @ (net[0].weight / sd.norm(net[0].weight))),
    "masked NaN": lambda net, x: sd.where(x > 0.7, sd.sqrt(x - 0.7) * net(x), net(x)),
    "largest": lambda net, x: (lambda u: sd.where(u == u.max(), u, 2 * u))(net(x)),
    "solves": lambda net, x: sd.linalg.solve(3 * sd.eye(2) + net(x)[:, :, None], x[:, :, None]),
}
MIXED = {
    "centred": lambda net, x: net(x) - (net(x) ** 2).mean(),
    "number": lambda net, x: net(x).sum(),
    "running sum": lambda net, x: sd.cumsum(net(x), 0),
    "loop": lambda net, x: sd.scan(lambda c, u: (sd.tanh(c + u),) * 2, sd.zeros([1]), net(x))[1],
    "custom rule": lambda net, x: cube(net(x)),
}
QUICK = ("laplacian", "flattened", "grid", "stencil", "centred")


def case(name, *values):
    return pytest.param(name, *values, marks=[] if name in QUICK and not any(values) else [pytest.mark.exhaustive])


@pytest.mark.parametrize(("name", "is_fixed"), [case(name, on) for name in APART | MIXED for on in (False, True)])
def test_the_jacobian_is_right_and_goes_by_rows_where_it_can(name, is_fixed, program, monkeypatch):
    monkeypatch.setattr(_residuals, "_BLOCK_BYTES", 1000)
    x, executor = sd.data("x", [24 if is_fixed else None, 2]), sd.Executor()
    residuals = _residuals.Residuals((APART | MIXED)[name](network(), x), executor, {"x": POINTS}, None, False)
    start = residuals.search.start
    jacobian = np.concatenate([block for _, block in residuals.blocks(start)])
    assert_close(jacobian, differences(residuals.at, start, 1e-6), 1e-8)
    way = executor.explain(residuals.search.program, residuals._jacobians)
    assert ("on its own row" in way) == (name in APART)


def test_no_derivative_passes_a_stopped_gradient(program):
    w, x = parameter([2.0]), sd.data("x", [None, 2])
    held = w * x
    held.stop_gradient = True
    residuals = _residuals.Residuals(w * held * (w * x).detach(), sd.Executor(), {"x": POINTS}, None, False)
    [(_, block)] = residuals.blocks(residuals.search.start)
    assert_close(block, 4 * POINTS.reshape(-1, 1) ** 2)


def test_a_fit_agrees_with_scipy(program):
    t, w = np.linspace(0, 4, 50), parameter([1.0, 1, 0])
    seen = 2.5 * np.exp(-1.3 * t) + 0.2 * random(50)
    result = minimize_least_squares([w[0] * sd.exp(-w[1] * t) + w[2] - seen, 0.1 * w], sd.Executor())
    theirs = scipy.optimize.least_squares(
        lambda w: np.r_[w[0] * np.exp(-w[1] * t) + w[2] - seen, 0.1 * w], [1, 1, 0], ftol=1e-15, gtol=1e-15
    )
    assert result.success
    assert_close(w.numpy(), theirs.x, 1e-6)
    assert result.fun == pytest.approx(2 * theirs.cost, rel=1e-11)


def test_far_more_parameters_than_residuals_take_the_shortest_step(program):
    matrix, target, w = random(3, 200_000) - 0.7, random(3), parameter(np.zeros(200_000))
    minimize_least_squares(sd.data("a", [None, 200_000]) @ w - target, sd.Executor(), {"a": matrix})
    assert_close(w.numpy(), np.linalg.lstsq(matrix, target)[0], 1e-9)


def test_many_rows_take_little_memory(program, monkeypatch):
    monkeypatch.setattr(_residuals, "_BLOCK_BYTES", 1 << 20)
    t, w, feed = sd.data("t", [None, 1]), parameter(np.zeros(100)), {"t": np.linspace(0, np.pi, 50_000)[:, None]}
    residual = sd.cos(t * np.arange(100.0)) @ w - sd.cos(t[:, 0]) ** 2
    minimize_least_squares(residual, sd.Executor(), feed, max_steps=1)
    tracemalloc.start()
    try:
        minimize_least_squares(residual, sd.Executor(), feed, max_steps=4)
        assert tracemalloc.get_traced_memory()[1] < 10e6  # The Jacobian has 40 MB.
    finally:
        tracemalloc.stop()
    assert_close(w.numpy(), np.r_[0.5, 0, 0.5, np.zeros(97)], 1e-2)


@pytest.mark.parametrize("unused", [0, 5])
def test_parameters_may_differ_in_their_units(unused, program):
    w = parameter(np.zeros(2 + unused))
    result = minimize_least_squares([1e9 * w[0] - 1, 1e9 * w[0] - 2, 1e-9 * w[1] - 3], sd.Executor())
    assert result.success
    np.testing.assert_allclose(w.numpy()[:2], [1.5e-9, 3e9], rtol=1e-6)


def test_a_float32_network_reaches_its_precision(program):
    sd.set_default_dtype("float32")
    x, net = sd.data("x", [None, 2]), network(10)
    result = minimize_least_squares(net(x) - sd.sin(x.sum(1, keepdim=True)), sd.Executor(), {"x": random(200, 2)})
    assert np.sqrt(result.fun / 200) < 2e-6
    assert np.array_equal(result.x[:20], net[0].weight.numpy().ravel())


def test_complex_residuals_and_parameters(program):
    z = parameter([1 + 1j], "complex128")
    minimize_least_squares(z * z * POINTS[:, 0] - (3 + 4j) * POINTS[:, 0], sd.Executor())
    assert_close(z.numpy(), [2 + 1j])


def test_a_step_to_nan_is_shortened(program):
    w = parameter(50.0)
    assert minimize_least_squares(sd.log(w) + 10, sd.Executor()).success
    assert_close(w.numpy(), np.exp(-10))


def test_draws_and_optimizers_are_held_still(program):
    x, w = sd.rand([64, 3]), parameter(np.zeros(3))
    residual = x @ w - sd.sin(3 * x).sum(1)
    sd.optimizer.SGD(10.0).minimize(sd.sum(residual**2))
    sd.seed(1)
    [drawn] = sd.Executor().run(program.clone(for_test=True), {}, [x])
    sd.seed(1)
    minimize_least_squares(residual, sd.Executor())
    assert_close(w.numpy(), np.linalg.lstsq(drawn, np.sin(3 * drawn).sum(1))[0], 1e-6)


def test_only_the_chosen_parameters_move_and_a_residual_may_be_empty(program):
    a, b, x = parameter(0.0), parameter(1.0), sd.data("x", [None])
    minimize_least_squares([a + b - 5, a * x, b], sd.Executor(), {"x": np.zeros(0)}, parameters=[a])
    assert_close([a.numpy(), b.numpy()], [4.0, 1], 1e-6)


@pytest.mark.own_process
def test_an_interrupt_leaves_the_best_point(program):
    w, seen = parameter([-1.2, 1]), []

    def watch(residual):
        seen.append(np.sum(residual**2))
        if len(seen) > 10 and seen[-1] > min(seen):
            signal.raise_signal(signal.SIGINT)
        return np.zeros(2)

    residual = sd.stack([100 * (w[1] - w[0] ** 2), 1 - w[0]])
    with pytest.raises(KeyboardInterrupt):
        minimize_least_squares(residual + sd.static.py_func(watch, residual.detach(), residual), sd.Executor())
    assert np.sum(sd.Executor().run(program, {}, [residual])[0] ** 2) == min(seen) < seen[0]


def test_a_callback_sees_each_step_and_may_end_the_search(program):
    w, losses = parameter(3.0), []

    def note(result):
        losses.append(result.fun)
        assert result.fun == pytest.approx(np.expm1(w.numpy()) ** 2)
        if result.nit == 3:
            raise StopIteration

    result = minimize_least_squares(sd.expm1(w), sd.Executor(), callback=note)
    assert not result.success
    assert losses[0] > losses[1] > losses[2] == result.fun


@pytest.mark.parametrize(
    ("residuals", "options", "error", "message"),
    [
        (lambda w: [], {}, ValueError, "no residuals"),
        (lambda w: [w, np.ones(2)], {}, TypeError, "must be a Variable or a list"),
        (lambda w: w > 0, {}, TypeError, "is bool"),
        (lambda w: sd.ones([2]), {}, ValueError, "no trainable parameter"),
        (lambda w: w, {"max_steps": 1.5}, ValueError, "max_steps"),
        (lambda w: w, {"tolerance": -1}, ValueError, "tolerance"),
        (sd.log, {}, FloatingPointError, "not finite at the start"),
        (lambda w: sd.sqrt(w) - 1, {}, FloatingPointError, "derivative of the residuals is not finite"),
    ],
)
def test_errors(residuals, options, error, message, program):
    w = parameter(np.zeros(2))
    with pytest.raises(error, match=message):
        minimize_least_squares(residuals(w), sd.Executor(), **options)
    assert not w.numpy().any()


def test_what_cannot_fit_is_refused(program, monkeypatch):
    monkeypatch.setattr(memory, "memory_bytes", lambda: 10**9)
    with pytest.raises(MemoryError, match=r"20,000 residuals and 20,000 parameters needs 6\.4 GB.*minimize_scipy"):
        minimize_least_squares(parameter(np.ones(20_000)) ** 2, sd.Executor())
