"""What Paddle's models do in their `__init__`: buffers, walks over the layers, and initializing by hand."""

import numpy as np
import pytest
from helpers import assert_close

import staticad as sd
from staticad import func, nn


def model(paddle):
    class Model(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.scale = self.create_parameter([1])
            self.body = paddle.nn.Sequential(paddle.nn.Linear(1, 2), paddle.nn.Sequential(paddle.nn.Tanh()))
            self.body2 = paddle.nn.Linear(2, 1)
            self.register_buffer("kept", paddle.ones([2]))
            self.body2.register_buffer("dropped", paddle.zeros([1]), persistable=False)

    return Model()


def applied(layer):
    seen = []
    assert layer.apply(lambda each: seen.append(type(each).__name__)) is layer
    return seen


@pytest.mark.parametrize(
    "ask",
    [
        applied,
        lambda m: list(dict(m.named_children())),
        lambda m: [type(x).__name__ for x in m.children()],
        lambda m: list(dict(m.named_sublayers("net", include_self=True))),
        lambda m: list(dict(m.named_parameters("net"))),
        lambda m: sorted(dict(m.named_buffers())),
        lambda m: [len(m.parameters(include_sublayers=False)), len(m.buffers(include_sublayers=False))],
        lambda m: sorted(m.state_dict()),
    ],
)
def test_a_layer_is_walked_as_in_paddle(ask):
    assert ask(model(sd)) == ask(model(pytest.importorskip("paddle")))


def test_a_layer_prints_its_parts():
    lines = repr(nn.Sequential(nn.Sequential(nn.Tanh()), nn.ReLU())).splitlines()
    assert lines == ["Sequential(", "  (0): Sequential(", "    (0): Tanh()", "  )", "  (1): ReLU()", ")"]


class Counting(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("drawn", 2 * sd.randn([2]))
        self.register_buffer("calls", sd.zeros([]), persistable=False)

    def forward(self, x):
        self.calls += 1
        return x * self.drawn + self.calls


def test_a_buffer_is_drawn_once_and_is_written_by_assignment():
    with sd.program_guard(main := sd.Program(), sd.Program()):
        layer = Counting()
        y = layer(sd.data("x", [2]))
    got = [sd.Executor().run(main, {"x": [1, 1]}, [y])[0] for _ in range(2)]
    assert_close(got, layer.drawn.numpy() + np.array([[1], [2]]), 1e-6)
    layer.set_dict({"drawn": np.zeros(2)})
    assert layer.drawn.numpy().tolist() == [0, 0] and layer.calls.numpy() == 2 and not layer.parameters()


def test_a_buffer_is_not_made_while_tracing():
    with pytest.raises(TypeError, match="register it in the layer's __init__"):
        func.jit(lambda x: Counting()(x))(np.ones(2))


def test_an_initializer_that_is_called_outlasts_the_startup_program():
    with sd.program_guard(sd.Program(), startup := sd.Program()):
        layer = nn.Linear(2, 1)
        nn.initializer.Constant(3)(layer.weight)
    layer.weight.set_value(np.zeros((2, 1)))
    sd.Executor().run(startup)
    assert layer.weight.numpy().tolist() == [[3], [3]]


@pytest.mark.parametrize("fill", ["uniform_", "normal_", "zero_"])
def test_a_program_does_not_fill_a_parameter_in_every_run(fill):
    weight = nn.Linear(2, 1).weight
    with sd.program_guard(sd.Program(), sd.Program()), pytest.raises(TypeError, match=r"nn\.initializer"):
        getattr(weight, fill)()
    before = weight.numpy()
    getattr(weight, fill)()
    assert (weight.numpy() != before).all()


def test_one_hot_asks_for_the_number_of_classes():
    with pytest.raises(ValueError, match="give num_classes"):
        nn.functional.one_hot(np.array([1]), -1)
