"""Optimizers, schedules, containers, scopes and files, under the names that Paddle's scripts use."""

import importlib
import inspect

import numpy as np
import pytest
from helpers import assert_close, engines, modes, random

import staticad as sd

nn, lr = sd.nn, sd.optimizer.lr
X, START = random(30, 3), random(3, 2, seed=2)
FEED = {"x": X}
OPTIMIZERS = [name for name in sd.optimizer.__all__ if name[0].isupper() and name not in ("LBFGS", "Optimizer")]


@pytest.fixture(scope="module")
def paddle():
    return pytest.importorskip("paddle")


def regression(make_optimizer, prim=False):
    main, startup = sd.Program(), sd.Program()
    with sd.program_guard(main, startup), sd.utils.unique_name.guard():
        weight = sd.create_parameter([3, 2], "float64", "w", nn.initializer.Assign(START))
        optimizer = make_optimizer()
        optimizer.minimize(sd.sin(sd.data("x", [None, 3], "float64") @ weight).mean())
        if prim:
            sd.autograd.orig2prim()
    return main, startup, weight, optimizer


# Paddle rounds these numbers to float32, so they are ones that it holds exactly.
ADAM = {"beta1": 0.75, "beta2": 0.875, "epsilon": 2**-10, "weight_decay": 0.25}
RMSPROP = {"rho": 0.875, "epsilon": 2**-10}


@engines
@modes
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"weight_decay": 0.25}),
        ("Adam", ADAM),
        ("AdamW", ADAM),
        ("RMSProp", RMSPROP),
        ("RMSProp", RMSPROP | {"momentum": 0.5, "weight_decay": 0.25}),
        ("RMSProp", RMSPROP | {"momentum": 0.5, "centered": True}),
    ],
)
def test_scheduled_optimizers_step_as_paddles_do(name, options, prim, engine, paddle):
    ours, theirs = lr.StepDecay(0.125, 2, 0.5), paddle.optimizer.lr.StepDecay(0.125, 2, 0.5)
    main, _, weight, _ = regression(lambda: getattr(sd.optimizer, name)(ours, **options), prim)
    twin = paddle.create_parameter([3, 2], "float64")
    twin.set_value(START)
    reference = getattr(paddle.optimizer, name)(theirs, parameters=[twin], **options)
    for _ in range(6):
        paddle.sin(paddle.to_tensor(X) @ twin).mean().backward()
        reference.step()
        reference.clear_grad()
        assert_close(sd.Executor(engine=engine).run(main, FEED, weight)[0], twin.numpy())
        ours.step()
        theirs.step()


@pytest.mark.parametrize(
    "path",
    [
        *(f"optimizer.{name}" for name in OPTIMIZERS),
        *(f"nn.{name}" for name in nn.clip.__all__),
        *(f"regularizer.L{n}Decay" for n in (1, 2)),
        *(f"optimizer.lr.{name}" for name in lr.__all__),
        *(f"nn.{name}" for name in ("LayerList", "ParameterList")),
        *(f"nn.initializer.Kaiming{name}" for name in ("Normal", "Uniform")),
        *("static.nn.fc", "utils.unique_name.guard", "utils.unique_name.generate", "save", "load"),
    ],
)
def test_arguments_have_paddles_names_order_and_defaults(path, paddle):
    def positional(value):
        for part in path.split("."):
            value = getattr(value, part)
        return [(p.name, p.default) for p in inspect.signature(value).parameters.values() if p.kind < p.KEYWORD_ONLY]

    ours = positional(sd)
    assert ours and ours == positional(paddle)[: len(ours)]


@engines
def test_centered_rmsprop_survives_a_steady_gradient(engine, program):
    weight = sd.create_parameter([64], "float32")
    sd.optimizer.RMSProp(1e-9, rho=0.6, centered=True).minimize((weight * (100 * random(64)).astype("float32")).sum())
    for _ in range(100):
        sd.Executor(engine=engine).run(program)
    assert np.isfinite(weight.numpy()).all()


@pytest.mark.parametrize(("name", "arguments"), [("StepDecay", (0.3, 3, 0.7)), ("InverseTimeDecay", (0.3, 0.2, 4))])
def test_schedules_are_paddles(name, arguments, paddle):
    ours, theirs = getattr(lr, name)(*arguments), getattr(paddle.optimizer.lr, name)(*arguments)
    for epoch in [None] * 7 + [20, None]:
        assert (ours(), ours.state_dict()) == (theirs(), theirs.state_dict())
        ours.step(epoch)
        theirs.step(epoch)


def test_a_users_schedule_compiles_nothing_and_outlasts_the_startup_program():
    class Pause(lr.LRScheduler):
        def get_lr(self):
            return self.base_lr * (self.last_epoch % 2 == 0)

    made = []
    main, startup, weight, optimizer = regression(lambda: made.append(Pause(0.5)) or sd.optimizer.SGD(made[0]))
    executor = sd.Executor()
    assert (executor.run(main, FEED, weight)[0] != START).all()
    misses = main.compiled.cache_info().misses
    made[0].step()
    executor.run(startup)
    np.testing.assert_array_equal(executor.run(main, FEED, weight)[0], START)
    assert main.compiled.cache_info().misses == misses and optimizer.get_lr() == 0
    with pytest.raises(RuntimeError, match="follows a scheduler"):
        optimizer.set_lr(0.1)


@pytest.mark.parametrize("name", ["KaimingNormal", "KaimingUniform"])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ([100, 900], {}),
        ([100, 900], {"mode": "fan_out", "nonlinearity": "tanh"}),
        ([400, 25, 3, 3], {"nonlinearity": "leaky_relu", "negative_slope": 0.8}),
        ([90000], {"fan_in": 7, "negative_slope": 0.8}),
    ],
)
def test_kaiming_draws_from_paddles_distribution(name, shape, options, paddle):
    draws = []
    for library in (sd, paddle):
        library.seed(0)
        initializer = getattr(library.nn.initializer, name)(**options)
        values = library.create_parameter(shape, "float64", default_initializer=initializer).numpy()
        draws.append(np.quantile(values, [0.02, 0.2, 0.8, 0.98]))
    np.testing.assert_allclose(*draws, rtol=0.03)  # Four standard errors, for 90,000 draws.


def test_containers_act_as_lists_and_give_paddles_paths():
    a, b, c, d = (nn.Linear(2, 2, bias_attr=False) for _ in range(4))
    model = nn.Layer()
    layers = model.layers = nn.LayerList([a]).append(b).extend(iter([c, c]))
    layers.insert(0, d)
    del layers[-1]
    layers[1] = nn.Tanh()
    with pytest.raises(TypeError, match="holds Layers"):
        layers.extend([a, nn.Tanh])
    assert len(layers) == 4 and layers[0] is d and list(layers[2:]) == [b, c] and isinstance(layers[2:], nn.LayerList)
    model.gains = nn.ParameterList().append(a.weight)
    assert model.gains[-1] is a.weight
    assert list(model.state_dict()) == ["layers.0.weight", "layers.2.weight", "layers.3.weight", "gains.0"]


def test_fc_flattens_adds_and_activates(program):
    x, y = sd.data("x", [None, 2, 3], "float64"), sd.data("y", [None, 4], "float64")
    with sd.utils.unique_name.guard():
        joined = sd.static.nn.fc([x, y], 5, bias_attr=nn.initializer.Constant(0.5), activation="tanh")
        last = sd.static.nn.fc(x, 4, num_flatten_dims=-1, bias_attr=False, name="head")
    state, feed = program.state_dict(), {"x": random(7, 2, 3), "y": random(7, 4)}
    assert list(state) == ["fc_0.w_0", "fc_0.w_1", "fc_0.b_0", "head.w_0"]
    got = sd.Executor().run(program, feed, [joined, last])
    assert_close(got[0], np.tanh(feed["x"].reshape(7, 6) @ state["fc_0.w_0"] + feed["y"] @ state["fc_0.w_1"] + 0.5))
    assert_close(got[1], feed["x"] @ state["head.w_0"])


def test_the_global_scope_reads_and_writes_parameters():
    _older, (main, _, weight, _) = regression(sd.optimizer.SGD), regression(sd.optimizer.SGD)
    tensor = sd.static.global_scope().find_var("w").get_tensor()
    tensor.set(2 * START, sd.CPUPlace())
    np.testing.assert_array_equal(weight.numpy(), 2 * START)
    [stepped] = sd.Executor().run(main, FEED, weight)
    np.asarray(tensor)[:] = 0
    np.testing.assert_array_equal(np.array(tensor), stepped)
    assert sd.static.global_scope().find_var("no such name") is None


def test_a_name_guard_counts_afresh_and_then_goes_back():
    names = sd.utils.unique_name
    with names.guard():
        assert names.generate("a") == "a_0"
        with names.guard("inner/"):
            assert [names.generate("a"), nn.Linear(1, 1).bias.name] == ["inner/a_0", "inner/linear_0.b_0"]
        assert names.generate("a") == "a_1"


def test_operators_name_their_inputs_and_outputs(program):
    x, y = sd.data("x", [2]), sd.data("y", [2])
    difference = y - x
    halves = sd.split(sd.concat([x, difference]), 2)
    subtract, concat, split = program.global_block().ops
    assert (subtract.input("X"), subtract.input("Y"), subtract.output("Out")) == (["y"], ["x"], [difference.name])
    assert concat.input("X") == ["x", difference.name]
    assert split.output("Out") == [half.name for half in halves]
    for ask in (concat.input, concat.output):
        with pytest.raises(ValueError, match="called 'Y'"):
            ask("Y")


@pytest.mark.parametrize("make", [sd.optimizer.AdamW, lambda rate: sd.optimizer.RMSProp(rate, 0.9, 1e-6, 0.5, True)])
def test_training_resumes_exactly_from_a_file(make, tmp_path):
    def train(steps, checkpoint=None):
        with sd.utils.unique_name.guard():
            scheduler = lr.InverseTimeDecay(0.1, 0.5)
        main, *_ = regression(lambda: make(scheduler))
        if checkpoint:
            main.set_state_dict(checkpoint["program"])
            scheduler.set_state_dict(checkpoint["scheduler"])
        for _ in range(steps):
            sd.Executor().run(main, FEED)
            scheduler.step()
        return {"program": main.state_dict(), "scheduler": scheduler.state_dict()}

    sd.save(train(3), tmp_path / "state")
    np.testing.assert_equal(train(2, sd.load(tmp_path / "state")), train(5))


def test_a_programs_state_is_set_wholly_or_not_at_all():
    main, *_ = regression(sd.optimizer.Adam)
    before = main.state_dict()
    assert list(main.state_dict("param")) == ["w"] and main.state_dict("opt").keys() == before.keys() - {"w"}
    for bad, kind in [({"adam_0.w.moment1": [1.0]}, ValueError), ({"v": START}, KeyError)]:
        with pytest.raises(kind, match=next(iter(bad))):
            main.set_state_dict({"w": START + 1} | bad)
        np.testing.assert_equal(main.state_dict(), before)
    main.set_state_dict({"w": START + 1})
    np.testing.assert_equal(main.state_dict(), before | {"w": START + 1})


def test_a_state_dict_refuses_two_values_of_one_name(program):
    for _ in range(2):
        with sd.program_guard(program, sd.Program()):
            sd.create_parameter([2], name="w")
    with pytest.raises(ValueError, match="two values called 'w'"):
        program.state_dict()


@pytest.mark.parametrize("name", ["ParamAttr", *OPTIMIZERS])
def test_paddles_options_can_be_spelt_out_at_their_defaults(name, paddle):
    ours, theirs = (getattr(module if name == "ParamAttr" else module.optimizer, name) for module in (sd, paddle))
    defaults = {
        p.name: 0.1 if p.default is p.empty else p.default for p in inspect.signature(theirs).parameters.values()
    }
    ours(**defaults)
    with pytest.raises(TypeError, match="no_such_option"):
        ours(**defaults, no_such_option=None)


@pytest.mark.parametrize("face", ["base", "fluid"])
def test_the_faces_hand_names_on(face):
    core, framework = (importlib.import_module(f"staticad.{face}.{name}") for name in ("core", "framework"))
    for name in ("Program", "program_guard", "Executor", "CPUPlace", "CUDAPlace"):
        assert getattr(getattr(sd, face), name) is getattr(sd, name)
    for name in ("Variable", "default_main_program", "default_startup_program"):
        assert getattr(framework, name) is getattr(sd.static, name)
    assert core.is_compiled_with_cuda is sd.device.is_compiled_with_cuda


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: sd.optimizer.SGD(weight_decay=-1), "weight_decay"),
        (lambda x: sd.optimizer.RMSProp(0.1, rho=1), "rho"),
        (lambda x: lr.StepDecay(0.1, 0), "step_size"),
        (lambda x: nn.initializer.KaimingNormal(nonlinearity="gelu"), "nonlinearity"),
        (lambda x: sd.static.nn.fc(x, 2), "must be known"),
        (lambda x: sd.static.nn.fc(x, 2, 3), "num_flatten_dims"),
        (lambda x: sd.static.nn.fc(x, 2, 2, activation="linear"), "activation"),
        (lambda x: [sd.static.nn.fc(x, size, 2, name="a") for size in (2, 3)], "another shape"),
    ],
)
def test_mistakes(mistake, words, program):
    with pytest.raises(ValueError, match=words):
        mistake(sd.data("x", [5, None, 2]))
