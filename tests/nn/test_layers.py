"""Layers against real Paddle's, whose state dicts they load."""

import inspect

import numpy as np
import pytest
from helpers import assert_close, assert_matches_differences, random, run

import staticad as sd

paddle = pytest.importorskip("paddle")
nn = sd.nn

X, Y, Z = (random(3, 4, seed=seed, low=-2, high=2) for seed in range(3))
LINES, MEMORY = random(2, 3, 4, low=-1), random(2, 5, 4, low=-1)
IMAGES, VOLUMES = random(2, 4, 4, 6, low=-1), random(2, 4, 2, 2, 3, low=-1)
LENGTHS, SIGNS, CAUSAL = np.array([2, 3]), np.sign(Z).astype(int), np.tri(3, dtype=bool)
STATES = random(4, 2, 5, low=-1)
STEADY = "dropout=0.0"

# The text that makes a layer, and the arguments of its call.
CASES = [
    *((f"{name}()", 2 * X) for name in ("Hardswish", "Hardshrink", "Tanhshrink", "GLU", "Identity")),
    ("Hardsigmoid()", 2 * X.astype("float32")),  # Paddle rounds its slope to float32.
    ("Softshrink(0.25)", X),
    ("ThresholdedReLU(0.5, 2.0)", X),
    ("Maxout(2)", IMAGES),
    ("PReLU(4, 0.5)", IMAGES),
    ("Embedding(4, 3)", LENGTHS),
    ("Embedding(4, 3, padding_idx=-1, sparse=False)", LENGTHS),
    ("Bilinear(4, 4, 2)", X, Y),
    ("LayerNorm(4, 2**-10, bias=False)", LINES),
    ("LayerNorm(4, 2**-10, elementwise_affine=False)", LINES),
    ("GroupNorm(2, 4, 0.5)", IMAGES),
    ("GroupNorm(3, 6, 0.25, data_format='NHWC')", IMAGES),
    ("InstanceNorm1D(3, 0.5)", LINES),
    ("InstanceNorm2D(4)", IMAGES),
    ("InstanceNorm3D(4, weight_attr=False, bias_attr=False)", VOLUMES),
    ("BatchNorm2D(4)", IMAGES),
    ("BatchNorm3D(4, use_global_stats=True)", VOLUMES),
    ("LocalResponseNorm(4, 0.5)", IMAGES),
    ("Flatten()", IMAGES),
    ("Unflatten(-1, [2, -1])", IMAGES),
    ("Pad1D([2, 1], 'reflect')", LINES),
    ("Pad2D(1, 'circular', data_format='NHWC')", IMAGES),
    ("Pad3D([1, 0, 0, 2, 1, 1], value=3.0)", VOLUMES),
    *((f"ZeroPad{x.ndim - 2}D(1)", x) for x in (LINES, IMAGES, VOLUMES)),
    *((f"{name}(2)", IMAGES) for name in ("PixelShuffle", "PixelUnshuffle", "ChannelShuffle")),
    ("Unfold(2, 2, 1, 3)", IMAGES),
    ("Fold([3, 5], 2, 2)", random(2, 8, 3)),
    ("UpsamplingNearest2D(scale_factor=2)", IMAGES),
    ("UpsamplingBilinear2D([7, 11])", IMAGES),
    ("MaxUnPool1D(2)", random(1, 1, 2), np.array([[[1, 2]]], "int32")),
    ("CosineSimilarity(0)", X, Y),
    ("PairwiseDistance(1.0, 0.5, True)", X, Y),
    ("PoissonNLLLoss(True, True)", X, 3 * random(3, 4)),
    ("SoftMarginLoss('sum')", X, SIGNS),
    ("MultiLabelSoftMarginLoss(None, 'none')", X, random(3, 4)),
    ("MultiMarginLoss(2, 0.5)", X, np.array([3, 0, 3])),
    ("HingeEmbeddingLoss(0.5)", X, SIGNS),
    ("MarginRankingLoss(0.5)", X, Y, 1.0 * SIGNS),
    ("CosineEmbeddingLoss(-0.5)", X, Y, SIGNS[:, 0]),
    ("GaussianNLLLoss(True)", X, Y, random(3, 4)),
    ("TripletMarginLoss(2.0, 1.0, 0.5, True)", X, Y, Z),
    ("TripletMarginWithDistanceLoss(None, 3.0)", X, Y, Z),
    ("MultiHeadAttention(4, 2, need_weights=True)", LINES, None, None, CAUSAL),
    ("MultiHeadAttention(4, 1, kdim=4, vdim=2, bias_attr=False)", LINES, MEMORY, MEMORY[..., :2], random(3, 5)),
    (
        f"TransformerEncoderLayer(4, 2, 6, {STEADY}, activation='gelu', normalize_before=True, layer_norm_eps=2**-10)",
        LINES,
        CAUSAL,
    ),
    (f"TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, {STEADY}, bias_attr=[False, True]), 2)", LINES),
    (f"TransformerDecoderLayer(4, 2, 6, {STEADY}, normalize_before=True, layer_norm_eps=2**-10)", LINES, MEMORY),
    (f"Transformer(4, 2, 1, 1, 6, {STEADY})", MEMORY, LINES, None, CAUSAL.astype(int)),
    ("SimpleRNNCell(4, 5, 'relu', bias_ih_attr=False)", X),
    ("GRUCell(4, 4)", X, Y),
    ("LSTMCell(4, 4)", X, (Y, Z)),
    ("RNN(nn.GRUCell(4, 2), is_reverse=True)", LINES, None, LENGTHS),
    ("BiRNN(nn.LSTMCell(4, 2), nn.LSTMCell(4, 2), time_major=True)", LINES),
    ("SimpleRNN(4, 5, 2, time_major=True)", LINES),
    ("GRU(4, 5, 2, 'bidirect')", LINES, STATES),
    ("LSTM(4, 5, 2, 'bidirect')", LINES, (STATES, 1 - STATES)),
    ("LSTM(4, 5)", LINES, None, LENGTHS),
    ("LSTM(4, 5, 2, proj_size=3)", LINES),
]


@pytest.fixture(autouse=True)
def in_float64():
    for library in (sd, paddle):
        library.seed(0)
        library.set_default_dtype("float64")
    yield
    paddle.set_default_dtype("float32")


def make(library, text):
    return eval(f"nn.{text}", {"nn": library.nn})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].partition("(")[0])
def test_a_layer_with_paddles_state_has_its_value_and_gradient(case):
    text, first, *rest = case
    ours, theirs = make(sd, text), make(paddle, text)
    for i, parameter in enumerate(theirs.parameters()):  # Biases of zero and weights of one would hide mistakes.
        parameter.set_value(parameter.numpy() + random(*parameter.shape, seed=i) / 4)
    state = theirs.state_dict()
    ours.set_state_dict(state)
    assert {id(state[path]) for path in ours.states()} == set(map(id, state.values()))
    paths = [path for path, parameter in ours.named_parameters() if parameter.trainable]
    assert paths == [path for path in ours.states() if not state[path].stop_gradient]

    def loss(library, results):
        return sum((y * library.to_tensor(random(*y.shape, seed=7), y.dtype)).sum() for y in results)

    def built(x):
        results = sd.utils.flatten(ours(x, *rest))
        by = [x] * (first.dtype.kind == "f") + [ours.states()[path] for path in paths]
        return [*results, *sd.autograd.grad(loss(sd, results), by)]

    x = paddle.to_tensor(first, stop_gradient=first.dtype.kind != "f")
    results = paddle.utils.flatten(theirs(x, *sd.tree.map(paddle.to_tensor, rest)))
    slopes = paddle.grad(loss(paddle, results), [x] * (first.dtype.kind == "f") + [state[path] for path in paths])
    for got, want in zip(run(built, first, engine="numpy"), [*results, *slopes], strict=True):
        assert_close(got, want.numpy(), scale=1)


@pytest.mark.parametrize(
    ("text", "x", "rest"),
    [
        ("GRU(4, 5, 2, 'bidirect')", LINES, (STATES, LENGTHS)),
        ("GroupNorm(3, 6, 0.25, affine=False, data_format='NHWC')", IMAGES, ()),
    ],
)
def test_where_paddles_gradient_is_wrong_ours_is_that_of_its_values(text, x, rest):
    ours, theirs = make(sd, text), make(paddle, text)
    ours.set_state_dict(theirs.state_dict())

    def loss(library, layer, x):
        return sum(library.sin(y).sum() for y in library.utils.flatten(layer(*map(library.to_tensor, (x, *rest)))))

    slope = run(lambda x: sd.autograd.grad(loss(sd, ours, x), x), x, engine="numpy")
    assert_matches_differences(slope.reshape(1, -1), lambda x: loss(paddle, theirs, x).numpy(), x)


def test_a_triplet_layer_uses_its_distance():
    got = nn.TripletMarginWithDistanceLoss(nn.PairwiseDistance(1.0, 0.0), 3.0)(X, Y, Z)
    assert_close(got, np.maximum((abs(X - Y) - abs(X - Z)).sum(1) + 3, 0).mean())


@pytest.mark.parametrize(
    "text",
    ["Embedding(300, 100)", "Bilinear(30, 20, 50)", "MultiHeadAttention(160, 2)", "LSTM(80, 100)", "PReLU(3)"],
)
def test_parameters_start_as_paddles_do(text):
    theirs = make(paddle, text).state_dict()
    for path, value in make(sd, text).state_dict().items():
        quantiles = [np.quantile(x, [0, 0.25, 0.75, 1]) for x in (value, theirs[path].numpy())]
        assert_close(*quantiles, 5 / np.sqrt(value.size))  # Four standard errors of a difference of quartiles.


@pytest.mark.parametrize(
    ("text", "shape"),
    [("TruncatedNormal(1.0, 2.0, 0.5, 4.0)", [40_000]), ("Orthogonal(2.0)", [100, 20, 20]), ("Dirac(2)", [6, 2, 3, 4])],
)
def test_an_initializer_draws_from_paddles_distribution(text, shape):
    ours, theirs = (
        library.create_parameter(shape, "float32", default_initializer=make(library, f"initializer.{text}")).numpy()
        for library in (sd, paddle)
    )
    assert_close(*(np.quantile(x, [0.01, 0.25, 0.75, 0.99]) for x in (ours, theirs)), 0.04)
    if text.startswith("Dirac"):
        np.testing.assert_array_equal(ours, theirs)
    if text.startswith("Orthogonal"):
        assert_close(np.tensordot(ours, ours, [[1, 2], [1, 2]]), 4 * np.eye(100))


@pytest.mark.parametrize("arguments", [("tanh",), ("conv2d_transpose",), ("leaky_relu",), ("leaky_relu", 0.5)])
def test_gains_are_paddles(arguments):
    assert nn.initializer.calculate_gain(*arguments) == pytest.approx(paddle.nn.initializer.calculate_gain(*arguments))


@pytest.mark.parametrize(
    "name", [name for name in nn.__all__ if any(word in name for word in ("RNN", "LSTM", "GRU", "Head", "Transformer"))]
)
def test_arguments_have_paddles_names_order_and_defaults(name):
    def listed(library):
        parameters = inspect.signature(getattr(library.nn, name)).parameters.values()
        return [(p.name, p.default) for p in parameters if p.name != "dtype"]

    assert listed(sd) == listed(paddle)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        *((text, IMAGES) for text in ("Dropout2D(0.5, 'NHWC')", "AlphaDropout()", "FeatureAlphaDropout()", "RReLU()")),
        ("Dropout3D()", VOLUMES),
        ("MultiHeadAttention(4, 2, 0.5)", LINES),
        ("TransformerEncoderLayer(4, 2, 6, 0.5)", LINES),
        ("GRU(4, 5, 2, dropout=0.5)", LINES),
    ],
    ids=lambda item: item if isinstance(item, str) else "",
)
def test_eval_stops_the_draws(text, x):
    layer = make(sd, text)

    def two_calls():
        return run(lambda x: [sd.utils.flatten(layer(x))[0] for _ in range(2)], x, engine="numpy")

    assert not np.allclose(*two_calls())
    layer.eval()
    assert_close(*two_calls())


def test_decoding_step_by_step_with_a_cache_is_decoding_under_a_causal_mask():
    model = make(sd, f"Transformer(4, 2, 1, 2, 6, {STEADY})")

    def both(memory, target):
        cache, steps = model.decoder.gen_cache(memory), []
        for i in range(3):
            step, cache = model.decoder(target[:, i : i + 1], memory, cache=cache)
            steps.append(step)
        return [sd.concat(steps, 1), model.decoder(target, memory, model.generate_square_subsequent_mask(3))]

    assert_close(*run(both, MEMORY, LINES, engine="numpy", any_batch=True))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "text", ["LSTM(4, 3, 2, 'bidirect')", "GRU(4, 3)", f"TransformerEncoderLayer(4, 2, 6, {STEADY})"]
)
def test_sequences_of_unknown_length_and_their_second_derivatives(text):
    layer = make(sd, text)

    def output(x):
        return sd.utils.flatten(layer(x))[0]

    with sd.program_guard(program := sd.Program()):
        y = output(sd.data("x", [None, None, 4], "float64"))
    for x in (LINES, MEMORY[:1]):
        assert_close(sd.Executor().run(program, {"x": x}, [y])[0], output(x))
    assert_close(sd.func.vmap(lambda row: output(row[None])[0])(LINES), output(LINES))
    sd.testing.check_grads(output, [LINES], order=2)


def test_nan_beyond_a_sequences_length_stays_out():
    layer, padded = make(sd, "GRU(4, 2, direction='bidirect')"), LINES.copy()
    padded[0, 2] = np.nan

    def trained(x):
        y, states = layer(x, sequence_length=LENGTHS)
        return [y, *sd.autograd.grad(y.sum() + states.sum(), layer.parameters())]

    for got, want in zip(*(run(trained, x, engine="numpy") for x in (padded, LINES)), strict=True):
        assert_close(got, want)


def test_ones_own_cell_runs_along_a_sequence():
    class Decay(nn.RNNCellBase):
        state_shape = (4,)

        def forward(self, inputs, states, rate):
            return states, rate * states + inputs

    outputs, last = nn.RNN(Decay())(LINES, rate=0.5)
    assert_close(outputs[:, 1], LINES[:, 0])
    assert_close(last, np.einsum("t,ntf->nf", [0.25, 0.5, 1], LINES))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: nn.MultiHeadAttention(6, 4), "6 features"),
        (lambda: nn.MultiHeadAttention(4, 2, weight_attr="w"), "cannot all be called 'w'"),
        (lambda: nn.LSTM(4, 2, 2, weight_hh_attr=sd.ParamAttr("w")), "cannot all be called 'w'"),
        (lambda: nn.GRU(4, 2, direction="backward"), "direction"),
        (lambda: nn.GRU(4, 5)(LINES, STATES), r"initial states of shape \[1, N"),
        (lambda: nn.GRU(4, 5)(LINES, None, [1, 2, 3]), r"sequence_length of shape \[2\]"),
        (lambda: nn.LSTM(4, 5)(X), "batch, time and features"),
        (lambda: nn.TransformerEncoderLayer(4, 2, 6, activation="rlu"), "activation"),
        (lambda: nn.Pad2D([1, 2]), "list of 4"),
        (lambda: nn.Pad2D(1)(X), "NCHW"),
        (lambda: nn.Embedding(3, 2, 3), "padding_idx"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()
