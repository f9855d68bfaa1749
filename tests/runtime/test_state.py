"""No write to a state is lost, and a step changes all of its state or none."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close

import staticad as sd
from staticad import func
from staticad.nn.initializer import Assign, Constant


def weights(*values, **options):
    return sd.create_parameter(
        [len(values)], "float64", attr=sd.ParamAttr(initializer=Assign(np.array(values)), **options)
    )


def in_a_program(f):
    def run():
        with sd.program_guard(program := sd.Program(), sd.Program()):
            f()
        sd.Executor().run(program)

    return run


@pytest.mark.parametrize("wrap", [lambda f: f, func.jit, in_a_program], ids=["plain", "jit", "program"])
def test_an_assignment_to_elements_reaches_the_state(wrap):
    state = sd.nn.State(np.zeros((2, 2)))

    def write():
        old = state.value
        state.value[0] += 1.0
        state[1, 0] = 5
        scratch = state.value
        scratch *= 3
        scratch[0] = 7
        old[1] = -1

    wrap(write)()
    assert_close(state.value, [[1.0, 1], [5, 0]])


@pytest.mark.parametrize("wrap", [lambda f: f, func.jit], ids=["plain", "jit"])
def test_chained_assignments_and_set_value_count_at_every_call(wrap):
    table, count = sd.nn.State(np.zeros((2, 2))), sd.nn.State(0)

    def write():
        table.value[0][1] += 1.0
        count.set_value(count.value + 1)

    step = wrap(write)
    step(), step()
    assert (table.value.tolist(), count.value) == ([[0, 2], [0, 0]], 2)
    assert type(table.value) is np.ndarray


def test_steps_that_share_a_state_all_count():
    a, b, c = (sd.nn.State(0.0) for _ in range(3))

    def adding(*states):
        return func.jit(lambda x: [setattr(s, "value", s.value + sd.cos(x).mean()) for s in states])

    steps = [adding(a), adding(b, c), adding(c, a)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda i: steps[i % 3](np.zeros(20_000)), range(300)))
    assert [a.value, b.value, c.value] == [200, 100, 200]


def test_steps_with_states_of_their_own_run_together():
    barrier = threading.Barrier(2, timeout=20)

    def step(state):
        def meet(x):
            barrier.wait()
            return x + 1

        func.jit(lambda: setattr(state, "value", sd.static.py_func(meet, state.value, state)))()
        return state.value

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(step, [sd.nn.State(0.0), sd.nn.State(5.0)])) == [1, 6]


@pytest.mark.parametrize("make", [sd.optimizer.SGD, sd.optimizer.Adam])
def test_alternating_steps_in_one_trace_are_those_of_separate_calls(make):
    def trained(wrap_each, wrap_all):
        a, b = weights(1.0), weights(2.0)
        first, second = make(0.1, parameters=[a]), make(0.1, parameters=[b])
        steps = [lambda: first.minimize(sd.sum((a * b - 1) ** 2))[0], lambda: second.minimize(sd.sum(a * b * b))[0]]
        steps = list(map(wrap_each, steps))
        wrap_all(lambda: [step() for step in steps * 2])()
        return np.concatenate([a.numpy(), b.numpy()])

    want = trained(func.jit, lambda f: f)
    assert_close(trained(lambda f: f, func.jit), want)
    assert_close(trained(lambda f: f, lambda f: func.jit(lambda: sd.scan(lambda c, _: (c, f()), 0, length=1))), want)


def test_a_loss_from_before_and_after_a_write(program):
    w = weights(3.0)
    before = sd.sum(w * w)
    w.value = w.value / 3
    [slope] = sd.Executor().run(program, {}, [sd.autograd.grad(before + sd.sum(5 * w), w)])
    assert slope == 6 + 5


@pytest.mark.parametrize(
    ("afterwards", "want"),
    [
        (lambda w, step: setattr(w, "value", sd.clip(w, 0, 10)), 4),
        (lambda w, step: func.jit(lambda: setattr(w, "value", 2 * w.value))(), 8),
        (lambda w, step: sd.static.nn.cond(w[0] < 0, lambda: setattr(w, "value", -w)), 4),
        (lambda w, step: step(), 3.2),
    ],
)
def test_what_follows_a_step_in_a_program_goes_on_from_it(afterwards, want, program):
    w, optimizer = weights(5.0), sd.optimizer.SGD(0.1)

    def step():
        optimizer.minimize(sd.sum(w.value**2))

    step()
    afterwards(w, step)
    sd.Executor().run(program)
    assert_close(w.numpy(), [float(want)])


def test_feeds_by_name(program):
    w = weights(1.0, name="w")
    y = w * sd.data("x", [1], "float32")
    executor = sd.Executor()
    assert executor.run(program, {"w": [100.0], "x": [2.0], "unknown": 0}, [y])[0] == 200
    assert executor.run(program, {"x": [2.0]}, [y])[0] == 2
    for feed, message in [({y.name: [1.0]}, "cannot be fed"), ({"w": [1.0, 2]}, "shape"), ({"x": [1e39]}, "too large")]:
        with pytest.raises(ValueError, match=message):
            executor.run(program, {"x": [2.0]} | feed, [y])


@pytest.mark.parametrize("make", [sd.optimizer.SGD, sd.optimizer.Adam, sd.optimizer.AdamW, sd.optimizer.RMSProp])
def test_a_parameters_own_learning_rate(make, program):
    own, plain = weights(1.0, learning_rate=0.1), weights(1.0)
    make(0.5).minimize(sd.sum(own**2))
    make(0.05).minimize(sd.sum(plain**2))
    sd.Executor().run(program)
    assert own.numpy() < 1
    assert_close(own.numpy(), plain.numpy())


def test_models_share_parameters_only_where_that_is_meant():
    def build(attr=None):
        with sd.program_guard(sd.Program()), sd.utils.unique_name.guard():
            return sd.nn.Linear(1, 1, attr).weight

    def are_shared(first, second):
        first.set_value([[123.0]])
        return second.numpy() == 123

    assert not are_shared(build(), build())
    assert are_shared(build("chosen"), build("chosen"))
    assert not are_shared(*(build(sd.ParamAttr("again", Constant(start))) for start in (1, 7)))


def test_seed_reaches_built_programs_and_keeps_those_built_alike_equal():
    def build():
        sd.seed(0)
        with sd.program_guard(program := sd.Program(), sd.Program()):
            noise = sd.randn([2]) + sd.create_parameter([2])
        return lambda: sd.Executor().run(program, {}, [noise])[0].tolist()

    first, second = build(), build()
    draws = [first(), first()]
    assert draws == [second(), second()] and draws[0] != draws[1]
    again = []
    for seed in (0, 1, 1):
        sd.seed(seed)
        again.append([first(), first()])
    assert draws == again[0] != again[1] == again[2]


def test_an_operator_in_place_on_a_state_says_how_to_write():
    layer = sd.nn.Linear(1, 1)

    def step():
        layer.bias -= 0.1

    for call in (step, func.jit(step)):
        with pytest.raises(TypeError, match=r"state\.value \+= x"):
            call()
    assert list(layer.state_dict()) == ["weight", "bias"]


def test_in_a_program_an_operator_in_place_binds_the_name_anew(program):
    h = w = weights(1.0)
    h += sd.data("x", [2], "float64")
    assert_close(np.concatenate(sd.Executor().run(program, {"x": [1.0, 2]}, [h, w])), [2.0, 3, 1])


def test_a_state_dict_is_set_at_every_call():
    layer = sd.nn.Linear(1, 1)
    reset = func.jit(lambda: layer.set_state_dict({"weight": [[2.0]], "bias": [3.0]}))
    for _ in range(2):
        layer.bias.set_value([0.0])
        reset()
        assert layer.bias.numpy() == 3


def test_a_scheduler_refuses_to_step_in_a_traced_function():
    scheduler = sd.optimizer.lr.StepDecay(0.1, 1)
    with pytest.raises(RuntimeError, match="between calls"):
        func.jit(scheduler.step)()
    assert scheduler.last_epoch == 0


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("stop_gradient", True, 0.9), ("trainable", False, 0.9), ("optimize_attr", {"learning_rate": 0.1}, 0.89)],
)
def test_a_compiled_step_follows_the_options_of_a_parameter(name, value, expected):
    a, b = weights(1.0), weights(1.0)
    optimizer = sd.optimizer.SGD(0.1, parameters=[a, b])

    @func.jit
    def step():
        optimizer.minimize((a + b).sum())

    step()
    setattr(a, name, value)
    step()
    assert_close([a.numpy(), b.numpy()], [[expected], [0.8]])
