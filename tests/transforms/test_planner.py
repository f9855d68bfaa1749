"""Taylor mode against the NumPy engine, which expands derivatives as they are nested, and against mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from helpers import assert_close, build, feed, modes, random, run

import staticad as sd
from staticad import func
from staticad.autograd import forward_grad, grad, laplacian
from staticad.ir import Graph
from staticad.transforms import expand
from staticad.transforms.lower import lower

F = sd.nn.functional


def network(x, activation=sd.tanh, outputs=1):
    hidden = activation(x @ random(x.shape[-1], 5, low=-1) + 0.3)
    return activation(hidden @ random(5, 4, low=-1)) @ random(4, outputs)


def derivative(y, x, *columns):
    for i in columns:
        y = grad(y, x)[:, i : i + 1]
    return y


def by_nesting(y, x):
    return sum(derivative(y, x, i, i) for i in range(x.shape[1]))


def plan(function, *arrays, **options):
    """What the planner says, and the graph that it makes."""
    _, outputs = build(function, *arrays, **options)
    notes, outputs = {}, outputs if isinstance(outputs, list) else [outputs]
    graph = Graph.of(lower([y._node for y in outputs], optimize=True, notes=notes))
    return "\n".join(notes.values()), graph


def assert_engines_agree(function, *arrays, **options):
    got, want = (run(function, *arrays, engine=engine, **options) for engine in ("native", "numpy"))
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, 1e-11)


def gram(x):
    return x[:, :, None] * x[:, None, :] + np.eye(x.shape[1])


FIELDS = {
    "network": network,
    "composites": lambda x: (
        network(F.layer_norm(x, x.shape[1:]) + x, F.gelu) * sd.logsumexp(x, 1, True) + F.softmax(x)[:, :1]
    ),
    "products": lambda x: sd.prod(x, 1, True) / sd.norm(x, axis=1, keepdim=True) + sd.cumprod(x, 1)[:, -1:] ** x[:, :1],
    "kinks": lambda x: (
        sd.maximum(x[:, :1], x[:, 1:2] ** 2) * sd.max(sd.sin(3 * x), 1, True) * sd.abs(x[:, :1] - 0.7) ** 3
    ),
    "indices": lambda x: sd.sort(x * x, 1)[:, :1] * sd.exp(x[:, [1, 1, 0]]).prod(1, True),
    "matrices": lambda x: (
        sd.linalg.solve(gram(x), sd.sin(x)[:, :, None])[:, 0] + sd.linalg.cholesky(gram(x))[:, -1, :1]
    ),
    "dots": lambda x: sd.einsum("nij,nj,ni->n", gram(x), sd.cos(x), x)[:, None],
    "untaken": lambda x: sd.sqrt(sd.where(x > 0.7, sd.log(x - 0.7) ** 2, 0)).sum(1, keepdim=True) * x[:, :1] ** 2,
    "detached": lambda x: network(x).detach() * network(x) ** 2,
}


@pytest.mark.sampled("name")
@modes
@pytest.mark.parametrize("name", FIELDS)
def test_partials_to_third_order_and_a_gradient_through_them(name, prim):
    def f(x, scale):
        u = FIELDS[name](x * scale)
        terms = [derivative(u, x, 0, 1, 1), derivative(u * derivative(u, x, 0), x, 1), by_nesting(u, x)]
        return [*terms, grad(sd.sum(terms[2] ** 2), scale)]

    arrays = random(6, 2), random(6, 2, seed=1, low=0.9)
    assert "Taylor" in plan(f, *arrays)[0]
    assert_engines_agree(f, *arrays, prim=prim, any_batch=True)


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.sampled()
def test_a_wide_weighted_laplacian_beside_its_gradient(name):
    def f(x):
        u = FIELDS[name](x)
        weighted = sum((i - 2.5) * derivative(u, x, i, i) for i in range(7))
        return [weighted, laplacian(u, x), grad(u, x), grad(laplacian(u, x), x)[:, 3]]

    assert_engines_agree(f, random(3, 7), any_batch=True)


@pytest.mark.parametrize(
    ("f", "width", "values"),
    [
        (lambda x: by_nesting(network(x), x), 2, 4),
        (lambda x: by_nesting(network(x), x), 20, 22),
        (lambda x: laplacian(network(x, outputs=3), x), 300, 302),
        (lambda x: by_nesting(by_nesting(network(x), x), x), 2, 9),
        (lambda x: derivative(network(x), x, 0, 1, 0) - 2 * derivative(network(x), x, 1, 0, 0), 3, 6),
        (lambda x: sum(sd.Hessian(network, x, True)[:, i, i] for i in range(3)), 3, 5),
        (lambda x: sum(sd.diagonal(sd.Hessian(network, x, True)[:], 0, 1, 2).T), 3, 5),
        (lambda x: sd.trace(sd.Hessian(network, x, True)[:], 0, 1, 2), 3, 5),
        (func.vmap(lambda p: sd.trace(func.hessian(lambda p: network(p)[0])(p))), 4, 6),
        (func.vmap(lambda p: sd.sum(sd.diag(func.jacfwd(func.jacrev(lambda p: network(p)[0]))(p)))), 4, 6),
        (
            func.vmap(
                lambda p: sum(
                    func.grad(lambda p, i=i: func.grad(lambda p: network(p)[0])(p)[i])(p)[i] for i in range(3)
                )
            ),
            3,
            5,
        ),
    ],
)
def test_sums_of_partials_travel_as_one_value(f, width, values):
    x = random(4, width)
    assert f" {values} values travel" in plan(f, x, any_batch=True)[0]
    assert_engines_agree(lambda x: [f(x)], x, any_batch=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: grad(network(x), x),
        lambda x: grad(sd.sum(grad(network(x), x) ** 2), x),
        lambda x: derivative(network(x - x.mean(0)), x, 0, 0),
        lambda x: derivative(network(x + x.flip(0)), x, 0, 0),
    ],
    ids=["first order", "too many partials", "a mean over rows", "rows that meet"],
)
def test_nesting_stays_where_it_is_cheaper_or_rows_interact(f):
    x = random(9, 8)
    assert "Taylor" not in plan(f, x)[0]
    assert_engines_agree(lambda x: [f(x)], x)


def test_inputs_that_are_separate_intermediate_or_copies():
    def f(x, t):
        hidden = sd.sin(x * t)
        u = network(sd.concat([hidden, x, t], 1))
        copy = sd.assign(x)
        both = copy**3 * x**2
        mixed = [grad(grad(u, a), b) for a, b in itertools.product((x, t, hidden), repeat=2)]
        return [*mixed, grad(grad(both, copy), x), grad(grad(both, x), copy), forward_grad(forward_grad(u, [x, t]), x)]

    assert_engines_agree(f, random(5, 1), random(5, 1, seed=1))


def test_an_infinite_slope_in_one_column_spoils_no_other():
    def f(x):
        return derivative(sd.sqrt(x).sum(1, keepdim=True) + x[:, :1] ** 3, x, 0, 0)

    assert_close(run(f, np.array([[1.0, 0.0]])), [[5.75]])


def nested(order):
    def f(x):
        y = sd.tanh(x / (2 + sd.sin(x))) * sd.sqrt(1 + x)
        for _ in range(order):
            y = grad(y, x)
        return y

    return f


def test_the_cost_of_order_k_is_polynomial_and_its_value_right():
    x = np.array([0.3])
    sizes = [len(plan(nested(order), x)[1].nodes) for order in (8, 16)]
    assert sizes[1] < 2**2 * sizes[0]
    with mp.workdps(60):
        want = mp.diff(lambda x: mp.tanh(x / (2 + mp.sin(x))) * mp.sqrt(1 + x), mp.mpf(0.3), 16)
    np.testing.assert_allclose(run(nested(16), x), float(want), 1e-11)


def test_nested_func_grads_are_planned_too():
    def f(x):
        return sd.exp(sd.exp(x) - 1)

    for _ in range(12):
        f = func.grad(f)
    assert f(0.0) == pytest.approx(4213597, rel=1e-12)  # The twelfth Bell number.


def test_a_laplacian_of_an_unknown_width_or_through_a_loop(program):
    x = sd.data("x", [None, None], "float64")
    u = sd.scan(lambda c, _: (c * x, None), x, length=3)[0].sum(1)
    outputs = [laplacian(u, x), laplacian((x**4).sum(1), x)]
    points = random(3, 5)
    assert_close(sd.Executor().run(program, {"x": points}, outputs), [12 * (points**2).sum(1)] * 2)
    with pytest.raises(ValueError, match=r"\[N, d\]"):
        laplacian(u.sum(), x)


@pytest.mark.parametrize("index", [np.s_[:], np.s_[:, ::-1], np.s_[:, 1:]])
def test_a_whole_jacobians_seed_is_never_multiplied(index, monkeypatch):
    def f(x, m):
        return sd.Jacobian(lambda x: sd.sin(m @ x), x)[index]

    monkeypatch.setattr(expand, "_FEWEST_ELEMENTS", 100)  # By the gradients of its elements, it would have no seed.
    x, m = random(70), random(80, 70)
    products = [node for node in plan(f, x, m)[1].nodes if node.op.name == "dot_p"]
    assert len(products) == (1 if index == np.s_[:] else 2)
    assert_close(run(f, x, m), (np.cos(m @ x)[:, None] * m)[index])


def heat_like(x, w, equations, layers):
    """Residuals `u_t + u * u_x - k * u_xx`, one for each diffusivity `k`, and the gradient of their squares."""
    u = layers(sd.tanh(x @ w[:2]), w)
    residuals = []
    for column, k in enumerate(equations):
        first = sd.autograd.grad(u[:, column], x)
        residuals.append(first[:, 0] + u[:, column] * first[:, 1] - k * sd.autograd.grad(first[:, 1], x)[:, 1])
    return [*residuals, sd.autograd.grad(sum(sd.sum(r * r) for r in residuals), w)]


LAYERS = {
    "plain": lambda h, w: sd.sin(h @ w) * h / (2 + h),
    "scan": lambda h, w: sd.scan(lambda h, _: (sd.tanh(h @ w) * h, None), h, None, length=5)[0],
    "checkpoint": lambda h, w: sd.func.checkpoint(lambda h, w: sd.exp(-((h @ w) ** 2)))(h, w),
}


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize(("equations", "values"), [([0.1], 3), ([0.1, 0.1], 3), ([0.1, 0.2, 0.3], 4)])
def test_a_time_derivative_travels_with_the_second_derivative_where_that_pays(equations, values, layers):
    arrays = random(7, 2), random(3, 3, low=-1)
    program, outputs = build(lambda x, w: heat_like(x, w, equations, LAYERS[layers]), *arrays)
    assert f"{values} values travel forward" in sd.Executor(engine="native").explain(program, outputs)
    got, want = (sd.Executor(engine=name).run(program, feed(*arrays), outputs) for name in ("native", "numpy"))
    for one, other in zip(got, want, strict=True):
        assert_close(one, other)


def test_a_residual_with_a_time_derivative_can_be_differentiated_again():
    def residual_and_slope(x, w):
        residual, _ = heat_like(x, w, [0.1], LAYERS["plain"])
        return [residual, sd.autograd.grad(residual, x)]

    got, want = (run(residual_and_slope, random(7, 2), random(3, 3), engine=name) for name in ("native", "numpy"))
    for one, other in zip(got, want, strict=True):
        assert_close(one, other)
