"""Convolutions, pools and resizing: against real Paddle, and what the tables of ops cannot say."""

import inspect

import numpy as np
import pytest
import scipy.signal
from helpers import assert_close, build, engines, feed, random, run

import staticad as sd
from staticad import func, nn
from staticad.nn import functional as F

ad = sd.autograd
LINES, IMAGES, VOLUMES = (2, 4, 9), (2, 4, 7, 6), (1, 2, 5, 4, 6)

# A function, the shapes of its arrays, and its options.
CALLS = [
    ("conv1d", [LINES, (6, 2, 3), (6,)], {"stride": 2, "padding": [1, 2], "dilation": 2, "groups": 2}),
    ("conv1d", [(2, 9, 4), (3, 4, 4)], {"padding": "SAME", "data_format": "NLC"}),
    ("conv2d", [IMAGES, (3, 4, 3, 2), (3,)], {"stride": [2, 3], "padding": "same"}),
    ("conv2d", [IMAGES, (4, 1, 3, 3)], {"padding": [[0, 0], [0, 0], [1, 0], [2, 1]], "groups": 4}),
    ("conv2d", [IMAGES, (2, 3, 1, 3), (2,)], {"stride": 2, "padding": [0, 3], "groups": 2, "data_format": "NHWC"}),
    ("conv3d", [VOLUMES, (3, 2, 2, 3, 2)], {"stride": [1, 2, 1], "padding": 1, "dilation": [2, 1, 3]}),
    ("conv1d_transpose", [LINES, (4, 3, 2), (6,)], {"stride": 3, "output_padding": 2, "groups": 2}),
    ("conv2d_transpose", [IMAGES, (4, 2, 3, 3)], {"stride": 2, "padding": 1, "output_size": [14, 11]}),
    ("conv2d_transpose", [IMAGES, (6, 2, 3, 2)], {"stride": [2, 1], "dilation": 3, "data_format": "NHWC"}),
    ("conv3d_transpose", [VOLUMES, (2, 1, 3, 2, 2), (1,)], {"stride": [1, 2, 2], "padding": "SAME"}),
    ("avg_pool1d", [LINES], {"kernel_size": 3, "stride": 2, "padding": 1}),
    ("avg_pool2d", [IMAGES], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True, "exclusive": False}),
    ("avg_pool3d", [VOLUMES], {"kernel_size": 2, "divisor_override": 4, "data_format": "NDHWC"}),
    ("max_pool1d", [LINES], {"kernel_size": 2, "ceil_mode": True, "return_mask": True}),
    ("max_pool2d", [IMAGES], {"kernel_size": 3, "stride": [2, 1], "padding": 1, "return_mask": True}),
    ("max_pool3d", [VOLUMES], {"kernel_size": 2, "padding": "SAME", "data_format": "NDHWC"}),
    ("adaptive_avg_pool1d", [LINES], {"output_size": 4}),
    ("adaptive_avg_pool2d", [IMAGES], {"output_size": [None, 3], "data_format": "NHWC"}),
    ("adaptive_avg_pool3d", [VOLUMES], {"output_size": [1, 2, 8]}),
    ("adaptive_max_pool1d", [LINES], {"output_size": 3}),
    ("adaptive_max_pool2d", [IMAGES], {"output_size": [3, 4], "return_mask": True}),
    ("adaptive_max_pool3d", [VOLUMES], {"output_size": 2, "return_mask": True}),
    ("interpolate", [IMAGES], {"scale_factor": [2, 1.5]}),
    ("interpolate", [VOLUMES], {"size": [3, 7, 4], "data_format": "NDHWC"}),
    ("interpolate", [IMAGES], {"size": [3, 4], "mode": "area"}),
    ("interpolate", [LINES], {"scale_factor": 0.5, "mode": "linear"}),
    ("interpolate", [IMAGES], {"size": [14, 3], "mode": "bilinear", "align_mode": 1}),
    ("interpolate", [IMAGES], {"size": [13, 11], "mode": "bicubic", "align_corners": True}),
    ("upsample", [IMAGES], {"scale_factor": 2, "mode": "bicubic", "data_format": "NHWC"}),
    ("upsample", [VOLUMES], {"scale_factor": 2, "mode": "trilinear"}),
]


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


@pytest.mark.parametrize("engine", ["numpy", pytest.param("native", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize(("name", "shapes", "options"), CALLS, ids=[call[0] for call in CALLS])
def test_against_paddle_with_unknown_lengths(name, shapes, options, engine, program):
    paddle = pytest.importorskip("paddle")
    arrays = [random(*shape, low=-1) for shape in shapes]
    tensors = [paddle.to_tensor(x, stop_gradient=False) for x in arrays]
    want = listed(getattr(paddle.nn.functional, name)(*tensors, **options))
    want += paddle.grad(paddle.sin(want[0]).sum(), tensors)

    open_shape = [None, shapes[0][1], None, *shapes[0][3:]] if len(shapes[0]) > 3 else [None, *shapes[0][1:]]
    xs = [sd.data(f"x{i}", shape, "float64") for i, shape in enumerate([open_shape, *shapes[1:]])]
    results = listed(getattr(F, name)(*xs, **options))
    got = sd.Executor(engine=engine).run(program, feed(*arrays), results + ad.grad(sd.sin(results[0]).sum(), xs))
    is_rounded = "avg" in name or options.get("mode") == "area"  # Paddle's gradient has 1 / 3 in float32.
    for ours, theirs in zip(got, want, strict=True):
        assert ours.dtype == theirs.numpy().dtype
        assert_close(ours, theirs.numpy(), 1e-7 if is_rounded and ours is got[-1] else None)


@pytest.mark.parametrize("name", sorted({call[0] for call in CALLS} - {"interpolate", "upsample"}))
def test_signatures_are_paddles(name):
    theirs = getattr(pytest.importorskip("paddle").nn.functional, name)
    ours, theirs = (inspect.signature(f).parameters.values() for f in (getattr(F, name), theirs))
    assert [(p.name, p.default) for p in ours] == [(p.name, p.default) for p in theirs]


LAYERS = [
    ("Conv1D", LINES, (4, 6, 3, 2, 1, 1, 2), {"padding_mode": "reflect"}),
    ("Conv2D", IMAGES, (6, 2, [3, 2]), {"padding": 2, "padding_mode": "circular", "data_format": "NHWC"}),
    ("Conv3D", VOLUMES, (2, 3, 2), {"padding": 1, "padding_mode": "replicate", "bias_attr": False}),
    ("Conv1DTranspose", LINES, (4, 2, 3, 2, 1, 1, 2), {}),
    ("Conv2DTranspose", IMAGES, (4, 2, 3, 2, 1, 1, 2), {}),
    ("Conv3DTranspose", VOLUMES, (2, 2, 2), {"stride": 2}),
    ("AvgPool1D", LINES, (3, 2, 1, False), {}),
    ("MaxPool2D", IMAGES, (2,), {"ceil_mode": True}),
    ("AdaptiveAvgPool3D", VOLUMES, (1,), {}),
    ("Upsample", IMAGES, (), {"scale_factor": 2, "mode": "bilinear"}),
]


@pytest.mark.parametrize(("name", "shape", "args", "options"), LAYERS, ids=[layer[0] for layer in LAYERS])
def test_layers_take_paddles_states(name, shape, args, options):
    paddle, x = pytest.importorskip("paddle"), random(*shape).astype("float32")
    ours, theirs = (getattr(library.nn, name)(*args, **options) for library in (sd, paddle))
    states = {key: random(*value.shape).astype("float32") for key, value in theirs.state_dict().items()}
    assert ours.state_dict().keys() == states.keys()
    ours.set_state_dict(states)
    theirs.set_state_dict(states)
    assert_close(ours(x), theirs(paddle.to_tensor(x)).numpy())


def test_initial_weights_have_paddles_spread():
    assert nn.Conv2D(32, 64, 3, groups=2).state_dict()["weight"].std() == pytest.approx((2 / 288) ** 0.5, 0.05)
    assert nn.Conv2DTranspose(32, 64, 3).state_dict()["weight"].max() == pytest.approx((6 / 864) ** 0.5, 0.01)


def test_options_that_paddle_drops_are_kept():
    x, w = random(1, 1, 9), random(1, 1, 3)
    assert_close(F.conv1d(x, w, padding="SAME", dilation=2), F.conv1d(x, w, padding=2, dilation=2))
    ones = np.ones((1, 1, 2, 2))
    assert_close(F.avg_pool2d(ones, 2, padding=1, divisor_override=2), ones / 2)


@engines
def test_elements_that_nothing_reads_keep_their_nan(engine):
    """The stride skips the last element, and `where` the first window."""

    def slopes(x, w):
        y = F.conv1d(sd.sqrt(x), w, stride=2)
        return ad.grad(sd.where(np.array([False, True]), y, 0).sum(), [x, w])

    by_x, by_w = run(slopes, np.array([[[-1.0, 0, 1, 4, 16, 0]]]), np.array([[[1.0, 2, 3]]]), engine=engine)
    assert_close(by_x.ravel(), [0, 0, 0.5, 0.5, 0.375, 0])
    assert_close(by_w.ravel(), [1, 2, 4])


@engines
def test_an_infinite_element_reaches_only_its_own_windows(engine):
    x, w = np.array([[[1, np.inf, 2]]]), np.array([[[1.0, 2, 3]]])
    spread, full = run(
        lambda x, w: [F.conv1d_transpose(x, w, stride=2), np.convolve(np.arange(1.0, 5), x[0, 0])], x, w, engine=engine
    )
    assert_close(spread.ravel(), [1, 2, np.inf, np.inf, np.inf, 4, 6])
    assert_close(full, np.convolve(np.arange(1.0, 5), x[0, 0]))


@engines
def test_the_first_of_equal_maxima_has_the_slope(engine):
    def pooled(x):
        y, where = F.max_pool2d(x, 2, return_mask=True)
        return y, where, ad.grad(y.sum(), x)

    y, where, slope = run(pooled, np.array([[[[0, 1, 2, 0], [1, 1, np.nan, 3]]]]), engine=engine)
    np.testing.assert_array_equal(y.ravel(), [1, np.nan])
    np.testing.assert_array_equal(where.ravel(), [1, 6])
    np.testing.assert_array_equal(slope[0, 0], [[0, 1, 0, 0], [0, 0, np.nan, 0]])


def test_the_jacobian_has_the_pattern_of_the_kernel():
    kernel, x = np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]), random(6, 5)

    def residual(x):
        return sd.scipy.signal.convolve2d(x * x, kernel, "same")

    sparse, dense = func.jacobian(residual, sparse=True)(x), func.jacfwd(residual)(x).reshape(30, 30)
    assert sparse.nnz == np.count_nonzero(dense)
    assert_close(sparse.toarray(), dense)


def test_gradients_for_each_example_and_a_laplacian():
    x, w = random(3, 2, 6), random(2, 2, 3)

    def loss(w, x):
        return sd.sum(sd.sin(F.conv1d(x[None], w, stride=2, padding=1)))

    assert_close(func.vmap(func.grad(loss), (None, 0))(w, x), [func.grad(loss)(w, row) for row in x])

    def field(x):
        """Both factors move."""
        return sd.sum(F.conv1d(sd.sin(x)[None], x[:, None, :2], groups=3)[0], 1, keepdim=True)

    rows = x[:, 0]
    hessian = func.hessian(lambda x: sd.sum(field(x)))(rows).reshape(18, 18)
    assert_close(run(lambda x: ad.laplacian(field(x), x), rows).ravel(), hessian.diagonal().reshape(3, 6).sum(1))


def test_a_saved_program_keeps_its_options(tmp_path):
    def network(x, w):
        y = F.conv2d(x, w, padding=[[0, 0], [0, 0], [1, 0], [2, 1]])
        y = F.interpolate(F.max_pool2d(y, 2, padding="SAME"), scale_factor=[1.5, 2], mode="bilinear")
        return F.adaptive_avg_pool2d(F.avg_pool2d(F.conv2d_transpose(y, w), 2), [None, 2])

    arrays, executor = (random(*IMAGES), random(3, 4, 2, 2)), sd.Executor(engine="numpy")
    program, (xs, y) = build(lambda *xs: (list(xs), network(*xs)), *arrays, any_batch=False)
    sd.static.save_inference_model(str(tmp_path / "net"), xs, [y], executor, program=program)
    loaded, _, fetches = sd.static.load_inference_model(str(tmp_path / "net"), executor)
    assert_close(executor.run(loaded, feed(*arrays), fetches)[0], network(*arrays))


def test_long_filters_go_by_transforms_and_unknown_lengths_work():
    x, kernel = random(3000), random(2000)
    for method, is_direct in [("auto", False), ("direct", True)]:
        program, y = build(lambda x, k, how=method: sd.scipy.signal.convolve(x, k, method=how), x, kernel)
        assert ("convolution(" in str(program)) == is_direct
        assert_close(sd.Executor().run(program, feed(x, kernel), [y])[0], scipy.signal.convolve(x, kernel))
    for a, v in [(x[:9], kernel[:4]), (x[:4], kernel[:9])]:
        assert_close(run(lambda a, v: np.correlate(a, v, "same"), a, v, any_batch=True), np.correlate(a, v, "same"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.conv2d(x, random(3, 3, 2, 2)), "takes 3 channels"),
        (lambda x: F.conv2d(x, random(3, 2, 2, 2), groups=2), "cannot be split into 2 groups"),
        (lambda x: F.conv2d(x, random(3, 4, 2, 2), random(2)), "a bias for 3 channels"),
        (lambda x: F.conv2d(x, random(3, 4, 2, 7)), "a window of 7 elements does not fit"),
        (lambda x: F.conv2d(x, random(3, 4, 2, 2), stride=0), "stride must be at least 1"),
        (lambda x: F.conv2d(x, random(3, 4, 2, 2), padding=[1, 2, 3]), "padding must be a number or a list"),
        (lambda x: F.conv2d(x, random(3, 4, 2, 2), padding=-1), "must not be negative"),
        (lambda x: F.conv2d(x, random(3, 4, 2, 2), data_format="NCL"), "'NCHW' or 'NHWC'"),
        (lambda x: F.conv1d(x, random(3, 4, 2)), "does not have the axes"),
        (lambda x: F.conv2d_transpose(x, random(4, 3, 2, 2), stride=2, output_size=[14, 14]), "from 12 to 13"),
        (lambda x: F.max_pool2d(x, 2, padding="FULL"), "'SAME', 'VALID' or numbers"),
        (lambda x: F.interpolate(x, [2, 2], 2), "either size"),
        (lambda x: F.interpolate(x, [2, 2], mode="linear"), "cannot resize"),
        (lambda x: sd.scipy.signal.convolve(x[0, 0], np.ones((2, 9)), "valid"), "hold the other"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        build(call, random(*IMAGES))
