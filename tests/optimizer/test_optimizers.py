"""Every optimizer takes Paddle's steps, in a Program and over a tree."""

import copy
import pickle

import numpy as np
import pytest
from helpers import assert_close, assert_matches_differences, engines, random

import staticad as sd
from staticad import func, nn

STEPS = 9
START = {"w": random(3, 2) - 0.7, "b": random(2, seed=1)}
GRADS = {name: random(STEPS, *x.shape, low=-1, high=2) for name, x in START.items()}

# Paddle rounds an optimizer's numbers to float32, so these are ones that it holds exactly.
BETAS = "beta1=0.75, beta2=0.875, epsilon=2**-10"
RULES = [
    "SGD(0.125, weight_decay=L1Decay(0.25))",
    "Momentum(0.125, 0.75, weight_decay=0.25)",
    "Momentum(0.125, 0.75, use_nesterov=True, grad_clip=ClipGradByValue(1, -0.5))",
    "ASGD(0.125, 3, weight_decay=0.25)",
    "Rprop(0.125, (2**-5, 0.25), etas=(0.5, 1.5))",
    "Adagrad(0.125, 2**-10, initial_accumulator_value=0.5)",
    "Adadelta(0.5, 2**-10, 0.875)",
    "RMSProp(0.125, 0.875, 2**-10, 0.5, True)",
    f"Adam(0.125, {BETAS}, amsgrad=True, weight_decay=L2Decay(0.25), grad_clip=ClipGradByGlobalNorm(2.5))",
    f"AdamW(0.125, {BETAS}, weight_decay=0.25, apply_decay_param_fun=lambda name: 'w' in name[-1])",
    f"Adamax(0.125, {BETAS})",
    f"NAdam(0.125, {BETAS}, momentum_decay=0.5)",
    f"RAdam(0.125, {BETAS})",
    f"Lamb(0.125, 0.25, {BETAS}, exclude_from_weight_decay_fn=lambda p: len(p.shape) == 1)",
    f"Lamb(0.125, 0, {BETAS}, always_adapt=True)",
]
rules = pytest.mark.parametrize("text", RULES, ids=lambda text: text.partition("(")[0])


@pytest.fixture(scope="module")
def paddle():
    return pytest.importorskip("paddle")


def made(text, library=sd, **names):
    clips = {name: getattr(library.nn, name) for name in nn.clip.__all__}
    return eval(text, vars(library.optimizer) | vars(library.regularizer) | clips | names)


def parameters_of(library, dtype="float64", attrs=None):
    def parameter(name, value):
        own = made(f"dict({(attrs or {}).get(name, '')})", library)
        attr = library.ParamAttr(f"{library.utils.unique_name.generate('p')}.{name}", **own)
        start = library.nn.initializer.Assign(value.astype(dtype))
        return library.create_parameter(list(value.shape), dtype, attr=attr, default_initializer=start)

    return {name: parameter(name, value) for name, value in START.items()}


def with_parameters(text):
    return text if "parameters=" in text else f"{text[:-1]}, parameters=[w, b])"


def by_paddle(text, paddle, attrs=None):
    params = parameters_of(paddle, attrs=attrs)
    optimizer = made(with_parameters(text), paddle, **params)
    for step in range(STEPS):
        sum((x * paddle.to_tensor(GRADS[name][step])).sum() for name, x in params.items()).backward()
        optimizer.step()
        optimizer.clear_grad()
    return {name: x.numpy() for name, x in params.items()}


class Training:
    """A Program whose gradients are fed."""

    def __init__(self, text, attrs=None, restored=None):
        with sd.program_guard(program := sd.Program(), sd.Program()), sd.utils.unique_name.guard():
            self.program, self.params = program, parameters_of(sd, attrs=attrs)
            self.optimizer = made(with_parameters(text), **self.params)
            if restored is not None:
                self.optimizer.set_state_dict(restored)
            loss = sum((x * sd.data(name, x.shape, "float64")).sum() for name, x in self.params.items())
            self.optimizer.apply_gradients(self.optimizer.backward(loss))

    def run(self, steps=range(STEPS), engine="numpy"):
        for step in steps:
            sd.Executor(engine=engine).run(self.program, {name: x[step] for name, x in GRADS.items()})
        return {name: x.numpy() for name, x in self.params.items()}


def over_a_tree(optimizer, start=START, grads=GRADS):
    def step(carry, grads):
        return optimizer.update(grads, carry[1], carry[0]), None

    return sd.scan(step, (start, optimizer.init(start)), grads)[0][0]


def assert_trees_close(got, want, tolerance=None):
    sd.tree.map(lambda x, y: assert_close(x, y, tolerance), got, want)


def test_all_of_paddles_are_there(paddle):
    assert set(paddle.optimizer.__all__) <= set(sd.optimizer.__all__)


@rules
@engines
@pytest.mark.sampled("text")
def test_steps_in_a_program_are_paddles(text, engine, paddle):
    assert_trees_close(Training(text).run(engine=engine), by_paddle(text, paddle))


@rules
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.sampled("text")
def test_steps_over_a_tree_are_those_in_a_program(text, dtype):
    start = sd.tree.map(lambda x: x.astype(dtype), START)
    got = func.jit(lambda start: over_a_tree(made(text), start))(start)
    assert got["w"].dtype == got["b"].dtype == dtype
    assert_trees_close(got, Training(text).run())


@pytest.mark.parametrize(
    ("text", "attrs"),
    [
        ("SGD(0.125, weight_decay=0.5)", {"w": "regularizer=L1Decay(0.25)", "b": "learning_rate=0.5"}),
        ("SGD(0.125, grad_clip=ClipGradByGlobalNorm(1))", {"b": "need_clip=False"}),
        ("Momentum(0.125, 0.5, weight_decay=0.5)", {"w": "regularizer=L2Decay(0.25)"}),
        (f"AdamW(0.125, {BETAS}, weight_decay=0.5)", {"w": "regularizer=L1Decay(0.25)", "b": "trainable=False"}),
    ],
)
def test_a_parameters_own_options_are_paddles(text, attrs, paddle):
    assert_trees_close(Training(text, attrs).run(), by_paddle(text, paddle, attrs))


@pytest.mark.parametrize(
    "text",
    [
        "SGD(0.125, parameters=[{'params': [w], 'learning_rate': 0.5}, {'params': [b], 'weight_decay': 0.25}])",
        "SGD(0.125, parameters=[{'params': [w]}, {'params': [b]}], grad_clip=ClipGradByGlobalNorm(1))",
        f"Adam(0.125, {BETAS}, parameters=[{{'params': [w], 'beta1': 0.5}}, {{'params': [b]}}])",
        f"AdamW(0.125, {BETAS}, parameters=[{{'params': [w], 'weight_decay': 0.5}}])",
    ],
)
def test_groups_are_paddles(text, paddle):
    want = by_paddle(text, paddle)
    assert_trees_close(Training(text).run(), want)
    assert_trees_close(over_a_tree(made(text, w="w", b="b")), want)


def test_clipping_by_norm_is_paddles(paddle):
    pairs = [(None, np.float32(scale * START["w"])) for scale in (0.1, 10)]  # Paddle has it only in float32.
    want = paddle.nn.ClipGradByNorm(2)([(None, paddle.to_tensor(grad)) for _, grad in pairs])
    assert_trees_close(nn.ClipGradByNorm(2)(pairs), [(None, grad.numpy()) for _, grad in want])


def test_options_that_paddle_has_only_on_a_gpu():
    want = Training("AdamW(0.1)", {"w": "learning_rate=0.5", "b": "learning_rate=0.25"}).run()
    assert_trees_close(Training("AdamW(0.1, lr_ratio=lambda p: p.ndim / 4)").run(), want)
    scaled = sd.tree.map(lambda x: x / 4, GRADS)
    want = over_a_tree(made("Momentum(0.1, weight_decay=0.5)"), grads=scaled)
    assert_trees_close(Training("Momentum(0.1, weight_decay=0.5, rescale_grad=0.25)").run(), want)


@rules
def test_training_resumes_with_equal_bits(text, tmp_path):
    first = Training(text)
    sd.save([first.run(range(4)), first.optimizer.state_dict()], tmp_path / "saved")
    values, state = sd.load(tmp_path / "saved")
    want, early = first.run(range(4, STEPS)), Training(text, restored=state)
    first.optimizer.set_state_dict(state)
    for training in (first, early):
        for name, x in training.params.items():
            x.set_value(values[name])
        np.testing.assert_equal(training.run(range(4, STEPS)), want)


def test_a_state_dict_holds_the_rate_and_is_set_wholly_or_not_at_all():
    plain, scheduled = Training("Adam(0.1)").optimizer, Training("Adam(lr.StepDecay(0.1, 1))").optimizer
    plain.set_state_dict(plain.state_dict() | {"learning_rate": 0.5})
    state = scheduled.state_dict() | {"LR_Scheduler": {"last_epoch": 2, "last_lr": 0.001}}
    for bad, kind in [(state | {"p_0.w.moment1": np.ones(1)}, ValueError), (plain.state_dict(), KeyError)]:
        with pytest.raises(kind):
            scheduled.set_state_dict(bad)
    assert (plain.get_lr(), scheduled.get_lr()) == (0.5, 0.1)
    scheduled.set_state_dict(state)
    assert scheduled.get_lr() == 0.001
    with pytest.raises(KeyError, match=r"unique_name\.guard"):
        Training("Adam(0.1)", restored={f"other_{key}": x for key, x in plain.state_dict().items()})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_plain_gradients_step_at_once_and_copies_and_conversions_keep_the_moments(duplicate):
    layer = nn.Linear(3, 2)
    start = {"w": layer.weight.numpy(), "b": layer.bias.numpy()}
    optimizer = sd.optimizer.NAdam(0.1)
    for step in range(STEPS):
        optimizer.apply_gradients([(layer.weight, GRADS["w"][step]), (layer.bias, GRADS["b"][step])])
        if step == 2:
            layer, optimizer = duplicate((layer, optimizer))
        if step == 5:
            layer.to(dtype="float64")
    assert_trees_close(over_a_tree(optimizer, start), {"w": layer.weight.numpy(), "b": layer.bias.numpy()})


def test_a_compiled_update_follows_changes_to_the_optimizer():
    optimizer = sd.optimizer.SGD(1.0, grad_clip=(clip := nn.ClipGradByValue(10)))
    step = func.jit(lambda: optimizer.update([-4.0, None], optimizer.init([0.0, 1.0]), [0.0, 1.0])[0])
    assert step() == [4, 1]
    optimizer.set_lr(0.5)
    assert step() == [2, 1]
    clip.min = -1
    assert step() == [0.5, 1]
    optimizer.set_lr_scheduler(schedule := sd.optimizer.lr.StepDecay(0.25, 5))
    assert step() == [0.25, 1]
    schedule.base_lr = 3
    assert step() == [3, 1]


def test_training_is_mapped_over_rates_and_differentiated_by_one():
    def trained(rate):
        return over_a_tree(sd.optimizer.RAdam(rate, beta2=0.9, grad_clip=nn.ClipGradByGlobalNorm(2)))["w"]

    rates, compiled = np.array([0.1, 0.3]), func.jit(trained)
    assert_close(func.vmap(trained)(rates), np.stack([trained(0.1), trained(0.3)]))
    assert_matches_differences(func.jacrev(trained)(rates[:1]).reshape(-1, 1), compiled, rates[:1])


@pytest.mark.parametrize("text", [RULES[i] for i in (0, 3, 5, 11, 13)])
def test_a_complex_leaf_trains_as_its_parts_would(text):
    def joined(x):
        return x[..., 0] + 1j * x[..., 1]

    want = over_a_tree(made(text), START["w"], GRADS["w"])
    assert_close(over_a_tree(made(text.replace("== 1", "== 0")), joined(START["w"]), joined(GRADS["w"])), joined(want))


@pytest.mark.parametrize("size", [0, 1e-30, 1e30])
def test_clipping_squares_no_magnitude(size):
    grads = [np.float32([3 * size]), np.float32([[4 * size]])]
    clipped = nn.ClipGradByGlobalNorm(5e-31)(zip([None, None], grads, strict=True))
    assert_close(sd.tree.ravel(clipped)[0], np.array([3e-31, 4e-31]) * (size > 0))


def update(optimizer, grads=START, state=None, params=START):
    optimizer.update(grads, state or optimizer.init(params), params)


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("LBFGS()", NotImplementedError, "minimize_scipy"),
        ("Adam().step()", NotImplementedError, "apply_gradients"),
        ("Adam(lazy_mode=True)", NotImplementedError, "lazy_mode"),
        ("Rprop(lr.StepDecay(0.1, 1))", TypeError, "first length"),
        ("Rprop().set_lr(0.1)", RuntimeError, "first length"),
        ("Rprop(etas=(1.2, 1.5))", ValueError, "below 1"),
        ("SGD(grad_clip=1.0)", TypeError, "ClipGradByGlobalNorm"),
        ("SGD(0.1, [{'params': ['w'], 'lr': 0.1}])", TypeError, "no option 'lr'"),
        ("SGD(0.1, [{'params': ['w']}, {'params': ['w']}])", ValueError, "more than one group"),
        ("SGD().apply_gradients([(START['w'], START['w'])])", TypeError, "init and update"),
        ("Training('SGD(0.1)').optimizer.set_lr_scheduler(lr.StepDecay(0.1, 1))", RuntimeError, "a Program reads"),
        ("update(SGD(0.1, [{'params': ['v']}]))", ValueError, "here b, w"),
        ("SGD().init(nn.BatchNorm1D(2).states())", ValueError, "'_mean' has trainable=False"),
        ("update(SGD(), START | {'b': np.ones(1)})", ValueError, r"'b' has shape \[2\], but its gradient \[1\]"),
        ("update(SGD(), [1.0])", ValueError, "structure of the parameters"),
        ("update(Adam(), state=START)", TypeError, r"\(grads, state, params\)"),
        ("update(Adam(), state=Adam().init(GRADS))", ValueError, "does not fit"),
        ("update(SGD(), 1.0, params=3)", TypeError, "pass 3.0"),
        ("SGD().init(nn.Linear(2, 2))", TypeError, "a Layer; pass dict"),
    ],
)
def test_mistakes(text, kind, words):
    with pytest.raises(kind, match=words):
        made(text, **globals())
