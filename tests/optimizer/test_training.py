"""Layers, parameters and optimizers."""

import copy
import pickle

import numpy as np
import pytest
from helpers import assert_close, engines, modes, random

import staticad as sd

nn = sd.nn
X, TARGET, START = random(30, 3), random(30, 1, seed=1), random(3, 1, seed=2)
FEED = {"x": X, "rows": np.arange(30)}


def regression(optimizer=None, prim=False):
    main, startup = sd.Program(), sd.Program()
    with sd.program_guard(main, startup):
        weight = sd.create_parameter([3, 1], "float64", default_initializer=nn.initializer.Assign(START))
        errors = sd.data("x", [None, 3], "float64") @ weight - TARGET
        loss = sd.mean(errors[sd.data("rows", [None], "int64")] ** 2)
        if optimizer:
            optimizer().minimize(loss)
        if prim:
            sd.autograd.orig2prim()
    return main, startup, weight, loss


def gradient(weight):
    return 2 * X.T @ (X @ weight - TARGET) / len(X)


@engines
@modes
def test_adam_follows_the_published_update(prim, engine):
    main, startup, weight, loss = regression(lambda: sd.optimizer.Adam(0.1, 0.8, 0.9, 1e-3), prim)
    executor = sd.Executor(engine=engine)
    for _ in range(2):
        executor.run(startup)
        want, mean, square = START, 0, 0
        for step in range(1, 6):
            before, after = executor.run(main, FEED, [loss, weight])
            assert_close(before, np.mean((X @ want - TARGET) ** 2))
            mean, square = 0.8 * mean + 0.2 * gradient(want), 0.9 * square + 0.1 * gradient(want) ** 2
            want = want - 0.1 * mean / (1 - 0.8**step) / (np.sqrt(square / (1 - 0.9**step)) + 1e-3)
            assert_close(after, want)


def test_sgd_steps_with_nothing_fetched_but_not_in_a_test_clone():
    optimizer = sd.optimizer.SGD(0.5)
    main, _, weight, loss = regression(lambda: optimizer)
    optimizer.set_lr(0.1)
    assert sd.Executor().run(main, FEED) == []
    sd.Executor().run(main.clone(for_test=True), FEED, loss)
    assert_close(weight.numpy(), START - 0.1 * gradient(START))


@engines
@pytest.mark.parametrize("bad", [{"x": X.T}, {"rows": [30]}])
def test_a_failed_run_changes_nothing(bad, engine):
    executor, weights = sd.Executor(engine=engine), []
    for fail in (False, True):
        main, _, weight, _ = regression(sd.optimizer.Adam)
        executor.run(main, FEED)
        if fail:
            with pytest.raises((ValueError, IndexError)):
                executor.run(main, FEED | bad)
        weights += executor.run(main, FEED, weight)
    np.testing.assert_array_equal(*weights)


def test_a_fetched_parameter_is_a_copy():
    main, _, weight, _ = regression(sd.optimizer.SGD)
    sd.Executor().run(main, FEED, weight)[0][:] = np.nan
    assert np.isfinite(weight.numpy()).all()


def test_minimize_scipy_finds_the_least_squares_fit():
    main, _, weight, loss = regression(sd.optimizer.Adam)
    listing = str(main)
    result = sd.optimizer.minimize_scipy(loss, sd.Executor(), FEED, options={"gtol": 1e-12, "ftol": 0})
    assert_close(weight.numpy(), np.linalg.lstsq(X, TARGET)[0], 1e-7)
    assert_close(result.x, weight.numpy().ravel())
    assert str(main) == listing


class Model(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(("first", nn.Linear(3, 4)), nn.LeakyReLU(0.2), nn.Linear(4, 1, bias_attr=False))
        self.gains = [self.create_parameter([1], sd.ParamAttr(initializer=nn.initializer.Constant(2), trainable=False))]
        self.alias = self.body.first

    def forward(self, x):
        return self.body(x) * self.gains[0]


def test_a_layer_owns_its_parameters_from_creation():
    sd.seed(3)
    model = Model()
    sd.seed(3)
    values = Model().state_dict()
    assert list(values) == ["body.first.weight", "body.first.bias", "body.2.weight", "gains.0"]
    w1, b1, w2, gain = values.values()
    assert np.abs(w1).max() <= np.sqrt(6 / 7) and not b1.any()
    assert_close(model(X), np.maximum(X @ w1, 0.2 * X @ w1) @ w2 * gain)


def test_minimize_skips_frozen_and_unused_parameters(program):
    model, _unused = Model(), nn.Linear(2, 2)
    _, pairs = sd.optimizer.SGD().minimize(model(sd.data("x", [None, 3])).mean())
    assert [parameter.name for parameter, _ in pairs] == [parameter.name for parameter in model.parameters()[:3]]


def test_a_state_dict_that_does_not_fit_changes_nothing():
    model = Model()
    before = model.state_dict()
    with pytest.raises(ValueError, match=r"has shape \[1\], got \[2\]"):
        model.set_state_dict({name: value + 1 for name, value in before.items()} | {"gains.0": np.ones(2)})
    np.testing.assert_equal(model.state_dict(), before)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: sd.optimizer.Adam().minimize(nn.Linear(2, 2)(x)), "must be one number"),
        (lambda x: sd.optimizer.Adam().minimize(x.sum()), "no trainable parameter"),
        (lambda x: sd.optimizer.Adam(beta1=1), "beta1"),
        (lambda x: nn.Linear(3, 2)(x), r"\[5, 2\] and \[3, 2\]"),
    ],
)
def test_mistakes_in_training(mistake, words, program):
    with pytest.raises(ValueError, match=words):
        mistake(sd.data("x", [5, 2]))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copied_layer_is_independent(duplicate, program):
    first = nn.Sequential(nn.Linear(3, 1, bias_attr=False), nn.Tanh())
    second = duplicate(first)
    first[0].weight.set_value(START)
    x = sd.data("x", [None, 3])
    got = sd.Executor().run(program, FEED, [first(x), second(x)])
    assert_close(np.array(got), np.tanh([X @ START, X @ second[0].weight.numpy()]))
    assert not np.allclose(*got)


@engines
def test_batch_norm_learns_its_statistics_in_training_only(engine, program):
    layer, executor = nn.BatchNorm1D(3, momentum=0.5), sd.Executor(engine=engine)
    x = sd.data("x", [None, 3])
    y = layer(x)
    assert_close(executor.run(program, FEED, y)[0], (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-5))
    want = (X - X.mean(0) / 2) / np.sqrt((1 + X.var(0)) / 2 + 1e-5)
    for _ in range(2):
        assert_close(executor.run(program.clone(for_test=True), FEED, y)[0], want)
    layer.eval()
    assert_close(executor.run(program, FEED, layer(x))[0], want)


def test_programs_with_one_startup_program_share_parameters_by_name():
    def model(startup):
        main = sd.Program()
        with sd.program_guard(main, startup), sd.utils.unique_name.guard():
            return main, sd.static.nn.fc(sd.data("x", [None, 3]), 1).sum()

    startup = sd.Program()
    (train, loss), shared, separate = model(startup), model(startup), model(sd.Program())
    sd.optimizer.SGD(0.1).minimize(loss)
    sd.Executor().run(train, FEED)
    [trained], [same], [other] = (
        sd.Executor().run(p, FEED, y) for p, y in [(train.clone(True), loss), shared, separate]
    )
    assert trained == same != other
