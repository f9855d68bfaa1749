"""Second and higher derivatives of an ODE's solution: as accurate as first ones, or NaN."""

import numpy as np
import pytest
import scipy.integrate

import staticad as sd
from staticad import func
from staticad.control import while_loop
from staticad.nn import functional
from staticad.scipy.integrate import quad, solve_ivp

slow = pytest.mark.exhaustive
P = 0.7


def end_of(slope, start=(0.0,), finish=2, **options):
    options = {"rtol": 1e-9, "atol": 1e-12, **options}
    return lambda p: solve_ivp(lambda t, y: slope(t, y, p), (0, finish), list(start), **options).y[0, -1]


def derivative(f, order, transform=func.jacfwd):
    return derivative(transform(f), order - 1, transform) if order else f


def in_a_loop(f, x):
    return while_loop(lambda i, _: i < 1, lambda i, z: (i + 1, f(z)), [0, x])[1]


def one_sided(power):
    return lambda t, y, p: in_a_loop(lambda x: np.where(x > 0, x**power, 0.0), t - p)


@pytest.mark.parametrize(
    ("order", "transform"),
    [(2, func.jacfwd), pytest.param(2, func.grad, marks=slow), pytest.param(4, func.jacfwd, marks=slow)],
)
def test_a_derivative_is_accurate_though_all_lower_ones_vanish(order, transform):
    end = end_of(lambda t, y, p: p**order * np.sin(20 * t))
    want = scipy.special.factorial(order) * (1 - np.cos(40)) / 20
    assert derivative(end, order, transform)(0.0) == pytest.approx(want, rel=1e-6)


@slow
@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau"])
def test_a_second_derivative_rings_on_while_the_state_is_at_rest(method):
    end = end_of(lambda t, y, p: [y[1], p * p * np.exp(-t) - y[0]], (0.0, 0.0), 40, method=method)
    assert func.hessian(end)(0.0) == pytest.approx(np.sin(40) - np.cos(40), rel=1e-6)


@slow
def test_a_saved_solution_gets_the_steps_for_a_derivative_that_is_taken_later(tmp_path):
    program, executor, path = sd.Program(), sd.Executor(), str(tmp_path / "model")
    with sd.program_guard(program):
        p = sd.data("p", [], "float64")
        end = end_of(lambda t, y, p: p * p * np.sin(20 * t) * np.sqrt(1 + y * y))(p) + p
    sd.static.save_inference_model(path, [p], [end], executor, program=program)
    loaded, _, [end] = sd.static.load_inference_model(path, executor)
    with sd.program_guard(loaded):
        p = loaded.global_block().var("p")
        second = sd.autograd.grad(sd.autograd.grad(end, p), p)
    assert executor.run(loaded, {"p": 0.0}, [second])[0] == pytest.approx((1 - np.cos(40)) / 10, rel=1e-6)


@slow
@pytest.mark.parametrize(("method", "mu"), [("RK45", 30), ("Radau", 100)])
def test_a_second_derivative_after_fast_transients_at_the_default_tolerance(method, mu):
    def slope(t, y, p):
        return [y[1], mu * p * (1 - y[0] ** 2) * y[1] - y[0]]

    def reference(p):
        return scipy.integrate.solve_ivp(slope, (0, 2 * mu), [2, 0], "LSODA", args=(p,), rtol=1e-12, atol=1e-14).y[
            0, -1
        ]

    want = np.diff([reference(P + gap) for gap in (-1e-3, 0, 1e-3)], 2)[0] / 1e-6
    got = func.hessian(end_of(slope, (2.0, 0.0), 2 * mu, method=method, rtol=1e-3, atol=1e-6))(P)
    assert got == pytest.approx(want, rel=0.01)


def many_squares(t, y, p):
    return (np.maximum(t - np.full(100, 1.0) * p, 0) ** 2).mean()


# The highest derivative that no hidden switch spoils, and its value.
HIDDEN = {
    "elu": (lambda t, y, p: functional.elu(t - p), 2, 1 - np.exp(-P)),
    "square in a loop": (one_sided(2), 2, 2 * (2 - P)),
    "cube in a loop": (one_sided(3), 3, -6 * (2 - P)),
    "length": (lambda t, y, p: (t - p) * np.linalg.norm(np.stack([t - p, 0 * t])), 2, 2 * (2 - P) - 2 * P),
    "many squares": (many_squares, 2, 2 * (2 - P)),
    "pole": (lambda t, y, p: np.maximum(p - t, 0) ** 1.5, 2, 1.5 * P**0.5),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=slow) if i else n for i, n in enumerate(HIDDEN)])
def test_derivatives_are_right_up_to_the_one_that_a_hidden_switch_spoils(name):
    slope, order, want = HIDDEN[name]
    assert derivative(end_of(slope), order)(P) == pytest.approx(want, rel=1e-5)
    assert np.isnan(derivative(end_of(slope), order + 1)(P))


@slow
def test_a_located_jump_of_the_curvature_has_its_third_derivative():
    assert derivative(end_of(many_squares, max_kinks=100), 3, func.grad)(P) == pytest.approx(-2)


@slow
def test_a_switch_that_is_never_met_spoils_no_order():
    end = end_of(lambda t, y, p: np.maximum(t + np.full(100, 1.0) * p, 0).mean() ** 0.5)
    assert derivative(end, 4)(P) == pytest.approx(3 / 8 * ((2 + P) ** -2.5 - P**-2.5), rel=1e-6)


@pytest.mark.parametrize("method", ["RK45", pytest.param("DOP853", marks=slow), pytest.param("Radau", marks=slow)])
def test_stages_that_run_in_a_loop_give_the_same_solution(method):
    def solved(wrap, p):
        def slope(t, y):
            return wrap(lambda z: np.cos(t) - p * z * z[::-1], y)

        return solve_ivp(slope, (0, 2), [1.0, 2.0], method, t_eval=[0.3, 2]).y

    got, want = (func.jvp(lambda p, f=f: solved(f, p), [P], [1.0]) for f in (in_a_loop, lambda f, x: f(x)))
    np.testing.assert_allclose(got, want, rtol=1e-10)


@slow
def test_an_integral_inside_the_function():
    end = end_of(lambda t, y, p: quad(lambda s: np.cos(p * s), 0, t)[0], method="RK23", rtol=1e-6)
    assert func.jvp(end, [P], [1.0])[1] == pytest.approx(
        2 * np.sin(2 * P) / P**2 - 2 * (1 - np.cos(2 * P)) / P**3, 1e-4
    )


@slow
def test_a_parameter_that_is_nearly_zero_has_accurate_derivatives():
    end = end_of(lambda t, y, p: p * p * np.sin(20 * t), rtol=1e-6, atol=1e-9)
    got = func.vmap(func.hessian(end))(np.array([1e-4, 1e-3, 1e-2]))
    np.testing.assert_allclose(got, (1 - np.cos(40)) / 10, rtol=1e-4)


@slow
def test_a_third_derivative_of_a_stiff_system_takes_few_steps():
    def slope(t, y, p):
        return [-1e6 * (y[0] - y[1] ** 2), -p * y[1]]

    end = end_of(slope, (1.0, 1.0), method="Radau", rtol=1e-6, max_steps=100)
    assert derivative(end, 3)(1.0) == pytest.approx(-64 * np.exp(-4), rel=1e-4)


@slow
def test_a_second_derivative_that_rounding_would_swamp_is_nan():
    def slope(t, y, p):
        return [y[1], 1e7 * (p * (1 - y[0] ** 2) * y[1] - y[0])]

    end = end_of(slope, (2.0, 0.0), method="Radau", rtol=1e-6)
    _, (first, second) = func.jet(end, [1.0], [[1.0, 0.0]])
    assert np.isfinite(first) and np.isnan(second)


@slow
def test_a_derivative_that_no_step_suits_leaves_the_lower_ones():
    value, (first, _) = func.jet(lambda a: quad(lambda x: 1 / np.sqrt(a - x), 0, a)[0], [1.0], [[1.0, 0.0]])
    np.testing.assert_allclose([value, first], [2, 1], rtol=1e-8)


def solved_with(slope, span, **options):
    return solve_ivp(slope, span, [1.0], "RK23", rtol=1e-7, atol=1e-9, **options)


def reaching(level):
    def event(t, y):
        return y[0] - level

    event.terminal = True
    return event


# The fourth derivative by a time, which a cubic interpolant lacks.
BY_TIMES = {
    "sample": (lambda s: solved_with(lambda t, y: -y, (0, 2), t_eval=s[None]).y[0, 0], np.exp(-P)),
    "end": (lambda s: solved_with(lambda t, y: -y, (0, s)).y[0, -1], np.exp(-P)),
    "start": (
        lambda s: solved_with(lambda t, y: -t * y, (s, 1)).y[0, -1],
        (P**4 + 6 * P**2 + 3) * np.exp(P**2 / 2 - 0.5),
    ),
    "switch": (lambda s: solved_with(lambda t, y: (t > s) - y, (0, 2), t_eval=[1.5]).y[0, 0], -np.exp(P - 1.5)),
    "event": (lambda s: solved_with(lambda t, y: -y, (0, 2), events=reaching(s)).t[-1], 6 / P**4),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=slow) if i else n for i, n in enumerate(BY_TIMES)])
def test_a_derivative_by_a_time_is_as_accurate_as_the_state(name):
    f, want = BY_TIMES[name]
    assert derivative(f, 4)(P) == pytest.approx(want, rel=1e-5)


@slow
def test_the_stiff_method_has_three_derivatives_by_a_time():
    def sample(s):
        return solve_ivp(lambda t, y: -y, (0, 2), [1.0], "Radau", s[None], rtol=1e-10, atol=1e-12).y[0, 0]

    got = func.jet(sample, [P], [[1.0, 0, 0, 0]])[1]
    np.testing.assert_allclose(got, np.exp(-P) * np.array([-1, 1, -1, np.nan]), rtol=1e-3)


@slow
def test_a_parameter_that_is_not_finite_gives_nan_at_each_order():
    end, rates = end_of(lambda t, y, p: p * y * y, (1.0,), 1), np.array([0.5, np.nan, np.inf])
    for order, want in ((1, 4), (2, 16)):
        np.testing.assert_allclose(
            func.vmap(derivative(end, order, func.grad))(rates), [want, np.nan, np.nan], rtol=1e-6
        )


@slow
def test_a_decay_that_overshoots_zero_keeps_its_derivative():
    def slope(t, y, p):
        return [np.maximum(y[1], 0) ** 1.5, -p * y[1]]

    rates = np.linspace(0.7, 0.8, 8)
    got = func.vmap(func.grad(end_of(slope, (0.0, 1.0), 100, rtol=1e-6, atol=1e-9)))(rates)
    np.testing.assert_allclose(got, -1 / (1.5 * rates**2), rtol=1e-4)


@slow
def test_rounding_in_float32_is_no_jump():
    weights = np.random.default_rng(0).normal(size=(2, 16)).astype(np.float32)

    def slope(t, y, p):
        return weights[0] @ functional.softplus(weights[1] * (p * y).astype(np.float32)) / 16 - y

    assert np.isfinite(func.vmap(func.grad(end_of(slope, (1.0,), 20, rtol=1e-6)))(np.linspace(0.5, 1.5, 20))).all()


@slow
def test_a_small_parameter_that_cancels_costs_no_steps():
    def steps(mass):
        return solve_ivp(lambda t, y: [y[1], -mass * 9.8 * np.sin(y[0]) / mass], (0, 9), [1.0, 0], rtol=1e-8).nfev

    usual, small = func.vmap(steps)(np.array([1, 1e-18]))
    assert small == usual


@slow
def test_a_sample_where_the_slope_is_zero_over_zero():
    def sample(s):
        return solve_ivp(lambda t, y: np.sin(t - 1) / (t - 1), (0, 2), [0.0], t_eval=s[None], rtol=1e-8, atol=1e-10).y[
            0, 0
        ]

    assert func.grad(sample)(1.0) == pytest.approx(1, rel=1e-5)
