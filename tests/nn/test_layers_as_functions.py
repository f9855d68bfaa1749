"""`functional_call`, `Layer.to` and `tree.ravel`."""

import numpy as np
import pytest
from helpers import assert_close, assert_matches_differences, random, run

import staticad as sd
from staticad import func, nn

X = random(5, 3)


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def by_numpy(states):
    return np.tanh(X @ states["0.weight"] + states["0.bias"]) @ states["2.weight"] + states["2.bias"]


def test_a_layer_is_a_function_of_a_flat_vector():
    net = network().to(dtype="float64")
    net.forward = func.jit(net.forward)
    before = net.state_dict()
    start, unravel = sd.tree.ravel(before)
    points = np.stack([start + 0.3, 2 * start])

    def output(vector):
        return func.functional_call(net, unravel(vector), X)

    want = np.array([by_numpy(unravel(point)) for point in points])
    assert_close(output(points[0]), want[0])
    assert_close(run(output, points[0]), want[0])
    assert_close(func.jit(func.vmap(output))(points), want)
    assert_matches_differences(func.jacobian(output)(points[0])[:, 0], lambda v: by_numpy(unravel(v)), points[0])
    np.testing.assert_equal(net.state_dict(), before)


def test_only_the_states_that_are_left_out_are_written():
    norm = nn.BatchNorm1D(3, momentum=0.5).to(dtype="float64")
    _, after = func.functional_call(norm, {"_mean": np.ones(3)}, X, return_states=True)
    assert_close(after["_mean"], (1 + X.mean(0)) / 2)
    assert_close(norm._variance.numpy(), (1 + X.var(0)) / 2)
    assert not norm._mean.numpy().any()


@pytest.mark.parametrize(
    ("states", "kind", "words"),
    [
        ({"1.weight": X}, KeyError, "its paths are 0.weight"),
        ({"0.bias": np.ones(3)}, ValueError, "cannot be assigned"),
        ([X], TypeError, "dict by path"),
    ],
)
def test_states_that_do_not_fit(states, kind, words):
    with pytest.raises(kind, match=words):
        func.functional_call(network(), states, X)


def test_a_converted_layer_is_saved_trained_and_reset_at_its_new_dtype():
    with sd.program_guard(main := sd.Program(), startup := sd.Program()):
        net = network()
        optimizer, start = sd.optimizer.SGD(0.1, net.parameters()), net.state_dict()
        assert net.to("float64") is net
        optimizer.minimize(net(sd.data("x", [None, 3], "float64")).sum())
    assert [x.dtype for x in main.state_dict("param").values()] == [np.float64] * 4
    sd.Executor().run(main, {"x": X})
    assert net[2].bias.numpy() == -0.5
    sd.Executor().run(startup)
    np.testing.assert_equal(net.state_dict(), start)


def test_after_a_conversion_functions_are_traced_again_and_programs_refuse_to_run():
    net, x = network(), X.astype("float32")
    net.count, net.phase = nn.State(3), nn.State(np.complex64(1j))
    with sd.program_guard(program := sd.Program()):
        y = net(sd.data("x", [None, 3]))
    compiled = func.jit(lambda x: net(x))
    assert compiled(x).dtype == sd.Executor().run(program, {"x": x}, y)[0].dtype == np.float32
    net.astype("float64")
    assert [x.dtype for x in (compiled(x), net.count, net.phase)] == [np.float64, np.int64, np.complex128]
    with pytest.raises(ValueError, match="build the program again"):
        sd.Executor().run(program, {"x": x}, y)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda net: net.to(dtype="int32"), "floating-point"),
        (lambda net: net.to("gpu"), "CUDAPlace"),
        (lambda net: func.jit(lambda: net.to("float64"))(), "before the call"),
    ],
)
def test_conversions_that_are_refused(mistake, words):
    with pytest.raises((TypeError, ValueError), match=words):
        mistake(network())


@pytest.mark.parametrize("wrap", [lambda f: f, func.jit])
def test_ravel_gives_mixed_leaves_their_dtypes_back(wrap):
    given = {
        "b": (np.float32([[1, 2], [3, 4]]).T, None),
        "a": 0.1,
        "c": [np.array([1j]), np.arange(2), np.ones((0, 2))],
    }

    def doubled(given):
        vector, unravel = sd.tree.ravel(given)
        return vector, unravel(2 * vector)

    vector, rebuilt = wrap(doubled)(given)
    np.testing.assert_array_equal(vector, [0.1, 1, 3, 2, 4, 1j, 0, 1])
    sd.tree.map(lambda x, y: np.testing.assert_array_equal(np.asarray(2 * x), y, strict=True), given, rebuilt)


def test_ravel_of_unknown_lengths_and_of_nothing():
    def doubled(*leaves):
        vector, unravel = sd.tree.ravel(leaves)
        return unravel(2 * vector)

    np.testing.assert_equal(run(doubled, X, X[:2], any_batch=True), [2 * X, 2 * X[:2]])
    assert doubled() == ()
    with pytest.raises(ValueError, match="vector of 15 elements"):
        sd.tree.ravel(X)[1](np.ones(16))
