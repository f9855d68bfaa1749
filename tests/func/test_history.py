"""What a transformed function gives does not depend on what was called before."""

import dataclasses
import functools
import gc
import types
import weakref

import numpy as np
import pytest
from helpers import assert_close

import staticad as sd
from staticad import func
from staticad.ir import Literal

X, RATE = np.array([1.0, 2.0]), 2.0


def scaled(x):
    return RATE * x


class Model(sd.nn.Layer):
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.inner, self.steps = sd.nn.Sequential(sd.nn.Dropout(1.0)), 0

    @property
    def doubled(self):
        return 2 * self.gain

    def forward(self, x):
        return self.inner(x) + self.doubled


@pytest.mark.parametrize("wrap", [lambda f: f, func.jit, func.vmap, func.checkpoint, functools.partial])
def test_a_global_of_a_helper(wrap, monkeypatch):
    f = func.jit(wrap(lambda x: sum(scaled(x) for _ in range(2))))
    assert_close(f(X), 4 * X)
    monkeypatch.setitem(globals(), "RATE", 3.0)
    assert_close(f(X), 6 * X)


class Scaler:
    def apply(self, x):
        return scaled(x)


class Child(Scaler):
    def apply(self, x):
        return super().apply(x)


@pytest.mark.parametrize("f", [lambda x: Child().apply(x), lambda x: sum(each.apply(x) for each in [Scaler()])])
def test_a_global_of_a_method_that_is_found_on_the_way(f, monkeypatch):
    inner = func.jit(f)
    inner(X)
    outer = func.jit(lambda x: next(iter([inner]))(x))
    assert_close(outer(X), 2 * X)
    monkeypatch.setitem(globals(), "RATE", 3.0)
    assert_close([outer(X), inner(X)], [3 * X] * 2)


def test_what_has_not_changed_or_has_changed_back_is_not_traced_again():
    net, options, traces = Model(), {"rate": 1.0, "step": 0}, []
    f = func.jit(lambda x: traces.append(None) or net(x) * options.get("rate"))
    for step in range(6):
        options.update(step=step, rate=float("1"))
        net.eval() if step % 2 else net.train()
        assert_close(f(X), 2 + step % 2 * X)
    assert len(traces) == 2


def test_attributes_items_and_peeked_states():
    options, table, terms = types.SimpleNamespace(a=1.0, calls=0), {"b": 1.0, "step": 0}, [1.0]
    state, array, traces = sd.nn.State(1.0), np.ones(2), []

    @func.jit
    def f(x):
        traces.append(None)
        return x * options.a * table["b"] * sum(terms) * float(state.numpy()) * array

    changes = [
        lambda: setattr(options, "a", 2.0),
        lambda: table.update(b=2.0),
        lambda: terms.append(1.0),
        lambda: state.set_value(2.0),
    ]
    assert_close(f(X), X)
    for i, change in enumerate(changes, 1):
        change()
        assert_close(f(X), 2**i * X)
    array = -array
    options.calls, table["step"] = 1, 1
    assert_close(f(X), -16 * X)
    options.calls, table["step"] = 2, 2
    f(X)
    assert len(traces) == 6


@pytest.mark.parametrize(
    "make",
    [
        func.jit,
        lambda net: func.jit(net.forward),
        lambda net: func.jit(lambda x: [layer(x) for layer in [net]][0]),  # noqa: RUF015
        lambda net: functools.partial(func.jit(lambda net, x: net(x)), net),
        lambda net: functools.partial(func.jit(lambda net, x: net(x), static_argnums=0), net),
    ],
)
def test_a_layers_mode_and_attributes(make):
    net = Model()
    f = make(net)
    assert_close(f(X), [2.0, 2])
    net.eval()
    assert_close(f(X), X + 2)
    net.gain = 2.0
    assert_close(f(X), X + 4)


def test_the_default_dtype_and_a_redefined_rule():
    ones = func.jit(lambda: sd.ones([1]))
    assert ones().dtype == "float32"
    sd.set_default_dtype("float64")
    try:
        assert ones().dtype == "float64"
    finally:
        sd.set_default_dtype("float32")
    f = func.custom_jvp(lambda x: x)
    slope = func.jit(func.grad(f))
    for factor in (2.0, 3.0):
        f.defjvps(lambda t, y, x, factor=factor: factor * t)
        assert slope(1.0) == factor


@dataclasses.dataclass(frozen=True)
class Options:
    factor: float


@pytest.mark.parametrize("pack", [lambda k: (k,), lambda k: frozenset([k]), Options])
def test_static_arguments_that_only_compare_equal(pack):
    def f(x, options):
        return x * (options.factor if isinstance(options, Options) else next(iter(options)))

    compiled = func.jit(f, static_argnums=1)
    for k in (1, 1.0, 0.0, -0.0):
        got, want = compiled(np.array([3]), pack(k)), f(np.array([3]), pack(k))
        assert (got.dtype, got.tobytes()) == (want.dtype, want.tobytes())


def test_the_order_of_keys_and_keywords():
    f = func.jit(lambda d, **more: sd.stack([*d.values(), *more.values()]))
    assert f({"b": 2.0, "a": 1.0}, p=3.0, q=4.0).tolist() == [2, 1, 3, 4]
    assert f({"a": 1.0, "b": 2.0}, q=4.0, p=3.0).tolist() == [1, 2, 4, 3]


def test_a_number_that_varied_before_does_not_undo_a_stable_spelling():
    for power in (3.3, 2.7, 2):
        curvature = func.hessian(lambda x, power=power: abs(x) ** power)(0.0)
    for offset in (3.0, 2.0, 1.0):
        slope = func.grad(lambda x, offset=offset: sd.log(offset + sd.exp(x)))(900.0)
    assert (curvature, slope) == (2, 1)


def test_a_sparse_jacobian_keeps_the_zeros_of_a_changing_matrix():
    for diagonal in (2.0, 3.0, 4.0):
        matrix = diagonal * np.eye(70) - np.eye(70, k=1)
        got = func.jacobian(lambda x, matrix=matrix: matrix @ sd.sqrt(x), sparse=True)(np.arange(70.0))
        assert_close(got.diagonal()[1:], diagonal / 2 / np.sqrt(np.arange(1, 70)))


def test_a_dropped_function_takes_its_large_constants_along():
    f = func.jit(lambda x: x[np.arange(100_000) % 2].sum())
    assert f(X) == 150_000
    kept = [weakref.ref(x.array) for x in gc.get_objects() if type(x) is Literal and x.array.size == 100_000]
    del f
    gc.collect()
    assert kept and not any(reference() is not None for reference in kept)


def test_an_argument_that_is_passed_on_is_an_array_that_a_traced_value_can_index():
    def f(table, i):
        return (table * np.linalg.det(table))[i]

    table = np.array([[2.0, 1], [0, 1]])
    assert_close(func.vmap(f, (None, 0))(table, np.array([1, 0])), 2 * table[::-1])
    assert_close(func.grad(lambda x, table: x @ table[x.argmax()])(X, table), table[1])


def test_a_forward_rule_sees_the_draws_of_the_value():
    noisy = func.custom_jvp(lambda x: x * sd.randn([4], "float64"))
    noisy.defjvp(lambda primals, tangents: (noisy(*primals), tangents[0] * sd.randn([4], "float64")))
    value, slope = func.vmap(lambda x: func.jvp(noisy, (x,), (x,)))(np.ones((2, 4)))
    assert_close(slope, value)
    assert len(set(value.ravel())) == 8


@pytest.mark.parametrize("method", ["auto", "finite_diff"])
def test_batched_derivatives_of_rows_that_interact(method):
    rows = np.array([[1.0, 2], [3, 5], [0, 1]])
    assert_close(func.batched_jacobian(lambda x: x - x.mean(0), rows, method=method), [np.eye(2) * 2 / 3] * 3, 1e-8)


def test_a_batched_hessian_of_rows_that_interact(program):
    x = sd.data("x", [None, 2], "float64")
    hessian = sd.Hessian(lambda x: ((x - x.mean(0)) ** 2).sum(1), x, is_batched=True)[:]
    assert_close(sd.Executor().run(program, {"x": np.ones((3, 2))}, [hessian])[0], [np.eye(2) * 8 / 9] * 3)


def test_a_rule_cannot_write_to_a_state_in_vain():
    seen, f = sd.nn.State(0.0), func.custom_vjp(lambda x: x)
    f.defvjp(lambda x: (x, None), lambda _, g: (setattr(seen, "value", g) or g,))
    with pytest.raises(ValueError, match="a derivative changes no state"):
        func.grad(f)(1.0)


def test_a_float_that_the_function_advances_does_so_at_every_call():
    clock, time = types.SimpleNamespace(time=0.0), 0.0

    @func.jit
    def by_attribute(x):
        clock.time += 0.5
        return x * clock.time

    @func.jit
    def by_name(x):
        nonlocal time
        time += 0.5
        return x * time

    assert [float(f(2.0)) for f in (by_attribute, by_name) for _ in range(3)] == [1, 2, 3] * 2


def test_an_array_that_the_function_sets_alike_each_time_is_no_reason_to_trace():
    model, traces = types.SimpleNamespace(grid=np.arange(3.0)), []

    @func.jit
    def f(x):
        traces.append(None)
        model.grid = np.arange(3.0)
        return (x * model.grid).sum()

    assert [float(f(2.0)) for _ in range(3)] == [6] * 3
    assert len(traces) == 1


def test_a_traced_value_that_replaces_an_array_is_an_error_at_the_next_call():
    field = types.SimpleNamespace(u=np.ones(2))

    @func.jit
    def step(x):
        field.u = field.u * x

    step(2.0)
    with pytest.raises(ValueError, match=r"nn\.State"):
        step(2.0)
