"""`solve_ivp` and `odeint`, against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.integrate
from helpers import assert_close, differences

import staticad as sd
from staticad import func
from staticad.control import cond, scan, while_loop
from staticad.scipy.integrate import odeint, solve_ivp
from staticad.scipy.optimize import brentq, root

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
slow = pytest.mark.exhaustive
methods = pytest.mark.parametrize(
    "method", ["RK45", "Radau", pytest.param("RK23", marks=slow), pytest.param("DOP853", marks=slow)]
)
ONE = np.ones(1)


def last(slope, end, start=ONE, **options):
    return solve_ivp(slope, (0, end), start, **TIGHT | options).y[0, -1]


@methods
@pytest.mark.sampled()
def test_samples_and_their_derivatives_by_rate_start_and_times(method):
    def sampled(p):
        times = p[2] + np.array([0, 0.3, 0.31, 1.5]) * p[3]
        return solve_ivp(lambda t, y: -p[0] * t * y, (p[2], times[-1]), p[1:2], method, times, **TIGHT).y[0]

    def exact(p):
        times = p[2] + np.array([0, 0.3, 0.31, 1.5]) * p[3]
        return p[1] * np.exp(-p[0] * (times**2 - p[2] ** 2) / 2)

    p = np.array([0.8, 2.0, 0.4, 1.1])
    slopes, values = func.jacrev(sampled, return_value=True)(p)
    assert_close(values, exact(p), 1e-8)
    assert_close(slopes, differences(exact, p, 1e-6), 1e-6)


def robertson(t, y, p):
    a, b, c = 0.04 * p[0] * y[0], 1e4 * p[1] * y[1] * y[2], 3e7 * y[1] ** 2
    return [b - a, a - b - c, c]


def hires(t, y, p):
    bound = 280 * p[1] * y[5] * y[7]
    return [
        -1.71 * p[0] * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * p[0] * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        -bound + 0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6],
        bound - 1.81 * y[6],
        1.81 * y[6] - bound,
    ]


def oregonator(t, y, p):
    first = 77.27 * p[0] * (y[1] + y[0] * (1 - 8.375e-6 * y[0] - y[1]))
    return [first, (y[2] - (1 + y[0]) * y[1]) / 77.27, 0.161 * p[1] * (y[0] - y[2])]


def van_der_pol(t, y, p):
    return [y[1], 1000 * p[0] * (1 - y[0] ** 2) * y[1] - p[1] * y[0]]


@pytest.mark.parametrize(
    ("slope", "end", "start"),
    [
        (robertson, 1e5, [1, 0, 0]),
        pytest.param(hires, 321.8122, [1, 0, 0, 0, 0, 0, 0, 0.0057], marks=slow),
        pytest.param(oregonator, 360, [1, 2, 3], marks=slow),
        pytest.param(van_der_pol, 2000, [2, 0], marks=slow),
    ],
)
def test_a_stiff_problem_meets_its_tolerance(slope, end, start):
    def ours(p, rtol):
        return solve_ivp(slope, (0, end), start, "Radau", args=(p,), rtol=rtol, atol=1e-6 * rtol).y[:, -1]

    def theirs(p, method="LSODA", rtol=1e-11):
        return scipy.integrate.solve_ivp(slope, (0, end), start, method, args=(p,), rtol=rtol, atol=1e-6 * rtol).y[
            :, -1
        ]

    solved, p = func.jit(func.jacrev(ours, return_value=True)), np.ones(2)
    want, slopes = theirs(p, "Radau", 1e-9), differences(theirs, p, 1e-5)
    for rtol in (1e-4, 1e-6, 1e-8):
        got_slopes, got = solved(p, rtol)
        np.testing.assert_allclose(got, want, rtol=10 * rtol)
        assert_close(got_slopes / want[:, None], slopes / want[:, None], max(10 * rtol, 1e-5))


@methods
@slow
def test_a_system_at_rest_has_the_right_sensitivity(method):
    """Its own error is zero at any step."""
    slope = func.grad(lambda p: last(lambda t, y: p * np.sin(20 * t) - 30 * y, 3.0, [0.0], method=method, rtol=1e-6))(
        0.0
    )
    assert slope == pytest.approx((30 * np.sin(60) - 20 * np.cos(60)) / 1300, rel=1e-4)


def infusion(p):
    return (1 - np.exp(-p[1])) * np.exp(p[0] + p[1] - 30)


SWITCHES = {
    "lag": (lambda t, y, p: np.where(t > p[0], 1.0, 0.0) - y / 10, lambda p: 10 - 10 * np.exp((p[0] - 30) / 10)),
    "pulse": (lambda t, y, p: 1.0 * ((t >= p[0]) & (t < p[0] + p[1] / 100)), lambda p: p[1] / 100),
    "pulse by abs": (lambda t, y, p: np.where(abs(t - 20 * p[0]) < p[1] / 100, t, 0), lambda p: 0.4 * p[0] * p[1]),
    "every day": (lambda t, y, p: np.where(t % (7 * p[0]) < p[1] / 10, 1, 0), lambda p: 0.7 * p[1]),
    "square wave": (lambda t, y, p: np.sign(np.sin(p[0] * t)), lambda p: 30 - 6 * np.pi / p[0]),
    "stairs": (lambda t, y, p: np.floor(t / (30 * p[0])), lambda p: 30 - 30 * p[0]),
    "equal lags": (lambda t, y, p: (t > p) @ np.array([1.0, 3.0]), lambda p: (30 - p) @ [1, 3]),
    "level": (lambda t, y, p: np.where(y < p[0], 1.0, p[1]), lambda p: p[0] + p[1] * (30 - p[0])),
    "nested": (lambda t, y, p: 1.0 * (np.where(t > p[0], t, -t) > p[1] / 2), lambda p: 30 - p[0]),
    "table": (lambda t, y, p: np.searchsorted(p * [1, 9], t) ** 2, lambda p: 120 - p[0] - 27 * p[1]),
    "ramp": (lambda t, y, p: np.interp(t, p * [1, 9], [0, 1]), lambda p: 30 - (p[0] + 9 * p[1]) / 2),
    "map": (lambda t, y, p: func.vmap(lambda lag: 1.0 * (t > lag))(p * [1, 9]).sum(), lambda p: 60 - p @ [1, 9]),
    "scan": (lambda t, y, p: scan(lambda n, lag: (n + (t > lag), None), 0.0, p * [1, 9])[0], lambda p: 60 - p @ [1, 9]),
    "branch": (lambda t, y, p: cond(t > p[0], lambda: 1.0 * (t > 9 * p[1]), lambda: 2.0), lambda p: 30 + p @ [2, -9]),
    "checkpoint": (func.checkpoint(lambda t, y, p: 1.0 * (t > p[0])), lambda p: 30 - p[0]),
    "choice": (lambda t, y, p: np.argmax(np.stack([p[0], t, 2 * t - 9 * p[1]])), lambda p: 60 - p @ [1, 9]),
    "friction": (lambda t, y, p: (t - p[0]) / abs(t - p[0]), lambda p: 30 - 2 * p[0]),
    "copysign": (lambda t, y, p: np.copysign(p[1], t - p[0]), lambda p: p[1] * (30 - 2 * p[0])),
    "pole": (lambda t, y, p: 1.0 * (np.tan(p[0] * t / 10) > 0), lambda p: 5 * np.pi / p[0]),
    "tank": (lambda t, y, p: np.where(y < p[0], np.sqrt(p[0] - y) + p[1], 0), lambda p: p[0]),
}


@pytest.mark.parametrize(
    "name", ["lag", "equal lags", "map", *(pytest.param(name, marks=slow) for name in list(SWITCHES)[1:])]
)
@pytest.mark.sampled()
def test_the_time_of_a_switch_has_its_derivative(name):
    slope, exact = SWITCHES[name]
    p = np.array([0.65, 0.65])
    value, gradient = func.value_and_grad(lambda p: last(slope, 30.0, [0.0], args=(p,)))(p)
    assert value == pytest.approx(exact(p), rel=1e-7)
    assert_close(gradient, differences(exact, p, 1e-6)[0], 1e-4 if name == "tank" else 1e-6)


@slow
@methods
def test_second_derivatives_through_a_switch(method):
    curvature = func.hessian(lambda lag: last(lambda t, y: (t > lag) - y, 2.0, [0.0], method=method))(0.5)
    assert curvature == pytest.approx(-np.exp(-1.5), rel=1e-5)


@slow
@pytest.mark.parametrize("solve", [lambda f: brentq(f, -1, 9), lambda f: root(f, [1.0]).x])
def test_the_checks_of_a_solver_in_the_slope_are_no_switches(solve):
    def end(p):
        solution = solve_ivp(lambda t, y: solve(lambda x: x - p * t), (0, 2), [0.0], max_steps=8)
        return solution.y[0, -1]

    assert func.value_and_grad(end)(1.5) == pytest.approx((3, 2))


def test_a_block_within_a_loop_in_the_slope():
    def end(p):
        step = func.checkpoint(lambda i, u: [i + 1, u * p])
        return last(lambda t, y: while_loop(lambda i, u: i < 2, step, [0, y])[1], 1.0)

    assert func.jit(end)(0.5) == pytest.approx(np.exp(0.25))


@slow
def test_a_state_that_starts_on_a_threshold():
    def leaky(y0):
        return solve_ivp(lambda t, y: [np.where(y[0] > 0, -y[0], 0) + y[1], 1.0], (0, 1), y0, **TIGHT).y[0, -1]

    assert_close(func.grad(leaky)(np.zeros(2)), np.array([np.exp(-1), 1 - np.exp(-1)]), 1e-6)


def event(function, **attributes):
    vars(function).update(attributes)
    return function


def test_events():
    def swing(w):
        events = [
            event(lambda t, y: y[0], direction=-1, terminal=2),
            event(lambda t, y: y[1]),
            event(lambda t, y: t - 100, terminal=True),
        ]
        slope = lambda t, y: [y[1], -w * w * y[0]]  # noqa: E731
        return solve_ivp(slope, (0, np.inf), [0, 1], t_eval=[1, 9], events=events, max_events=4, **TIGHT)

    found, slopes = func.jit(lambda w: (swing(w), func.jacfwd(lambda w: swing(w).t_events[0])(w)))(2.0)
    assert (found.status, found.message) == (1, "A termination event occurred.")
    assert_close(found.t_events[0], np.array([1, 3]) * np.pi / 2, 1e-8)
    assert_close(slopes, np.array([-1, -3]) * np.pi / 4, 1e-7)
    assert_close(found.t_events[1], np.array([1, 3, 5, np.nan]) * np.pi / 4, 1e-8)
    assert_close(found.y_events[1][:, 0], np.array([0.5, -0.5, 0.5, np.nan]), 1e-8)
    assert np.isnan(found.t_events[2]).all()
    assert_close(found.y[0], np.array([np.sin(2) / 2, np.nan]), 1e-8)


@pytest.mark.own_process
@pytest.mark.parametrize(
    ("slope", "options", "words"),
    [
        (lambda t, y, p: p * y * y, {}, "blows up"),
        pytest.param(lambda t, y, p: np.sqrt(p - t), {"method": "BDF"}, "not finite", marks=slow),
        pytest.param(lambda t, y, p: -p * np.sign(y), {}, "slides", marks=slow),
        pytest.param(lambda t, y, p: -1e6 * p * y, {"max_steps": 50}, "max_steps", marks=slow),
        pytest.param(lambda t, y, p: p, {"events": lambda t, y, p: np.sin(40 * t)}, "max_events", marks=slow),
    ],
    ids=["blow-up", "nan", "sliding", "steps", "events"],
)
def test_a_failure_is_reported_and_has_no_finite_derivative(slope, options, words):
    def solved(p):
        found = solve_ivp(slope, (0, 3), ONE, args=(p,), **options)
        return found.y[0, -1], found

    gradient, found = func.grad(solved, has_aux=True)(1.0)
    assert (bool(found.success), found.status) == (False, -1)
    assert words in found.message
    assert np.isnan(gradient)


def test_a_failure_before_any_step_has_no_finite_derivative():
    assert np.isnan(func.grad(lambda p: last(lambda t, y: np.sqrt(-p - y), 1.0))(1.5))


def test_a_row_that_fails_spoils_no_other():
    def loss(rates, shared):
        found = func.vmap(lambda k: solve_ivp(lambda t, y: k * shared * y * y, (0, 1), ONE, t_eval=[1], **TIGHT))(rates)
        return np.where(found.success, found.y[:, 0, 0], 0).sum(), found

    (by_rates, by_shared), found = func.grad(loss, (0, 1), has_aux=True)(np.array([0.5, 2.0, -1.0]), 1.0)
    assert found.success.tolist() == [True, False, True]
    assert "blows up" in found.message[1]
    assert_close(by_rates, np.array([4, 0, 0.25]), 1e-7)
    assert by_shared == pytest.approx(1.75, rel=1e-7)


@pytest.mark.parametrize("method", ["RK45", pytest.param("Radau", marks=slow)])
def test_in_a_program_with_parameters(method):
    program = sd.Program()
    with sd.program_guard(program, sd.Program()):
        starts, lag = sd.data("starts", [None, 1], "float32"), sd.data("lag", [], "float64")
        rate = sd.create_parameter([], "float64", default_initializer=sd.nn.initializer.Constant(0.7))

        def solved(start):
            return solve_ivp(lambda t, y: -rate * y * (t > lag), (0, 2), start, method, [2], **TIGHT).y[0, 0]

        total = func.vmap(solved)(starts).sum()
        fetches = [total, *sd.autograd.grad(total, [rate, lag])]
    got = sd.Executor().run(program, {"starts": np.array([[1], [2]], "float32"), "lag": 0.3}, fetches)
    assert_close(np.array(got), 3 * np.exp(-0.7 * 1.7) * np.array([1, -1.7, 0.7]), 1e-7)


def test_backward_in_time_and_over_no_time():
    solved = func.jit(func.value_and_grad(lambda end: last(lambda t, y: -y, end)))
    for end in (-1.5, 0.0):
        assert_close(np.array(solved(end)), np.exp(-end) * np.array([1, -1]), 1e-7)


@slow
def test_a_complex_state():
    slope = func.jacfwd(lambda w: solve_ivp(lambda t, y: 1j * w * y, (0, 2), [1j], **TIGHT).y[0, -1])(1.5)
    assert slope == pytest.approx(-2 * np.exp(3j), rel=1e-7)


def test_odeint():
    def pendulum(odeint, damping):
        return odeint(lambda y, t, b: [y[1], -b * y[1] - np.sin(y[0])], [3.0, 0], np.linspace(0, 5, 7), args=(damping,))

    assert_close(func.jit(lambda b: pendulum(odeint, b))(0.25), pendulum(scipy.integrate.odeint, 0.25), 1e-5)


@slow
def test_a_large_stiff_system_needs_no_dense_matrix():
    n = 20_000
    mode, rate = np.sin(np.pi * np.arange(1, n + 1) / (n + 1)), (2 * (n + 1) * np.sin(np.pi / (2 * n + 2))) ** 2

    def cooled(k):
        def slope(t, u):
            return k * (n + 1) ** 2 * np.diff(u, 2, prepend=0, append=0)

        return solve_ivp(slope, (0, 0.1), mode, "BDF", rtol=1e-6).y[:, -1] @ mode / (mode @ mode)

    assert_close(np.array(func.value_and_grad(cooled)(1.0)), np.exp(-0.1 * rate) * np.array([1, -0.1 * rate]), 1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "Euler"}, "method must be one of"),
        ({"t_eval": [0.5, 0.2]}, "must be in order"),
        ({"t_eval": [2.0]}, "within t_span"),
        ({"atol": [1e-6] * 3}, "atol must be one number or 2"),
        ({"min_step": 0.1}, "min_step is not built"),
        ({"fun": lambda t, y: y[:1] * np.ones(3)}, "must give 2 slopes"),
        ({"fun": lambda t, y: 1j * y}, "y0 must be complex"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        func.jit(lambda y0: solve_ivp(**{"fun": lambda t, y: -y, "t_span": (0, 1), "y0": y0} | options).y)(np.ones(2))


@slow
@pytest.mark.parametrize("mode", [func.jacfwd, func.jacrev])
def test_a_derivative_takes_the_steps_that_the_value_took(mode):
    """Here rounding alone sets the sizes of the steps, so a second run of the loop must round as the first did."""

    def sampled(p, rtol):
        times = np.geomspace(1e-2, 1e5, 30)
        return solve_ivp(robertson, (0, 1e5), [1, 0, 0], "Radau", times, args=(p,), rtol=rtol, atol=1e-4 * rtol).y[0]

    slopes = func.jit(mode(sampled))
    assert_close(slopes(np.ones(2), 1e-13), slopes(np.ones(2), 1e-10), 1e-8)


@pytest.mark.parametrize("end", [2.0, pytest.param(-2.0, marks=slow)])
@slow
def test_dense_output_at_times_in_any_order(end):
    times = end * np.array([0.75, 0, 1.5, 0.25, 1])

    def read(k):
        dense = solve_ivp(lambda t, y: -k * y, (0, end), [1.0, 2.0], dense_output=True, **TIGHT).sol
        return dense(k * times), dense(end / 4)

    (many, one), (slopes, _) = func.jvp(read, [np.float64(1)], [np.float64(1)])
    want = np.outer([1, 2], np.where(times / end <= 1, np.exp(-times), np.nan))
    np.testing.assert_allclose(many, want, rtol=1e-7)
    np.testing.assert_allclose(one, want[:, 3], rtol=1e-7)
    np.testing.assert_allclose(slopes, -2 * times * want, rtol=1e-6)


@slow
@pytest.mark.parametrize(
    "ramp",
    [lambda u: np.maximum(u, 0), lambda u: -np.minimum(0, -u), lambda u: np.clip(u, 0, 9), lambda u: (abs(u) + u) / 2],
)
def test_a_second_derivative_across_a_kink(ramp):
    assert func.hessian(lambda lag: last(lambda t, y: ramp(t - lag), 2.0, [0.0]))(0.5) == pytest.approx(1, rel=1e-7)


@slow
def test_a_guard_on_a_state_that_decays_to_its_kink():
    def drained(k):
        return solve_ivp(lambda t, y: [-k * np.maximum(y[0], 0), np.cos(t) + y[0]], (0, 60), [1, 0], rtol=1e-7).y[1, -1]

    assert func.grad(drained)(2.0) == pytest.approx(-0.25, rel=1e-4)


@slow
def test_a_sample_of_a_solve_over_no_time():
    def sample(times):
        return solve_ivp(lambda t, y: -3 * y, (0, times[0]), ONE, t_eval=times[1:]).y[0, 0]

    assert_close(func.grad(sample)(np.zeros(2)), np.array([0.0, -3.0]))
    assert func.hessian(sample)(np.zeros(2))[1, 1] == pytest.approx(9)
