"""The functions of `nn.functional` that are written with ops, each against real Paddle's."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest
from helpers import assert_close, differences, random, run

import staticad as sd

paddle = pytest.importorskip("paddle")
F, THEIRS = sd.nn.functional, paddle.nn.functional
COMPOSED = {name for name in F.__all__ if hasattr(getattr(F, name), "__wrapped__")}


def signed(*shape, seed=0, size=2.0):
    return random(*shape, seed=seed, low=-size, high=size)


X, Y, Z = (signed(3, 4, seed=seed) for seed in range(3))
CHANCES, SIGNS, CLASSES = random(3, 4, low=0.1, high=0.9), np.sign(Z), np.array([3, 0, 3])
LINES, IMAGES, VOLUMES = signed(2, 4, 5), signed(2, 4, 4, 6), signed(2, 2, 2, 3, 4)
WEIGHT, BIAS, IDS = random(4), random(4, seed=1), np.array([[0, 2], [2, 1]])
QUERY, KEY, VALUE = signed(2, 3, 4, 2), signed(2, 5, 4, 2), signed(2, 5, 4, 2, seed=1)
SEEN = (signed(2, 1, 3, 5) > 0) | (np.arange(5) == 2)


class Case(NamedTuple):
    name: str
    arrays: dict  # The derivatives are by those that hold floats.
    options: dict
    by: int | None  # Paddle has derivatives by this many of them.

    def call(self, library, *arrays):
        """Paddle rounds numbers to float32, so both get the rounded ones, defaults too."""
        defaults = {p.name: p.default for p in inspect.signature(getattr(F, self.name)).parameters.values()}
        numbers = {key: float(np.float32(x)) for key, x in (defaults | self.options).items() if isinstance(x, float)}
        result = getattr(library, self.name)(**dict(zip(self.arrays, arrays, strict=True)), **self.options | numbers)
        return result[0] if isinstance(result, tuple) else result

    def at(self, dtype):
        return [x.astype(dtype) if x.dtype.kind == "f" else x for x in self.arrays.values()]

    @property
    def floats(self):
        return [i for i, array in enumerate(self.arrays.values()) if array.dtype.kind == "f"]


def case(name, *arrays, by=None, **options):
    given = dict(zip(inspect.signature(getattr(F, name)).parameters, arrays, strict=False)) | options
    named = {key: value for key, value in given.items() if isinstance(value, np.ndarray)}
    return Case(name, named, {key: value for key, value in given.items() if key not in named}, by)


def unpooling(x, kernel, **options):
    axes = x.ndim - 2
    pooled = getattr(THEIRS, f"max_pool{axes}d")(paddle.to_tensor(x), kernel, return_mask=True)
    return case(f"max_unpool{axes}d", *(part.numpy() for part in pooled), kernel, **options)


CASES = [
    *(case(name, 2 * X) for name in ("hardsigmoid", "hardswish", "hardshrink", "softshrink", "tanhshrink")),
    *(case(name, X) for name in ("logsigmoid", "glu", "swiglu", "normalize")),
    case("swiglu", X, Y),
    case("glu", IMAGES, 1),
    case("thresholded_relu", X, 0.5, -2.0),
    case("prelu", X, WEIGHT[:1]),
    case("prelu", LINES, WEIGHT),
    case("prelu", signed(2, 3, 2, 4), WEIGHT, "NHWC"),
    case("rrelu", X, training=False),
    case("maxout", IMAGES, 2),
    case("maxout", IMAGES, 3, -1),
    case("embedding", IDS, X),
    case("embedding", IDS.astype("int32"), X, -1),
    case("sequence_mask", IDS, 3),
    case("label_smooth", CHANCES, epsilon=0.25),
    case("label_smooth", CHANCES, WEIGHT[None], 0.3, by=1),
    case("bilinear", X, signed(3, 2), signed(5, 4, 2), signed(1, 5)),
    case("scaled_dot_product_attention", QUERY, KEY, VALUE),
    case("scaled_dot_product_attention", QUERY, KEY, VALUE, SEEN, scale=0.3),
    case("scaled_dot_product_attention", QUERY, KEY[:, :, :2], VALUE[:, :, :2], signed(3, 5)),
    case("scaled_dot_product_attention", QUERY[0], KEY[0], VALUE[0], is_causal=True),
    case("group_norm", IMAGES, 2, weight=WEIGHT, bias=BIAS),
    case("group_norm", signed(2, 3, 4), 2, 0.1, WEIGHT, BIAS, "NLC"),
    case("instance_norm", LINES),
    case("instance_norm", IMAGES, weight=WEIGHT, bias=BIAS),
    case("local_response_norm", LINES, 2, 0.5),
    case("local_response_norm", IMAGES.astype("float32"), 3, 0.5, data_format="NHWC"),  # Paddle rounds 1 / 3.
    case("normalize", LINES, 1, -1),
    case("pairwise_distance", X, Y),
    case("pairwise_distance", X, Y[0], 4.0, keepdim=True),
    case("cosine_similarity", X, Y),
    case("cosine_similarity", LINES, signed(4, 1), -1, eps=2.0),
    *(case(name, IMAGES, training=False) for name in ("dropout2d", "alpha_dropout", "feature_alpha_dropout")),
    case("dropout1d", LINES, 0.0),
    case("dropout3d", VOLUMES, 0.0),
    case("cross_entropy", X, CLASSES, label_smoothing=0.25),
    case("cross_entropy", X, np.eye(4)[CLASSES], label_smoothing=0.25, by=1),
    case("smooth_l1_loss", X, Y, delta=0.5, is_huber=False),
    case("square_error_cost", X, Y),
    case("log_loss", *CHANCES.astype("float32")[:2, :, None], by=1),  # Paddle has no float64 kernel.
    case("softmax_with_cross_entropy", X, CLASSES[:, None], ignore_index=0),
    case("softmax_with_cross_entropy", X, CHANCES / CHANCES.sum(0), True, axis=0, return_softmax=True, by=1),
    case("sigmoid_focal_loss", X, 1.0 * (Y > 0), by=1),
    case("sigmoid_focal_loss", X, CHANCES, WEIGHT[:1], 0.4, 0.5, "none", by=1),
    case("poisson_nll_loss", X, 3 * CHANCES),
    case("poisson_nll_loss", CHANCES, 3 * CHANCES[::-1], False, True, reduction="none"),
    case("gaussian_nll_loss", X, Y, CHANCES, by=2),
    case("gaussian_nll_loss", X, Y, CHANCES[:, 0], True, 0.5, "sum", by=2),
    case("dice_loss", random(2, 2, 3), IDS[..., None]),
    case("soft_margin_loss", X, SIGNS.astype(int)),
    case("multi_label_soft_margin_loss", X, CHANCES, WEIGHT, "none"),
    case("margin_ranking_loss", X, Y, SIGNS, 0.5),
    case("multi_margin_loss", X, CLASSES),
    case("multi_margin_loss", X, CLASSES, 2, 0.5, WEIGHT, "none"),
    case("hinge_embedding_loss", X, SIGNS.astype(int)),
    case("cosine_embedding_loss", X, Y, np.array([1, -1, -1]), -0.5, "none"),
    case("triplet_margin_loss", X, Y, Z, 2.0, 1.0, swap=True, reduction="none"),
    case("triplet_margin_with_distance_loss", X, Y, Z, lambda a, b: ((a - b) ** 2).sum(-1), 9.0),
    case("zeropad2d", IMAGES, [1, 0, 2, 1], "NHWC"),
    case("unfold", IMAGES, 2),
    case("unfold", IMAGES, [2, 3], [1, 2], [1, 0, 2, 1], [2, 1]),
    case("fold", signed(2, 12, 15), [4, 5], [2, 3], 1, [1, 0], 1),
    case("fold", signed(2, 4, 4), [4, 5], 2, 2, [1, 0, 1, 0], [2, 1]),
    *(case("pixel_shuffle", signed(2, 8, 2, 8), 2, layout) for layout in ("NCHW", "NHWC")),
    *(case(name, IMAGES, 2, layout) for name in ("pixel_unshuffle", "channel_shuffle") for layout in ("NCHW", "NHWC")),
    unpooling(LINES, 2, output_size=[2, 4, 5]),
    unpooling(IMAGES, [2, 3]),
    unpooling(VOLUMES, 2),
    case("affine_grid", signed(2, 2, 3), [2, 1, 3, 4]),
    case("affine_grid", signed(2, 3, 4), [2, 1, 2, 3, 4], False),
    *(
        case("grid_sample", IMAGES[:, :2], signed(2, 3, 4, 2, size=size), "bilinear", padding, corners)
        for padding, size in [("zeros", 1.5), ("border", 1.5), ("reflection", 6.0)]
        for corners in (True, False)
    ),
    case("grid_sample", IMAGES, signed(2, 3, 4, 2, size=1.5), "nearest"),
    case("grid_sample", VOLUMES, signed(2, 2, 1, 3, 3, size=1.2)),
]
cases = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
smooth_cases = pytest.mark.parametrize("case", [case for case in CASES if case.floats], ids=lambda case: case.name)


@cases
def test_value_and_gradient_are_paddles(case):
    arrays, by = list(case.arrays.values()), case.floats[: case.by]
    tensors = [paddle.to_tensor(array, stop_gradient=i not in by) for i, array in enumerate(arrays)]
    want = case.call(THEIRS, *tensors)
    weights = random(*want.shape, seed=7).astype(want.numpy().dtype)
    slopes = paddle.grad((want * paddle.to_tensor(weights)).sum(), [tensors[i] for i in by]) if by else []

    def ours(*xs):
        y = case.call(F, *xs)
        return [y, *(sd.autograd.grad(y, [xs[i] for i in by], weights) if by else [])]

    for got, wanted in zip(run(ours, *arrays, engine="numpy"), [want, *slopes], strict=True):
        assert_close(got, wanted.numpy())


@cases
@pytest.mark.exhaustive
def test_plain_float32_arrays_and_a_map_give_the_same(case):
    arrays = case.at("float64")
    want, single = case.call(F, *arrays), case.call(F, *case.at("float32"))
    assert single.dtype == ("float32" if case.floats else want.dtype)
    assert_close(single, want)
    mapped = sd.func.vmap(lambda *xs: case.call(F, *xs))(*(np.stack([x, x]) for x in arrays))
    assert_close(mapped, np.stack([want, want]))


@smooth_cases
@pytest.mark.exhaustive
def test_second_derivatives_over_an_unknown_batch_match_differences(case, program):
    """Along one random direction, by all arrays at once. The first derivatives are held to differences as well."""
    arrays = case.at("float64")
    step = sd.data("step", [], "float64")
    is_batch = [x.shape[0] == arrays[0].shape[0] and name != "weight" for name, x in case.arrays.items()]
    xs = [sd.data(f"x{i}", [None if is_batch[i] else len(x), *x.shape[1:]], x.dtype) for i, x in enumerate(arrays)]
    y = case.call(F, *(x + step * sd.sin(9 * x + i) if i in case.floats else x for i, x in enumerate(xs)))
    orders = [sd.sum(sd.sin(y))]
    for _ in range(2):
        orders.append(sd.autograd.grad(orders[-1], step))

    def at(step):
        return np.array(sd.Executor().run(program, {"step": step} | {f"x{i}": x for i, x in enumerate(arrays)}, orders))

    assert_close(at(0.0)[1:], differences(at, np.array(0.0), 1e-6)[:2, 0], 1e-6)


def test_every_function_that_is_written_with_ops_has_a_case():
    assert COMPOSED - {case.name for case in CASES} == {"gumbel_softmax", "rms_norm"}


@pytest.mark.parametrize("name", sorted(COMPOSED - {"group_norm", "grid_sample"}))
def test_arguments_have_paddles_names_order_and_defaults(name):
    """Paddle does not show the signatures of the two that are left out."""

    def listed(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.name not in ("out", "inplace")]

    assert listed(getattr(F, name)) == listed(getattr(THEIRS, name))
