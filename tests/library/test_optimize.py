"""Roots, minima and fits: that they are found, their derivatives, and their failures."""

import classic_problems
import numpy as np
import pytest
import scipy.optimize
from helpers import assert_close, differences

import staticad as sd
from staticad import func
from staticad.scipy import optimize
from staticad.scipy.integrate import solve_ivp

slow = pytest.mark.exhaustive
TIGHT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
T = np.linspace(0, 1, 7)
Y = np.array([2.1, 1.4, 1.3, 2.5, 0.6, 0.55, 0.3])  # With an outlier.


@pytest.fixture
def plain_engine(monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


def rosenbrock(x, p=1.0):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (p - x[:-1]) ** 2)


def decay(p, y=Y):
    return p[0] * np.exp(-p[1] * T) - y


def squares(residuals, x):
    return np.sum(residuals(x) ** 2)


@slow
@pytest.mark.parametrize("f", classic_problems.SYSTEMS)
def test_root_solves_the_classic_systems(f, plain_engine):
    found = func.jit(lambda x: optimize.root(f, x))(np.array(classic_problems.SYSTEMS[f], float))
    assert found.success and np.abs(f(found.x)).max() < 1e-10


@slow
@pytest.mark.parametrize("f", classic_problems.FITS)
def test_classic_sums_of_squares_are_brought_as_low_as_scipy_brings_them(f, plain_engine):
    def both(x):
        found = optimize.least_squares(f, x), optimize.minimize(lambda x: squares(f, x), x)
        return [(each.x, each.success) for each in found]

    start = np.array(classic_problems.FITS[f], float)
    best = 2 * scipy.optimize.least_squares(f, start).cost
    for x, success in func.jit(both)(start):
        assert success and squares(f, x) <= best * (1 + 1e-8) + 1e-20


CUBE_ROOTS = {
    "root": lambda p: optimize.root(lambda x: x**3 - p, 1.0).x[0],
    "brentq": lambda p: optimize.brentq(lambda x, p: x**3 - p, 0, 5, args=(p,)),
    "newton": lambda p: optimize.newton(lambda x: x**3 - p, 1.0),
    "halley": lambda p: optimize.root_scalar(lambda x: (x**3 - p, None), x0=1.0, fprime=True, method="halley").root,
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.sqrt(p / x), 1.0),
    "minimize": lambda p: optimize.minimize(lambda x: (x**4 / 4 - p * x, None), 1.0, jac=True).x[0],
    "minimize_scalar": lambda p: optimize.minimize_scalar(lambda x: x**4 / 4 - p * x, bounds=(0, 5)).x,
    "least_squares": lambda p: optimize.least_squares(lambda x: x**3 - p, 1.0).x[0],
}


@pytest.mark.parametrize("name", [n if n in ("root", "brentq") else pytest.param(n, marks=slow) for n in CUBE_ROOTS])
def test_three_orders_at_default_tolerances_with_a_failed_row(name, plain_engine):
    def series(p):
        f = CUBE_ROOTS[name]
        return np.stack([f(p), func.grad(f)(p), *func.jvp(func.grad(func.grad(f)), [p], [np.float64(1)])])

    p = np.array([8.0, np.nan, 0.3])
    got = func.vmap(series)(p)
    assert_close(got[::2], (np.cbrt(p) * np.stack([p**0, 1 / (3 * p), -2 / (9 * p**2), 10 / (27 * p**3)])).T[::2], 1e-9)
    assert np.isnan(got[1, 1:]).all()


@pytest.mark.parametrize("loss", ["linear", *(pytest.param(x, marks=slow) for x in ("huber", "cauchy", "soft_l1"))])
def test_every_field_of_a_fit_has_its_total_derivative(loss, plain_engine):
    def fields(y):
        fit = optimize.least_squares(decay, [1, 1], loss=loss, f_scale=0.3, args=(y,), **TIGHT)
        return np.concatenate([fit.x, fit.cost[None], fit.fun, fit.jac.ravel(), fit.grad])

    compiled = func.jit(func.jacrev(fields, return_value=True))
    slopes, values = compiled(Y)
    assert_close(values, fields(Y), 1e-6)
    assert_close(slopes, differences(lambda y: compiled(y)[1], Y, 1e-3), 1e-4)


def test_a_variable_at_a_bound_follows_it():
    def solved(high):
        found = optimize.minimize(rosenbrock, [-1.2, 1], bounds=[(None, high), (-5, None)])
        return np.stack([*found.x, found.fun, found.jac[0]])

    slopes, values = func.vmap(func.jacrev(solved, return_value=True))(np.array([0.5, 2.0]))
    assert_close(values, np.array([[0.5, 0.25, 0.25, -1], [1, 1, 0, 0]]), 1e-10)
    assert_close(slopes, np.array([[1.0, 1, -1, 2], [0, 0, 0, 0]]), 1e-9)


@slow
def test_bounded_linear_fits_are_those_of_scipy():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(40, 12, 8)) + 2, 5 * random.normal(size=(40, 12))
    fit = func.vmap(lambda a, b: optimize.least_squares(lambda x: a @ x - b, np.zeros(8), bounds=(0, 1)))(a, b)
    want = [scipy.optimize.lsq_linear(*each, (0, 1), "bvls") for each in zip(a, b, strict=True)]
    assert_close(fit.x, np.array([each.x for each in want]), 1e-9)
    assert np.array_equal(fit.active_mask, [each.active_mask for each in want]) and fit.success.all()


NO_DERIVATIVE = {
    "no root": lambda p: optimize.root(lambda x: x * x + 1 + p, 1.0).x[0],
    "double root": lambda p: optimize.root(lambda x: x * x - 2 * x + 1 - p, 3.0).x[0],
    "jump": lambda p: optimize.brentq(lambda x: x + np.sign(x - 1 - p) - 1, 0, 3),
    "triple root": lambda p: optimize.brentq(lambda x: (x - 1) ** 3 - p, 0, 3, maxiter=500),
    "double root among others": lambda p: optimize.root(lambda x: [x[0] - 1, x[1] ** 2 - p], [3, 3]).x[1],
    "equal equations": lambda p: optimize.root(lambda x: np.array([0.1, 0.7]) * (x @ T[1:3] - 1 - p), [1, 1]).x[0],
    "flat minimum": lambda p: optimize.minimize(lambda x: (x - 1) ** 4 - p * x, 3.0).x[0],
    "kink": lambda p: optimize.minimize(lambda x: abs(x - 1 - p) + x * x / 10, 3.0).x[0],
    "no minimum": lambda p: optimize.minimize(lambda x: (1 + p) * x, 3.0).x[0],
    "spare parameter": lambda p: optimize.least_squares(lambda x: x[0] * x[1] * T - Y - p, [1, 2]).x[0],
    "edge of the domain": lambda p: optimize.least_squares(lambda x: x + 1 + 0 * np.log(x - p), 2.0).x[0],
    "crossed bounds": lambda p: optimize.least_squares(lambda x: x, 2.0, bounds=(1, p)).x[0],
    "by the start": lambda p: optimize.minimize(rosenbrock, [p, 2], options={"maxiter": 2}).x[0],
    "coupled equations": lambda p: optimize.newton(lambda x: x + x[::-1] / 10 - (1 + p) * T[1:3], np.ones(2))[0],
    "double root beside a large unknown": lambda p: optimize.root(
        lambda x: [x[0] / 1e20 - 1, x[1] * x[1] - 2 * x[1] + 1 - p], [1e19, 3]
    ).x[1],
    "many, with a flat direction": lambda p: optimize.minimize(
        lambda x: np.sum((np.diff(x) - p - 1) ** 2), np.ones(120)
    ).x[0],
    "many, with a free constant": lambda p: optimize.root(lambda x: (x - np.roll(x, 1)) * (0.3 + p), np.ones(120)).x[0],
}


@pytest.mark.parametrize("name", [n if i < 3 else pytest.param(n, marks=slow) for i, n in enumerate(NO_DERIVATIVE)])
def test_a_failed_or_singular_solution_has_no_finite_derivative(name, plain_engine):
    assert np.isnan(func.grad(NO_DERIVATIVE[name])(0.0))


def test_a_failure_reaches_the_second_derivative_of_a_linear_equation(plain_engine):
    slopes = func.vmap(func.hessian(lambda p: optimize.brentq(lambda x: x - p, 2, 3)))(np.array([1, 2.5]))
    np.testing.assert_equal(slopes, [np.nan, 0])


def cubed(x, r):
    """`(x - r) ** 3`, written so that it rounds to zero near its root."""
    return x**3 - 3 * r * x * x + 3 * r * r * x - r**3


MULTIPLE = {
    "brentq": lambda p, r: optimize.brentq(lambda x: cubed(x, r) - p, 0, 2.7 * r, maxiter=500),
    "Kepler": lambda p, r: optimize.brentq(lambda x: x - np.sin(x) - p, -r, 2, maxiter=900),
    "root": lambda p, r: optimize.root(lambda x: [x[0], cubed(x[1], r) - p], [1, 3 * r]).x[1],
    "fixed_point": lambda p, r: optimize.fixed_point(lambda x: x - cubed(x, r) + p, r * (1 + 2e-6), method="iteration"),
    "minimize": lambda p, r: optimize.minimize(lambda x: np.cosh(x - r) - (x - r) ** 2 / 2 - p * x, r + 1).x[0],
    "least_squares": lambda p, r: optimize.least_squares(lambda x: cubed(x, r) - p, 3 * r).x[0],
}
SIMPLE = {  # Each has the derivative one.
    "at zero": lambda p, r: optimize.root(lambda x: r * np.exp(x / r) - r - p, 0.0).x[0],
    "far out": lambda p, r: optimize.brentq(lambda x: np.tanh(x - 1e9 * r - p), 0, 3e9 * r, maxiter=500),
    "among large terms": lambda p, r: optimize.brentq(lambda x: (1e8 + x * x / r) - 1e8 - r - 2 * p, 0, 3 * r),
    "nearly triple": lambda p, r: optimize.brentq(lambda x: 1e7 * cubed(x, r) / r**2 + x - r - p, 0, 3 * r),
    "in odd units": lambda p, r: optimize.root(
        lambda x: [(1e10 * x[0]) ** 2 - 1 - 2e10 * p, 1e-9 * np.expm1(x[1] / 1e5 - r), x[2]], [1e-10, 1e5 * r, 0]
    ).x[0],
}
SCALES = np.geomspace(0.1, 10, 25)


@pytest.mark.parametrize("name", [pytest.param(n, marks=slow) if i else n for i, n in enumerate(MULTIPLE)])
def test_a_multiple_root_that_rounding_hides_has_no_finite_derivative(name, plain_engine):
    assert np.isnan(func.vmap(func.grad(MULTIPLE[name]))(0 * SCALES, SCALES)).all()


@slow
@pytest.mark.parametrize("name", ["brentq", "least_squares"])
def test_rounding_does_not_pass_for_a_response_by_chance(name):
    scales = np.geomspace(0.1, 10, 50_000)
    assert np.isnan(func.jit(func.vmap(func.grad(MULTIPLE[name])))(0 * scales, scales)).all()


@pytest.mark.parametrize("name", [pytest.param(n, marks=slow) if i else n for i, n in enumerate(SIMPLE)])
def test_a_badly_scaled_root_keeps_its_derivative(name, plain_engine):
    np.testing.assert_allclose(func.vmap(func.grad(SIMPLE[name]))(0 * SCALES, SCALES), 1, rtol=1e-5)


def test_failures_are_reported(plain_engine):
    def failed(p):
        bare = optimize.fsolve(lambda x: x * x + p, 1.0), optimize.fixed_point(lambda x: x + p, 1.0, maxiter=5)
        unbracketed = optimize.brentq(lambda x: x + p, 0, 1, full_output=True)
        return optimize.root(lambda x: x * x + p, 1.0), unbracketed, bare

    stalled, (root, bracket), bare = func.jit(failed)(1.0)
    assert not stalled.success and stalled.status == 5 and "no progress" in stalled.message
    assert not bracket.converged and "different signs" in bracket.message
    assert np.isnan(np.hstack([root, *bare])).all()


def test_a_fit_may_start_on_a_bound_where_it_has_no_slope(plain_engine):
    fit = func.jit(lambda x: optimize.least_squares(lambda x: np.sqrt(x) - [0.1, 3], x, bounds=(0, 4)))(np.zeros(2))
    assert_close(fit.x, np.array([0.01, 4]), 1e-8)


def test_minimize_leaves_a_saddle(plain_engine):
    found = func.jit(lambda x: optimize.minimize(lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, x))(np.zeros(2))
    assert_close(abs(found.x), np.array([0.0, 1]), 1e-9)
    assert_close(found.hess_inv, np.diag([1 / 2, 1 / 8]), 1e-9)


def test_each_element_of_newton_fails_by_itself(plain_engine):
    slopes = func.vector_grad(lambda p: optimize.newton(lambda x: x * x - p, np.ones(3)))(np.array([4.0, -1, 9]))
    assert_close(slopes, np.array([1 / 4, np.nan, 1 / 6]), 1e-9)


@slow
def test_a_large_sparse_system():
    grid = np.linspace(0, 1, 20_002)[1:-1]

    def residual(u, exact):
        return np.diff(np.pad(u, 1), 2) / grid[0] ** 2 - u**3 + np.pi**2 * exact + exact**3

    def middle(load):
        return optimize.root(residual, 0 * grid, args=load * np.sin(np.pi * grid)).x[10_000]

    assert_close(np.array(func.value_and_grad(middle)(3.0)), np.array([3.0, 1.0]), 1e-6)


@slow
def test_a_large_minimum_within_bounds():
    targets = np.sin(np.arange(5000.0))

    def cost(x):
        return np.sum(np.cosh(x - targets)) + np.sum(np.diff(x) ** 2)

    def total(high):
        found = optimize.minimize(cost, 0 * targets, bounds=[(None, high)])
        return np.sum(found.x), (found.x, found.jac)

    compiled = func.jit(func.value_and_grad(total, has_aux=True))
    (_, (x, gradient)), slope = compiled(0.2)
    assert np.abs(gradient[x < 0.2]).max() < 1e-8 and gradient[x == 0.2].max() < 0 and x.max() == 0.2
    assert slope == pytest.approx((compiled(0.2 + 1e-5)[0][0] - compiled(0.2 - 1e-5)[0][0]) / 2e-5, rel=1e-3)


@slow
def test_rosenbrock_in_many_variables():
    found = func.jit(lambda x: optimize.minimize(rosenbrock, x))(np.zeros(300))
    assert found.success and np.abs(found.x - 1).max() < 1e-7


@slow
def test_a_large_fixed_point():
    def first(share):
        return optimize.fixed_point(lambda x: share * np.roll(x, 1) + pulse, pulse, method="iteration", xtol=1e-12)[3]

    pulse = 1 + np.eye(1, 5000)[0]
    assert_close(np.array(func.value_and_grad(first)(0.5)), np.array([2 + 0.5**3, 4 + 3 * 0.5**2]), 1e-9)


@slow
def test_shooting():
    def speed(w):
        def swing(v):
            return solve_ivp(lambda t, y: [y[1], -w * w * y[0]], (0, 1), [0, v[0]], rtol=1e-9, atol=1e-11).y

        return optimize.root(lambda v: swing(v)[0, -1] - 1, 0.0).x[0]

    exact = 2 / np.sin(2), 1 / np.sin(2) - 2 * np.cos(2) / np.sin(2) ** 2
    assert_close(np.array(func.value_and_grad(speed)(2.0)), np.array(exact), 1e-7)


def test_in_a_program(plain_engine):
    program = sd.Program()
    with sd.program_guard(program):
        p = sd.data("p", [2], "float64")
        x = optimize.root(lambda x: x**3 - p, np.ones(2)).x
        [slope] = sd.static.gradients(x, p)
    got = sd.Executor().run(program, {"p": np.array([8.0, 1])}, [x, slope])
    assert_close(np.array(got), np.array([[2, 1], [1 / 12, 1 / 3]]))


def test_the_function_is_traced_once_and_its_hessian_is_expanded_only_for_a_derivative(plain_engine):
    calls = []

    @func.custom_jvp
    def rough(x):
        return 2 * x

    # The second derivative of this rule cannot be taken.
    rough.defjvps(lambda t, y, x: t * sd.static.py_func(lambda x: 2 + 0 * x, x, x))
    fit = func.jit(lambda p: optimize.least_squares(lambda x: calls.append(x) or rough(x) - p, 0.0))(3.0)
    assert_close(np.array([fit.x, *fit.jac]), np.array([[1.5], [2]]))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: optimize.minimize(rosenbrock, x, constraints=[{"type": "eq"}]), "constraints.*interop.nlp"),
        (lambda x: optimize.minimize(rosenbrock, x, callback=print), "option callback"),
        (lambda x: optimize.minimize(rosenbrock, x, options={"disp": True}), "option disp"),
        (lambda x: optimize.minimize(rosenbrock, x, bounds=[(1, 0), (0, 1)]), "above its upper"),
        (lambda x: optimize.minimize(np.sin, x), "must give one number"),
        (lambda x: optimize.root(np.sum, x), "each of 2 unknowns"),
        (lambda x: optimize.root(np.sin, x * 1j), "complex"),
        (lambda x: optimize.least_squares(np.sin, x, loss="l1"), "loss must be"),
        (lambda x: optimize.brentq(np.sin, x, x), "use func.vmap"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        func.jit(call)(np.ones(2))
