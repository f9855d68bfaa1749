"""The layer functions and the choices of `static.nn`, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.signal
from helpers import assert_close, random

import staticad as sd

nn = sd.static.nn
X = random(3, 4, 5, 5) - 0.7


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def per_channel(y, weight, bias):
    return y * weight[:, None, None] + bias[:, None, None]


def correlated(x, weight, bias):
    return np.array(
        [[scipy.signal.correlate(s, w, "valid")[0] + b for w, b in zip(weight, bias, strict=True)] for s in x]
    )


def spread(x, weight, bias):
    margins = [(0, 0), (0, 0), *[(n - 1, n - 1) for n in weight.shape[2:]]]
    return correlated(np.pad(x, margins), np.flip(weight.swapaxes(0, 1), range(2, x.ndim)), bias)


CASES = {
    "conv2d": (lambda x: nn.conv2d(x, 2, 3, act="tanh"), lambda w, b: np.tanh(correlated(X, w, b))),
    "conv2d, channels last": (
        lambda x: nn.conv2d(x.transpose([0, 2, 3, 1]), 2, [1, 2], 2, bias_attr=False, data_format="NHWC"),
        lambda w: correlated(X, w, [0, 0])[:, :, ::2, ::2].transpose(0, 2, 3, 1),
    ),
    "conv3d": (lambda x: nn.conv3d(x[:, None], 2, 2), lambda w, b: correlated(X[:, None], w, b)),
    "conv2d_transpose": (lambda x: nn.conv2d_transpose(x, 2, filter_size=2), lambda w, b: spread(X, w, b)),
    "conv3d_transpose": (lambda x: nn.conv3d_transpose(x[:, None], 2, None, 2), lambda w, b: spread(X[:, None], w, b)),
    "batch_norm": (nn.batch_norm, lambda w, b, *_: per_channel(standard(X, (0, 2, 3)), w, b)),
    "batch_norm, is_test": (
        lambda x: nn.batch_norm(x, is_test=True, epsilon=0),
        lambda w, b, mean, variance: per_channel(per_channel(X, np.ones(4), -mean), w / np.sqrt(variance), b),
    ),
    "BatchNorm": (
        lambda x: sd.nn.BatchNorm(4, "tanh", dtype="float64")(x),
        lambda w, b, *_: np.tanh(per_channel(standard(X, (0, 2, 3)), w, b)),
    ),
    "layer_norm": (nn.layer_norm, lambda w, b: standard(X, (1, 2, 3)) * w.reshape(4, 5, 5) + b.reshape(4, 5, 5)),
    "layer_norm, no scale": (lambda x: nn.layer_norm(x, False, True, 3), lambda b: standard(X, 3) + b),
    "group_norm": (
        lambda x: nn.group_norm(x, 2),
        lambda w, b: per_channel(standard(X.reshape(3, 2, -1), 2).reshape(X.shape), w, b),
    ),
    "instance_norm": (nn.instance_norm, lambda w, b: per_channel(standard(X, (2, 3)), w, b)),
    "embedding": (
        lambda x: nn.embedding((x > 0).astype("int64"), [2, 3], padding_idx=-1, dtype="float64"),
        lambda w: (X <= 0)[..., None] * w[0],
    ),
    **{
        f"prelu, {mode}": (lambda x, mode=mode: nn.prelu(x, mode), lambda w: np.where(X > 0, X, w * X))
        for mode in ("all", "channel", "element")
    },
}


@pytest.mark.parametrize(("layer", "reference"), CASES.values(), ids=CASES)
def test_a_layer_function(layer, reference):
    with sd.program_guard(main := sd.Program(), sd.Program()):
        y = layer(sd.data("x", [None, 4, 5, 5], "float64"))
    parameters = sorted(main.all_parameters(), key=lambda p: (not p.trainable, ".b_" in p.name, p.name))
    values = [random(*p.shape, seed=i) for i, p in enumerate(parameters)]
    for parameter, value in zip(parameters, values, strict=True):
        parameter.set_value(value)
    assert_close(sd.Executor().run(main, {"x": X}, [y])[0], reference(*values))


def test_a_clone_for_tests_uses_the_running_statistics():
    x = X[:, :, 0, 0]
    with sd.program_guard(main := sd.Program(), sd.Program()):
        y = nn.batch_norm(sd.data("x", [None, 4], "float64"), momentum=0.0, moving_mean_name="mean")
    assert_close(sd.Executor().run(main, {"x": x}, ["mean"])[0], x.mean(0))
    assert_close(sd.Executor().run(main.clone(for_test=True), {"x": x[:1]}, [y])[0], standard(x, 0)[:1])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: nn.conv2d(x, 2, 3), "axis 1 must be known"),
        (lambda x: nn.conv2d(x, 2, 3, act="rleu", data_format="NHWC"), "must name a function"),
        (lambda x: nn.prelu(x, "each"), "mode must be"),
        (lambda x: nn.embedding(x, 5), "size must be"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with sd.program_guard(sd.Program(), sd.Program()), pytest.raises(ValueError, match=words):
        mistake(sd.data("x", [None, None, 5, 5]))


def test_choices_among_many_branches():
    with sd.program_guard(main := sd.Program()):
        i, x = sd.data("i", [1], "int32"), sd.data("x", [], "float64")
        x.stop_gradient = False
        a, b, c = (lambda n=n: n * x for n in (1, 2, 3))
        chosen = [
            nn.case([(i > 4, a), (i > 0, b)], c),
            nn.case([(i > 4, a), (i > 0, b)]),
            nn.switch_case(i, {5: a, 1: b}, c),
            nn.switch_case(i, [(5, a), (1, b)]),
            nn.switch_case(i, [a, b, c]),
        ]
        slopes = [sd.static.gradients(y, x)[0] for y in chosen]
    for index, want in {-1: [3, 2, 3, 1, 3], 0: [3, 2, 3, 1, 1], 1: [2, 2, 2, 2, 2], 5: [1, 1, 1, 1, 3]}.items():
        assert sd.Executor().run(main, {"i": [index], "x": 1.0}, chosen + slopes) == want * 2


@pytest.mark.parametrize("shape", [[-1], [-1, 1]])
def test_accuracy(shape):
    scores, labels = np.array([[3.0, 2, 1]] * 4), np.reshape([0, 1, 1, 2], shape)
    with sd.program_guard(main := sd.Program()):
        share = sd.static.accuracy(sd.data("scores", [None, 3]), sd.data("labels", shape, "int64"))
    assert sd.Executor().run(main, {"scores": scores, "labels": labels}, [share]) == [0.25]
    assert sd.metric.accuracy(scores, labels, k=2) == 0.75
    with pytest.raises(ValueError, match="labels of shape"):
        sd.metric.accuracy(scores, np.eye(3, dtype=int)[[0, 1, 1, 2]])


def test_a_constant_variable_sets_a_parameter_at_once_and_runs_nothing_else():
    with sd.program_guard(sd.Program(), sd.Program()):
        w = sd.create_parameter([2], default_initializer=sd.nn.initializer.Assign(sd.to_tensor([1.0, 2.0]) * 2))
        x, runs = sd.data("x", [2]), sd.nn.State(0)
        runs.value += 1
        sd.optimizer.SGD(0.1).minimize((w * x).sum())
        assert w.numpy().tolist() == [2, 4]
        w.set_value(sd.ones([2]) / 2)
        assert (w.numpy().tolist(), runs.numpy()) == ([0.5, 0.5], 0)
        w.set_value(sd.randn([2]))
        assert len({0.5, *w.numpy()}) == 3
        for changing in (x + 1, w * 2):
            with pytest.raises(TypeError, match="to assign it in every run"):
                w.set_value(changing)
        with pytest.raises(ValueError, match="append_backward returns"):
            sd.Executor().run(fetch_list=[f"{w.name}@GRAD"])
        sd.Executor().run(feed={"x": [1, 1]})
    assert runs.numpy() == 1
