"""The obvious spelling of a function has the value and the derivatives that mpmath finds for the same text."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from helpers import assert_close, build, engines, feed, modes, random, run

import staticad as sd
from staticad import func
from staticad.static.nn import cond
from staticad.transforms.stabilize import stabilized

ad, F = sd.autograd, sd.nn.functional
NAMES = ["exp", "log", "log1p", "sigmoid", "erf", "erfc", "tanh", "cosh", "sinh", "cos", "sqrt", "hypot"]
OURS = {name: getattr(sd, name) for name in NAMES} | {
    "sum": sd.sum,
    "mean": sd.mean,
    "prod": sd.prod,
    "std": sd.std,
    "norm": sd.norm,
    "dot": sd.dot,
    "square": sd.square,
    "softmax": F.softmax,
    "relu": F.relu,
    "softplus": F.softplus,
    "maximum": sd.maximum,
    "minimum": sd.minimum,
    "where": sd.where,
    "array": np.array,
}
EXACT = {name: np.frompyfunc(getattr(mp, name), 1 + (name == "hypot"), 1) for name in NAMES} | {
    "sum": np.sum,
    "mean": lambda x: sum(x) / len(x),
    "prod": np.prod,
    "std": lambda x: mp.sqrt(sum((x - sum(x) / len(x)) ** 2) / (len(x) - 1)),
    "norm": lambda x: mp.sqrt(sum(x * x)),
    "dot": np.dot,
    "square": lambda x: x * x,
    "softmax": lambda x: EXACT["exp"](x) / sum(EXACT["exp"](x)),
    "softplus": lambda x: mp.log1p(mp.exp(x)),
    "relu": lambda x: max(x, 0),
    "maximum": max,
    "minimum": min,
    "where": np.where,
    "array": np.array,
}

TAILS, FAR, TINY = [-45, 0.5, 45], [-900, -45, 0.5, 45, 900], [1e-20, -0.25]
# A function of a number, and points where its plain spelling fails, beside some where it does not.
OF_A_NUMBER = {
    "log(1 + exp(x))": FAR,
    "log1p(exp(-x))": FAR,
    "log(exp(x) + 2)": [0.5, 900],
    "log(1 + 3 * exp(x))": [-45, 0.5, 900],
    "log(x + exp(x))": [0.5, 900],
    "log(exp(x))": FAR,
    "log(exp(x) - 1)": [1e-20, 0.5, 900],
    "log(1 - exp(x))": [-45, -0.5, -1e-20],
    "log1p(-exp(x))": [-45, -0.5, -1e-20],
    "log(exp(-x * x / 2) / 3)": FAR,
    "log(sqrt(3 * exp(x)))": FAR,
    "log(sigmoid(x))": FAR,
    "log(1 - sigmoid(x))": FAR,
    "log1p(-sigmoid(x))": FAR,
    "log(1 - 1 / (1 + exp(-x)))": FAR,
    "log(sigmoid(x) / (1 - sigmoid(x)))": FAR,
    "log(softplus(x))": [-900, -19, 0.5, 900],
    "log(log1p(exp(x)))": [-900, 0.5],
    "log(1 + x)": TINY,
    "log(1 - x)": TINY,
    "log(cosh(x))": [*FAR, 1e-20],
    "log(sinh(x))": [1e-20, 0.5, 900],
    "log(1 - tanh(x) ** 2)": [-400, 1e-20, 0.5, 45],
    "log(erfc(x))": [-3, 1e-20, 3, 7.9, 8.1, 30],
    "log(0.5 * (1 + erf(x)))": [-30, -9, 0.5],
    "exp(x) - 1": TINY,
    "-1 + exp(x)": TINY,
    "1 - sigmoid(x)": TAILS,
    "1 - erf(x)": [0.5, 9],
    "erf(x) + 1": [0.5, -9],
    "1 - erfc(x)": TINY,
    "1 - tanh(x)": TAILS,
    "1 + tanh(x)": TAILS,
    "1 - square(tanh(x))": TAILS,
    "1 - tanh(x) * tanh(x)": TAILS,
    "1 / (1 + exp(-x))": FAR,
    "x / (1 + exp(-x))": FAR,
    "1 / (1 + 10**x)": FAR,
    "2**x / (1 + 2**x)": [0.5, 1100],
    "exp(x) / (1 + exp(x))": FAR,
    "3 / (2 + 5 * exp(-x))": [-900, 0.5],
    "exp(x) / (1 + exp(x)) ** 2": FAR,
    "exp(2 * x) / exp(x)": [0.5, 500],
    "x / (exp(x) - 1)": [-3, 0.5, 600, 900],
    "1 / cosh(x) ** 2": FAR,
    "(1 + exp(-x)) ** -2": FAR[:-1],
    "(2 + exp(x)) ** -x": [0.5, 900],
    "(exp(2 * x) - 1) / (exp(2 * x) + 1)": [-900, 0.5],
    "exp(x * x) * erfc(x)": [0.5, 5],
    "log(exp(x) * sigmoid(-2 * x))": [0.5, 900],
    "hypot(3, 2 * abs(x))": [0, -2],
    "abs(x) ** 2": [0, -2],
    "abs(x) ** 4": [0, -2],
    "square(abs(x) / 3)": [0, -2],
    "abs(x) * abs(x)": [0, -2],
    "-0.5 * abs(x) * abs(x)": [0, -2],
    "(abs(x * 1e-200) * 1e200) ** 2": [-2],
    "cosh(2 * abs(x))": [0, -2],
    "(abs(x) - 0 * x) ** 2": [0, -2],
    "0.5 * minimum(abs(x), 1) ** 2 + abs(x) - minimum(abs(x), 1)": [0, -2],
    "abs(x) - log1p(abs(x))": [0, -2],
    "tanh(abs(x)) * abs(x)": [0, -2],
    "relu(x) - x / 4 + log1p(exp(-abs(x)))": [0, -2],
    "maximum(-x, 0) + log(1 + exp(-abs(x)))": [0, -2],
    "minimum(x, 0) - log1p(exp(-abs(x)))": [0, -2],
}
OF_A_VECTOR = {
    "log(sum(exp(x)))": [900, 901, -900],
    "log(mean(exp(x)))": [-900, -901],
    "log(exp(x[0]) + exp(x[1]))": [900, 850],
    "log(exp(x[0]) - exp(x[1]))": [900, 899],
    "log(1 + sum(exp(x)))": [-45, -46],
    "log(0 + exp(x[0]) + exp(x[1]) + exp(x[2]))": [-900, -901, -902],
    "log(x[0] * exp(x[1]) + (1 - x[0]) * exp(x[2]))": [0.25, -900, -901],
    "log(x[0] * exp(x[1]) + (1 - x[0]) * exp(x[2]))  # A weight of zero.": [0, 900, 901],
    "log(sum(array([0.0, 1, 2]) * exp(x)))": [5000, -900, -901],
    "log(dot(exp(x), array([0.5, 2])))": [900, 901],
    "log(sum(where(array([False, True, True]), exp(x), 0.0)))": [5000, -900, -901],
    "log(1e200 * exp(x[0]) * (1e200 * exp(x[1])))": [-450, -460],
    "log(prod(x))": [-1e200, 1e200, -3],
    "log(prod(exp(-x * x) / 2))": [20, 25],
    "(exp(x) / sum(exp(x)))[0]": [950, 900, 901],
    "exp(x[0]) / (exp(x[0]) + exp(x[1]))": [900, 901],
    "sum(x * exp(-x)) / sum(exp(-x))": [900, 901],
    "log(exp(x) / sum(exp(x)))[1]": [950, 0],
    "log(softmax(x)[1])": [950, 0, 1],
    "log(sum(softmax(x) * array([0.0, 1])))": [5000, 0],
    "1 - softmax(x)[0]": [50, 0, 1],
    "log(1 - softmax(x)[0])": [50, 0, 1],
    "exp(-norm(x) ** 2)": [0, 0],
    "(norm(x[:2]) / x[2]) ** 2": [0, 0, 3],
    "norm(abs(x))": [0, 2],
    "hypot(norm(x), 0.5) ** 2": [0, 0],
    "norm(x) * norm(x)": [0, 0],
    "dot(abs(x), abs(x))": [0, 2],
    "(1 + norm(x[:2]) / x[2]) * exp(-norm(x[:2]) / x[2])": [0, 0, 3],
    "(1 + norm(x) + norm(x) ** 2 / 3) * exp(-norm(x))": [0, 0],
    "cos(norm(x))": [0, 0],
    "sqrt(sum(x * x)) ** 2": [0, 0],
    "square(sum(x**2) ** 0.5)": [0, 0],
    "hypot(x[0], x[1]) ** 2": [0, 0],
    "std(x) ** 2": [3, 3, 3],
    "sum(1 / (1 + (array([0.0, 1]) / x[0]) ** x[1]))": [2, 0.5],
    "sum((array([0.0, 1]) * x[0]) ** x[1])": [2, 1.5],
}


def spelled(text, names):
    return eval(f"lambda x: {text}", dict(names))


@functools.cache
def exact_orders(text, *point):
    """The value, gradient and Hessian, by differences with enough digits for all that cancels."""
    function, unit = spelled(text, EXACT), np.eye(len(point), dtype=int)

    @functools.cache
    def at(*steps):
        x = np.array([mp.mpf(start) + n * step for start, n in zip(point, steps, strict=True)])
        return function(x if text in OF_A_VECTOR else x[0])

    with mp.workdps(720):
        step = mp.mpf(10) ** -80
        gradient = [(at(*a) - at(*-a)) / (2 * step) for a in unit]
        hessian = [
            (at(*a + b) - at(*a - b) - at(*b - a) + at(*-a - b)) / (2 * step) ** 2
            for a, b in itertools.product(unit, unit)
        ]
        return [np.array(order, float) for order in ([at(*0 * unit[0])], gradient, hessian)]


def check_number(text, **options):
    def orders(x):
        y = spelled(text, OURS)(x)
        return [y, first := ad.grad(y, x), ad.forward_grad(first, x)]

    got = run(orders, np.array(OF_A_NUMBER[text], float), **options)
    want = np.hstack([exact_orders(text, x) for x in OF_A_NUMBER[text]])
    np.testing.assert_allclose(got, want, 1e-11, 1e-150)


def check_vector(text, **options):
    function, point = spelled(text, OURS), OF_A_VECTOR[text]
    got = run(
        lambda x: [function(x), sd.Jacobian(function, x)[0], sd.Hessian(function, x)[:]],
        np.array(point, float),
        **options,
    )
    for order, want in zip(got, exact_orders(text, *point), strict=True):
        np.testing.assert_allclose(np.ravel(order), want, 0, 1e-11 * np.abs(want).max() + 1e-150)


@pytest.mark.parametrize("text", OF_A_NUMBER)
def test_a_function_of_a_number(text):
    check_number(text, engine="numpy")


@pytest.mark.parametrize("text", OF_A_VECTOR)
def test_a_function_of_a_vector(text):
    check_vector(text, engine="numpy")


@engines
@modes
def test_on_every_engine_and_in_either_mode(engine, prim):
    check_number("log(1 - 1 / (1 + exp(-x)))", engine=engine, prim=prim)
    check_vector("log(mean(exp(x)))", engine=engine, prim=prim)
    check_vector("exp(-norm(x) ** 2)", engine=engine, prim=prim)


@pytest.mark.parametrize(
    "text",
    [
        "log(2 + x)",
        "log(x - 1)",
        "2 - sigmoid(x)",
        "1 + sigmoid(x)",
        "1 + exp(x)",
        "exp(x) - 2",
        "1 + erfc(x)",
        "1 - tanh(x) ** 3",
        "1 - tanh(x) * tanh(2 * x)",
        "log(sigmoid(x) + 1e-7)",
        "log(1e-9 + softmax(x))",
        "log(maximum(sigmoid(x), 1e-7))",
        "log(where(x > 0, sigmoid(x), 0.5))",
        "log(sum(x * x))",
        "log(exp(x) @ exp(x))",
        "x / exp(x)",
        "sigmoid(x) * sigmoid(2 * x)",
        "exp(x[:1]) * exp(x[:, :1])",
        "(1 + exp(x)) ** 2",
        "hypot(x, norm(x) + 1)",
        "sigmoid(x) / sum(sigmoid(x))",
        "(e := exp(x - x.max(1, keepdim=True).detach())) / sum(e, 1, keepdim=True)",
        "log(sum(exp(x - x.max())))",
        "abs(x) ** 3",
        "norm(x, 3) ** 2",
        "abs(x) * abs(x + 1)",
        "abs(x) * abs(x).t()",
        "abs(x) * abs(x).detach()",
        "(abs(x) + 1) ** 2",
        "(1 / abs(x)) ** 2",
        "(-sqrt(x)) ** 3",
        "cos(sqrt(x))",
        "relu(x) + log_sigmoid(abs(x))",
        "(x / x[0, 0]) ** 2",
        "(x / 3) ** 0.5",
    ],
)
def test_a_near_miss_is_left_as_it_is(text, monkeypatch):
    def watched(outputs):
        stable = stabilized(outputs)
        unchanged.append(stable is outputs)
        return stable

    unchanged = []
    monkeypatch.setattr("staticad.transforms.lower.stabilized", watched)
    run(spelled(text, OURS | {"log_sigmoid": F.log_sigmoid}), random(3, 3), engine="numpy")
    assert unchanged and all(unchanged)


@pytest.mark.parametrize(
    "text",
    [
        "exp(x) / sum(exp(x), 1)",
        "exp(x) / sum(exp(x), 0)",
        "exp(x) / sum(exp(x.T), 1)[:, None]",
        "exp(x) / (1 + exp(-x))",
        "exp(x) / (2 - exp(x))",
        "log(-exp(x))",
        "log(1 - exp(x))",
        "log(exp(x) - exp(x.T))",
        "log1p(-3 * exp(x))",
        "log(prod(x, 0))",
        "log(cumprod(x, 1))",
        "log(exp(x) @ x[0])",
        "sqrt(x) ** 2",
        "sqrt(x) ** 3",
        "sqrt(x) * 2 * sqrt(x)",
        "abs(x) ** x.T",
        "(x / x[0, 0]) ** 1.5",
    ],
)
def test_values_and_invalid_arguments_are_those_of_numpy(text):
    x = random(3, 3, low=-2, high=2) * np.array([[1, 1, 0], [1, np.nan, 1], [1, 1, 1]])
    for values in (x, np.nan_to_num(x), -np.nan_to_num(x)):
        with np.errstate(all="ignore"):
            want = spelled(text, vars(np))(values)
        got = run(spelled(text, OURS | {"cumprod": sd.cumprod}), values, engine="numpy")
        np.testing.assert_allclose(got, want, 1e-13, 1e-15)


def test_a_detached_total_stays_detached():
    x = random(3)
    got = run(lambda x: ad.grad(sd.exp(x) / sd.sum(sd.exp(x)).detach(), x), x, engine="numpy")
    assert_close(got, np.exp(x) / np.exp(x).sum())


@modes
def test_no_rewrite_crosses_a_value_that_is_differentiated_by_or_cut_at(prim):
    def slopes(z):
        p, q = F.sigmoid(z), F.sigmoid(z)
        q.stop_gradient = True
        return [ad.grad(sd.log(p), p), ad.grad(sd.log(q) + z, z), ad.grad(sd.log(F.sigmoid(z - 900)), z)]

    z = random(3)
    assert_close(run(slopes, z, prim=prim, engine="numpy"), [1 + np.exp(-z), np.ones(3), np.ones(3)])


def test_a_number_that_is_differentiated_by_is_no_mere_number():
    assert func.grad(lambda one, z: sd.log(one - F.sigmoid(z)))(1.0, 0.0) == 2
    carried = lambda one: sd.scan(lambda c, _: (c - F.sigmoid(c - 1), None), one, length=1)[0]  # noqa: E731
    assert func.grad(carried)(1.0) == 0.75


def test_numbers_that_change_between_calls():
    for c, p in [(3.0, 3.0), (2.0, 5.0), (1.0, 2.0)]:
        got = func.hessian(lambda x: abs(x[0]) ** p + sd.log(c - F.sigmoid(x[1])))(np.array([0.0, 45]))  # noqa: B023
        slope = func.grad(lambda z: sd.log(c - F.sigmoid(z)) + sd.log(c + sd.exp(20 * z)))(45.0)  # noqa: B023
        assert got[0, 0] == (2 if p == 2 else 0) and slope == (19 if c == 1 else 20)


def test_inside_loops_branches_and_maps():
    def loss(z):
        p = F.sigmoid(z)
        looped = sd.scan(lambda total, x: (total + sd.log(1 + sd.exp(x)), None), z[0] * 0, z)[0]
        chosen = cond(z[0] > 0, lambda: sd.sum(sd.log(1 - p)), lambda: z[0])
        return looped - chosen + sd.sum(func.vmap(lambda x: sd.log(sd.cosh(x)))(z))

    assert_close(func.grad(loss)(np.array([900.0, -900])), [3, -1])


def test_a_loss_sees_the_last_op_of_a_mapped_or_scanned_function():
    def loss(z):
        mapped = func.vmap(lambda row: F.softmax(row * 2), out_axes=1)(z)
        scanned = sd.scan(lambda total, row: (total + row, F.sigmoid(total + row)[0]), z[0] * 0, z)[1]
        saved = func.checkpoint(lambda z: sd.exp(z[0, 0]))(z)
        return sd.log(mapped[1, 0]) + sd.log(1 - scanned[1]) + sd.log1p(saved)

    value, slope = func.value_and_grad(loss)(np.array([[900.0, 0], [1, 2]]))
    assert value == -1801
    assert_close(slope, [[-2, 2], [-1, 0]])


def _scanned(f):
    return lambda x: sd.scan(lambda carry, row: (carry, f(row)), 0.0, x)[1]


ROW_BY_ROW = {
    "vmap": func.vmap,
    "chunks": functools.partial(func.vmap, chunk_size=2),
    "scan": _scanned,
    "checkpoint": lambda f: func.vmap(func.checkpoint(f)),
    "jit": lambda f: func.vmap(func.jit(f)),
}
# The two parts of a function of a row, and its second derivative at zero along the first axis.
PARTS = {
    "gaussian": (sd.norm, lambda r: sd.exp(-(r**2)), -2),
    "scaled": (lambda x: -abs(x) / 2, lambda r: r * r, 0.5),
    "root": (lambda x: sd.sqrt(sd.sum(x * x)), lambda r: r**2, 2),
    "matern": (sd.norm, lambda r: (1 + 2 * r) * sd.exp(-2 * r), -4),
    "squared error": (abs, lambda r: F.mse_loss(r, sd.zeros_like(r), "none"), 2),
    "huber": (abs, lambda r: F.smooth_l1_loss(r, sd.zeros_like(r), "none"), 1),
    "exponential": (lambda x: sd.exp(abs(x)), lambda e: e + 1 / e, 2),
}


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("transform", ROW_BY_ROW)
def test_a_transform_between_a_kink_and_its_square(transform, parts):
    mapped, (inner, outer, curvature) = ROW_BY_ROW[transform], PARTS[parts]
    x = np.array([[0.0, 0], [1, -2], [0, 0]])
    want = func.hessian(lambda x: sum(outer(inner(x[i])).sum() for i in range(3)))(x)
    assert_close(want[0, :, 0], curvature * np.eye(2))
    for f in (
        lambda x: outer(mapped(inner)(x)),
        lambda x: mapped(outer)(mapped(inner)(x)),
        mapped(lambda row: outer(inner(row))),
    ):
        assert_close(func.hessian(lambda x: f(x).sum())(x), want)  # noqa: B023


@engines
@modes
def test_a_matern_kernel_with_its_diagonal(engine, prim):
    def orders(x, scale):
        r = sd.norm(x[:, None] - np.array([[0.0, 0]]), axis=-1) * scale
        slope = ad.grad((1 + r) * sd.exp(-r), x)
        second = ad.grad(slope[:, 0], x)
        return [slope, second, ad.grad(second[0, 0], scale)]

    x = np.array([[0.0, 0], [1, 0]])
    slope, second, mixed = run(orders, x, np.array(2.0), engine=engine, prim=prim, any_batch=True)
    assert_close(slope, [[0, 0], [-4 * np.exp(-2), 0]])
    assert_close(second, [[-4, 0], [4 * np.exp(-2), 0]])
    assert_close(mixed, -4.0)


def test_the_steps_of_a_simulation_get_no_terms():
    def curvature(x):
        v = x
        for _ in range(5):
            v = v - 0.1 * v * abs(v) + sd.sin(v)
        return ad.grad(ad.grad(v, x), x)

    outputs = [build(curvature, np.zeros(2))[1]._node]
    assert stabilized(outputs) is outputs


def test_a_function_of_a_kink_keeps_its_value_and_slope():
    def orders(x):
        ys = [1 / abs(x), abs(x) ** 1.5, abs(x) ** 2.5, sd.exp(-abs(x)), sd.exp(-abs(x).detach())]
        return [*ys, *(slopes := [ad.grad(y, x) for y in ys[1:]]), *(ad.grad(y, x) for y in slopes[1:])]

    got = np.ravel(run(orders, np.zeros(1)))
    np.testing.assert_array_equal(got, [np.inf, 0, 0, 1, 1, 0, 0, 0, 0, 0, 1, 0])


@pytest.mark.parametrize("transform", ROW_BY_ROW)
def test_a_mapped_loss_sees_the_last_op_of_its_argument(transform):
    mapped, z = ROW_BY_ROW[transform], np.float32([[200, 0]] * 3)
    binary = func.grad(lambda z: mapped(lambda p: F.binary_cross_entropy(p, np.float32([0, 0])))(F.sigmoid(z)).sum())
    assert_close(binary(z), [[0.5, 0.25]] * 3)
    assert_close(func.grad(lambda z: mapped(lambda p: sd.log(p[1]))(F.softmax(z)).sum())(z), [[-1, 1]] * 3)
    assert_close(func.jit(lambda z: mapped(sd.log)(F.softmax(z, 0)))(z), np.full((3, 2), -np.log(3)))
    by_probability = func.jit(lambda z: mapped(func.grad(lambda p: sd.log(p).sum()))(F.sigmoid(z)))
    assert_close(by_probability(z), [[1, 2]] * 3)


def test_the_fourth_power_of_a_four_norm():
    _, series = func.jet(lambda t: sd.norm(t * np.array([1.0, 2]), 4) ** 4, (0.0,), ([1.0, 0, 0, 0],))
    assert_close(series, [0, 0, 0, 24.0 * 17])


def test_a_product_of_an_overflow_and_an_underflow():
    got = run(lambda x: sd.exp(x * x) * sd.erfc(x), np.array([1.0, 30]), engine="numpy")
    np.testing.assert_allclose(got, scipy.special.erfcx([1, 30]), 1e-12)


def test_through_copies_casts_and_reshapes():
    def loss(z):
        p = sd.assign(F.sigmoid(z)).astype("float32").reshape([-1, 1]).astype("float64")
        return sd.sum(sd.log(sd.ones_like(p) - p)) + sd.log2(sd.exp(z).sum(0, keepdim=True))[0] * np.log(2)

    assert_close(run(lambda z: ad.grad(loss(z), z), np.float32([200, 200]), any_batch=True), [-0.5, -0.5])


def test_cross_entropies_of_probabilities():
    def losses(z):
        p, labels = F.softmax(z), np.array([1])
        return [
            F.binary_cross_entropy(F.sigmoid(z)[:, :1], np.float32([0])),
            F.cross_entropy(p, labels, use_softmax=False),
            F.nll_loss(sd.log(p), labels),
            F.binary_cross_entropy(p, np.float32([[0, 1]])),
        ]

    got = run(lambda z: [*(ys := losses(z)), *(ad.grad(y, z) for y in ys)], np.float32([[60, 0]]), engine="numpy")
    assert_close(got[:4], np.full(4, 60.0))
    assert_close(got[4:], [[[1, 0]], [[1, -1]], [[1, -1]], [[1, -1]]])


def test_the_logarithm_of_a_large_determinant():
    a = 1e-100 * (np.eye(5) + random(5, 5) / 5)
    value, slope = func.value_and_grad(lambda a: sd.log(sd.linalg.det(a)))(a)
    assert_close(value, np.linalg.slogdet(a)[1])
    assert_close(slope, np.linalg.inv(a).T)
    negative = run(lambda a: [sd.log(y := sd.linalg.det(-a)), sd.log(abs(y))], a, engine="numpy")
    assert_close(negative, [np.nan, value])


@engines
def test_the_logarithm_of_a_small_determinant_in_float32(engine):
    def orders(a):
        ys = [sd.log(sd.linalg.det(a)), sd.log(abs(sd.linalg.det(-a)))]
        return [*ys, *(ad.grad(y, a) for y in ys)]

    got = run(orders, np.float32(1e-16 * np.eye(3)), engine=engine)
    assert_close(got[:2], np.full(2, 3 * np.log(1e-16)))
    assert_close(got[2:], [1e16 * np.eye(3)] * 2)


@engines
def test_a_function_that_levels_off_where_its_argument_overflows(engine):
    def orders(x):
        ys = [sd.exp(-sd.exp(x)), sd.tanh(sd.sinh(x)), F.sigmoid(2 * sd.exp(x)), sd.erf(sd.exp(x)), sd.exp(sd.exp(x))]
        slopes = [ad.grad(y, x) for y in ys]
        return [*slopes, ad.forward_grad(ys[0], x), ad.grad(slopes[0], x), ad.grad(slopes[3], x)]

    near, far, invalid = np.transpose(run(orders, np.float32([0, 90, np.nan]), engine=engine))
    assert_close(near[:2], [-np.exp(-1), 1])
    np.testing.assert_array_equal(far, [0, 0, 0, 0, np.inf, 0, 0, 0])
    assert np.isnan(invalid).all()


def test_a_hill_curve_in_each_of_its_spellings():
    doses, at = np.array([0.0, 1, 3]), np.array([0.5, 2])
    want = func.hessian(lambda p: sd.sum(doses[1:] ** p[0] / (p[1] ** p[0] + doses[1:] ** p[0])))(at)
    for curve in (lambda n, k: doses**n / (k**n + doses**n), lambda n, k: 1 / (1 + (k / doses) ** n)):
        assert_close(func.hessian(lambda p: sd.sum(curve(p[0], p[1])))(at), want)  # noqa: B023


def test_with_ops_kept_out_of_orig2prim():
    program, y = build(lambda x: sd.tanh(x) + sd.log(1 + sd.exp(x)), np.zeros(1))
    with sd.program_guard(program):
        ad.orig2prim(blacklist=["tanh"])
    assert sd.Executor().run(program, feed(np.array([900.0])), [y])[0] == 901
