"""Taylor mode through loops, branches, checkpoints and custom rules, against plain programs and against nesting."""

import functools

import numpy as np
import pytest
from helpers import assert_close, build, random, run

import staticad as sd
from staticad import func
from staticad.autograd import grad, laplacian
from staticad.engines.reference import NumpyEngine
from staticad.ir import FLOAT64, Graph, TensorType, placeholder
from staticad.static.nn import cond, while_loop
from staticad.transforms import control
from staticad.transforms.lower import lower

WIDTH = 3


def derivative(y, x, *columns):
    for i in columns:
        y = grad(y, x)[:, i : i + 1]
    return y


def lowered(function, *arrays, **options):
    """What the planner says, and the graph that it makes."""
    notes, outputs = {}, build(function, *arrays, **options)[1]
    graph = Graph.of(lower([y._node for y in outputs], optimize=True, notes=notes))
    return "\n".join(notes.values()), graph


def planned(function, *arrays, **options):
    """What the planner says, and the values of its graph. They are interpreted, which is quicker than compiling."""
    notes, graph = lowered(function, *arrays, **options)
    return notes, NumpyEngine().compile(graph).specialize({})([arrays[int(x.attrs["name"][1:])] for x in graph.inputs])


def assert_all_close(got, want):
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, 1e-11)


def assert_as_nested(function, *arrays, taylor=True):
    notes, got = planned(function, *arrays)
    assert ("Taylor" in notes) == taylor
    assert_all_close(got, run(function, *arrays, engine="numpy"))
    return got


def loops_in(graph):
    return [node for node in graph.all_nodes() if node.op is control.loop]


def with_jvp(f, slope):
    """`slope(x, y)` is the derivative of the elementwise `f`."""
    custom = func.custom_jvp(f)
    custom.defjvps(lambda t, y, x: t * slope(x, y))
    return custom


def with_vjp(f, slope):
    custom = func.custom_vjp(f)
    custom.defvjp(lambda x: (f(x), (x, custom(x))), lambda saved, t: (t * slope(*saved),))
    return custom


ACTIVATIONS = [
    (sd.tanh, lambda x, y: 1 - y * y),
    (sd.sin, lambda x, y: sd.cos(x)),
    (lambda x: sd.log1p(sd.exp(x)), lambda x, y: 1 / (1 + sd.exp(-x))),
    (lambda x: sd.where(x > 0, x**5, 0) + x, lambda x, y: sd.where(x > 0, 5 * x**4, 0) + 1),
]


def random_layers(rng, depth):
    """One function of a hidden state and a weight matrix, twice: with random constructs in it, and plain."""
    if not depth:
        f, slope = ACTIVATIONS[rng.integers(len(ACTIVATIONS))]
        forward, backward = with_jvp(f, slope), with_vjp(f, slope)
        whole = func.custom_jvp(lambda h, w: f(h @ w))
        whole.defjvps(lambda t, y, h, w: slope(h @ w, y) * (t @ w), lambda t, y, h, w: slope(h @ w, y) * (h @ t))
        forms = [lambda h, w: f(h @ w), lambda h, w: forward(h @ w), lambda h, w: backward(h @ w), whole]
        return forms[rng.integers(len(forms))], forms[0]
    inner, plain = random_layers(rng, depth - 1)
    kind, reverse = rng.choice(["scan", "stacks", "delay", "checkpoint", "cond"]), bool(rng.integers(2))
    scales = rng.uniform(0.5, 1, rng.integers(1, 4))

    def layers(h, w, layer, scan):
        if kind == "scan":
            return scan(lambda c, own: (layer(c, own), None), h, w * scales[:, None, None], reverse=reverse)[0]
        if kind == "stacks":  # What moves comes in as a stack and a captured value, and goes out as a stack.
            stack = sd.stack([h * scale for scale in scales])
            return scan(lambda c, x: (layer(c * h + x, w), c + x * x), sd.ones_like(h), stack, reverse=reverse)[1][0]

        def step(c, _):  # What moves reaches the first carry in three steps.
            return (layer(c[1], w), c[2], c[0] * h), None

        return sum(scan(step, (sd.ones_like(h), sd.ones_like(h), h), np.zeros(len(scales)), reverse=False)[0])

    if kind == "checkpoint":
        return func.checkpoint(inner), plain
    if kind == "cond":
        return (
            lambda h, w: cond((w.sum() < 99) == reverse, lambda: inner(h, w), lambda: h * w[0]),
            plain if reverse else lambda h, w: h * w[0],
        )
    return functools.partial(layers, layer=inner, scan=sd.scan), functools.partial(layers, layer=plain, scan=unrolled)


def unrolled(step, carry, xs, reverse):
    ys = [None for _ in range(xs.shape[0])]
    for i in range(len(ys))[:: -1 if reverse else 1]:
        carry, ys[i] = step(carry, xs[i])
    return carry, ys


def by_nesting(y, x):
    return sum(derivative(y, x, i, i) for i in range(x.shape[1]))


OPERATORS = [
    (2, by_nesting),
    (7, laplacian),
    (2, lambda u, x: u * derivative(u, x, 0) + derivative(u, x, 0, 1, 1)),
    (2, lambda u, x: by_nesting(by_nesting(u, x), x)),
    (1, lambda u, x: derivative(u * derivative(u, x, 0), x, 0, 0, 0)),
    (6, lambda u, x: laplacian(u, x) + grad(u, x)[:, 4:5] ** 2),
]


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_equal_their_plain_forms(seed):
    rng = np.random.default_rng(seed)
    forms, (columns, operator) = random_layers(rng, rng.integers(1, 3)), OPERATORS[seed % len(OPERATORS)]
    first = sd.tanh if rng.integers(2) else lambda h: h  # After a linear layer, higher derivatives start dead.

    def program(layers, x, entry, w):
        u = sd.sin(layers(first(x @ entry), w)).sum(1, keepdim=True)
        residual = operator(u, x)
        return [u, residual, *grad(sd.sum((residual + u) ** 2), [entry, w])]

    arrays = [rng.uniform(-0.7, 0.7, shape) for shape in [(4, columns), (columns, WIDTH), (WIDTH, WIDTH)]]
    (notes, got), (_, want) = (planned(functools.partial(program, form), *arrays) for form in forms)
    assert "Taylor" in notes
    assert_all_close(got, want)


def by_scan(x, entry, stack, wrap=lambda step: step):
    step = wrap(lambda h, w: (sd.tanh(h @ w), None))
    return sd.scan(step, sd.tanh(x @ entry), stack)[0].sum(1, keepdim=True)


def network_arrays(columns, layers=4):
    return random(5, columns), random(columns, WIDTH, low=-1), random(layers, WIDTH, WIDTH, low=-1)


@pytest.mark.parametrize(("columns", "carries"), [(2, 4), (30, 3)], ids=["narrow", "bundled"])
def test_one_loop_carries_the_value_and_all_operators_and_one_runs_back(columns, carries):
    def f(x, entry, stack):
        u = by_scan(x, entry, stack)
        loss = sd.sum(u**2) + sd.sum(derivative(u, x, 0) ** 2) + sd.sum(laplacian(u, x) ** 2)
        return [u, loss, grad(loss, stack)]

    forward, backward = loops_in(lowered(f, *network_arrays(columns))[1])
    assert (forward.attrs["carries"], backward.attrs["reverse"]) == (carries, True)
    assert_as_nested(f, *network_arrays(columns))


def test_loops_in_a_row_and_mapped_over_points_run_once_each():
    def f(x, entry, stack):
        def u(point):
            hidden = sd.scan(lambda h, w: (sd.sin(h @ w), None), point @ entry, stack)[0]
            return by_scan(hidden[None], stack[0], stack).sum()

        return [func.vmap(lambda point: sd.trace(func.hessian(u)(point)) + u(point) * func.grad(u)(point)[0])(x)]

    assert len(loops_in(lowered(f, *network_arrays(3))[1])) == 2
    assert_as_nested(f, *network_arrays(3))


def test_unknown_numbers_of_rows_and_steps(program):
    x, entry, stack = (sd.data(f"x{i}", s, "float64") for i, s in enumerate([[None, 2], [2, 3], [None, 3, 3]]))
    h = sd.scan(lambda h, w: (sd.tanh(h @ w), None), x @ entry, stack)[0]
    h = while_loop(lambda i, _: i < stack[:, 0, 0].abs().sum(), lambda i, h: [i + 1, sd.sin(h)], [0.0, h])[1]
    residual = laplacian((h * h).sum(1), x)
    outputs, executors = [residual, grad(sd.sum(residual**2), entry)], [sd.Executor(engine=e) for e in (None, "numpy")]
    assert "Taylor" in executors[0].explain(program, outputs)
    for layers in (0, 1, 5):
        feed = {f"x{i}": array for i, array in enumerate(network_arrays(2, layers))}
        assert_all_close(*(executor.run(program, feed, outputs) for executor in executors))


@pytest.mark.parametrize("inside", [True, False], ids=["of each step", "of the scan"])
def test_a_checkpoint_still_keeps_few_steps(inside):
    def f(x, entry, stack):
        u = by_scan(x, entry, stack, func.checkpoint) if inside else func.checkpoint(by_scan)(x, entry, stack)
        return [grad(sd.sum(laplacian(u, x) ** 2), stack)]

    notes, graph = lowered(f, *network_arrays(2, layers=400))
    assert "Taylor" in notes
    assert max(type.shape[0] for node in loops_in(graph) for type in node.types) == 21


def test_reverse_mode_computes_the_operators_in_a_checkpoint_again():
    def f(wrap, x, entry, stack):
        u = wrap(lambda h: sd.tanh(sd.tanh(h @ entry) @ stack[0]))(x).sum(1)
        return [grad(sd.sum(laplacian(u, x) ** 2), entry)]

    graphs = [lowered(functools.partial(f, wrap), *network_arrays(2))[1] for wrap in (lambda g: g, func.checkpoint)]
    plain, saving = (sum(node.op.name == "sech2_p" for node in graph.nodes) for graph in graphs)
    assert saving == 2 * plain


@pytest.mark.parametrize("custom", [with_jvp, with_vjp])
def test_higher_orders_are_derivatives_of_the_rule_and_not_of_the_function(custom):
    def f(x):
        u = custom(sd.floor, lambda x, _: sd.exp(2 * x))(x).sum(1, keepdim=True)
        return [u, laplacian(u, x), derivative(u, x, 1, 1, 1)]

    for x in (random(3, 2), random(3, 8)):
        want = np.floor(x).sum(1, keepdims=True), 2 * np.exp(2 * x).sum(1, keepdims=True), 4 * np.exp(2 * x[:, 1:2])
        assert_all_close(assert_as_nested(f, x), want)


def product_rule(rule):
    product = func.custom_jvp(lambda a, b: a * b)
    product.defjvp(lambda primals, tangents: (product(*primals), rule(*primals, *tangents)))
    return product


def in_a_scan(f):
    return lambda x: sd.scan(lambda h, _: (f(h) * x, None), x, length=2)[0]


def clipped(x):
    clip = func.custom_vjp(lambda x: x)
    clip.defvjp(lambda x: (x, None), lambda _, t: (sd.clip(t, -0.5, 0.5),))
    return clip(x) ** 3


def capturing(x):
    return with_jvp(lambda h: h * x**2, lambda h, _: sd.cos(h * x))(sd.sin(x))


RULES = {
    "no function's derivative": lambda x: product_rule(lambda a, b, s, t: s * b**2)(x, x.flip(1)),
    "a loop": lambda x: product_rule(
        lambda a, b, s, t: sd.scan(lambda c, _: (c * sd.sin(a) + t * b, None), s, length=2)[0]
    )(x, x.flip(1)),
    "a captured value": capturing,
    "not linear": clipped,
    "rows that meet in the slope": with_jvp(sd.sin, lambda x, _: x * x.mean(0)),
}


@pytest.mark.sampled("name")
@pytest.mark.parametrize("columns", [2, 6])
@pytest.mark.parametrize("wrap", [lambda f: f, in_a_scan], ids=["alone", "in a scan"])
@pytest.mark.parametrize("name", RULES)
def test_odd_rules_mean_what_they_do_when_nested(name, wrap, columns):
    def field(x):
        return wrap(RULES[name])(x * x[:, :1]).sum(1, keepdim=True)

    def pure(x):
        u = field(x)
        return [by_nesting(u, x)]

    def mixed(x):
        u = field(x)
        return [derivative(u, x, 1, 0), derivative(u, x, 0, 1, 0) + 2 * derivative(u, x, 1, 0, 0)]

    fits = name not in ("not linear", "rows that meet in the slope")
    assert_as_nested(pure, random(3, columns), taylor=fits)
    assert_as_nested(mixed, random(3, 2), taylor=fits)


def test_mixed_partials_of_a_rule_keep_their_order():
    def f(x):
        u = product_rule(lambda a, b, s, t: s * b**2)(x[:, :1], x[:, 1:])
        return [derivative(u, x, 0, 1), derivative(u, x, 1, 0), derivative(u, x, 0, 1, 1)]

    x = random(3, 2)
    assert_all_close(assert_as_nested(f, x), [2 * x[:, 1:], np.zeros((3, 1)), np.full((3, 1), 2.0)])


def test_a_rule_that_sums_over_a_mapped_axis_stays_nested():
    cube = func.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, t: (func.psum(t * x, "i") * x,))
    second = func.vmap(func.grad(func.grad(lambda x: sd.sin(cube(x)))), axis_name="i")
    assert_as_nested(lambda x: [second(x)], random(4), taylor=False)


def test_a_missing_rule_is_still_an_error():
    with pytest.raises(TypeError, match="has no rule"):
        lowered(lambda x: [laplacian(in_a_scan(func.custom_jvp(sd.sin))(x), x)], random(3, 2))


@pytest.mark.parametrize("step", [lambda h: h - h.mean(0), lambda h: h.T], ids=["mean", "transpose"])
def test_rows_that_meet_in_a_body_stay_nested(step):
    assert_as_nested(lambda x: [derivative(in_a_scan(step)(x)[:, :1], x, 0, 0)], random(3, 3), taylor=False)


WRAPPERS = {
    "scan": lambda f: lambda x: sd.scan(lambda h, _: (f(h), None), x, length=2)[0],
    "checkpoint": func.checkpoint,
    "cond": lambda f: lambda x: cond(x.sum() < 99, lambda: f(x), lambda: sd.log(-x)),
    "rule": lambda f: lambda x: f(with_jvp(lambda h: h**2, lambda h, _: 2 * h)(x)),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_dead_values_stay_dead_and_live_ones_show_a_missing_derivative(name):
    def f(x):
        u = WRAPPERS[name](lambda h: sd.sqrt(h) + sd.where(h > 0.5, sd.sqrt(h - 0.5), 0) * h)(x).sum(1, keepdim=True)
        return [derivative(u, x, 0, 0), derivative(u, x, 1, 1)]

    first, second = assert_as_nested(f, np.array([[0.2, 0.0], [0.9, 0.3]]))
    assert np.isfinite(first).all()
    assert np.isfinite(second).tolist() == [[False], [True]]


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize("body", [lambda h: h + 1, lambda h: h, sd.ones_like], ids=["shift", "identity", "constant"])
def test_bodies_whose_derivatives_are_constants(name, body):
    assert_as_nested(lambda x: [derivative(sd.sin(WRAPPERS[name](body)(x) * x), x, 0, 0)], random(3, 1))


def test_twice_the_depth_makes_about_four_times_the_nodes_at_most():
    def nested(x, c, depth):
        if not depth:
            return sd.sin(c * x)
        inner = func.checkpoint(nested) if depth % 2 else nested

        def step(carry, _):
            return (inner(x, carry[0] * carry[1] + c, depth - 1), carry[0]), None

        return sd.scan(step, (sd.ones_like(x), sd.ones_like(x)), length=2)[0][0]

    counts = []
    for depth in (3, 6):
        before = placeholder(TensorType((), FLOAT64)).serial
        assert "Taylor" in lowered(lambda x: [laplacian(nested(x, x, depth), x)], random(3, 2))[0]  # noqa: B023
        counts.append(placeholder(TensorType((), FLOAT64)).serial - before)
    assert counts[1] < 5 * counts[0]
