"""Jumps, kinks and pulses in an ODE: each derivative is that of the closed form, or NaN with a message."""

import numpy as np
import pytest

import staticad as sd
from staticad import func
from staticad.control import cond, while_loop
from staticad.nn import functional
from staticad.scipy.integrate import solve_ivp
from staticad.scipy.optimize import brentq

slow = pytest.mark.exhaustive
P, LAGS = 0.7, np.linspace(0.1, 1.9, 100)


def names(cases, quick=1):
    return pytest.mark.parametrize(
        "name", [pytest.param(n, marks=slow) if i >= quick else n for i, n in enumerate(cases)]
    )


def derivatives(slope, order=1, rtol=1e-9, **options):
    """Of `y(2)` by `p`, from the first on; and the result."""

    def solved(p):
        found = solve_ivp(lambda t, y: slope(t, y[0], p), (0, 2), [0.0], rtol=rtol, atol=rtol / 100, **options)
        return found.y[0, -1], found

    def pushed(p):
        _, first, found = func.jvp(solved, [p], [np.float64(1)], has_aux=True)
        return first, found

    if order == 1:
        return func.grad(solved, has_aux=True)(P)
    return func.jvp(pushed, [np.float64(P)], [np.float64(1)], has_aux=True)


def periods(t, length):
    return while_loop(lambda n: (n + 1) * length < t, lambda n: n + 1, [0.0])[0]


def heron(a):
    return while_loop(lambda x: abs(x * x - a) > 1e-9, lambda x: (x + a / x) / 2, [a])[0]


@func.custom_jvp
def step(x):
    return np.where(x > 0, 1.0, 0.0)


step.defjvps(lambda t, y, x: 0 * t)


@func.custom_vjp
def ramp(x):
    return np.maximum(x, 0)


ramp.defvjp(lambda x: (ramp(x), x), lambda x, g: (g * (x > 0),))


def in_python(function, slope):
    return lambda x: sd.static.py_func(function, x, x, lambda x, y, g: g * slope(x))


RIGHT = {
    "gradient of relu": (lambda t, y, p: func.grad(lambda x: functional.relu(x - p))(t), -1),
    "gradient of max": (lambda t, y, p: func.grad(lambda x: np.stack([x, p * p]).max())(t), -2 * P),
    "equal to the largest": (lambda t, y, p: 1.0 * (np.stack([t, p]).max() == t), -1),
    "argsort": (lambda t, y, p: np.argsort(np.stack([t, p, 2 * p * p])) @ np.array([1.0, 10, 0]), 9 - 80 * P),
    "wrapped angle": (lambda t, y, p: np.arctan2(np.sin(3 * t + p), np.cos(3 * t + p)), 2 - 2 * np.pi / 3),
    "in float32": (lambda t, y, p: np.cos(300 * t) + ((t + 1000).astype(np.float32) > p + 1000), -1),
    "loop over the time alone": (lambda t, y, p: p * periods(t, 0.9) * (t > p), 1.3),
    "smooth loop": (lambda t, y, p: heron(p + t), np.sqrt(2 + P) - np.sqrt(P)),
    "smooth root": (lambda t, y, p: brentq(lambda x: x * x - p - t, 0, 9), np.sqrt(2 + P) - np.sqrt(P)),
    "smooth call": (lambda t, y, p: in_python(np.exp, np.exp)(p - t), np.exp(P) - np.exp(P - 2)),
    "custom rule at rest": (
        lambda t, y, p: (ramp(p) - P) * np.sin(20 * t) - 30 * ramp(y + 1) + 30,
        (30 * np.sin(40) - 20 * np.cos(40)) / 1300,
    ),
}


@names(RIGHT)
def test_a_first_derivative_is_right(name):
    slope, want = RIGHT[name]
    got, found = derivatives(slope)
    assert got == pytest.approx(want, rel=1e-6)
    assert "successfully" in found.message


UNLOCATED = {
    "call": (lambda t, y, p: in_python(lambda x: 1.0 * (x > 0), np.zeros_like)(t - p), 2 - P),
    "loop": (lambda t, y, p: periods(t, p), 4 - 3 * P),
    "loop in a comparison": (lambda t, y, p: 1.0 * (periods(t, p) + t / 10 > 1.5), 2 - 2 * P),
    "small jump in a rule": (lambda t, y, p: step(t - p) / 250 + np.cos(t), (2 - P) / 250 + np.sin(2)),
    "many gradients": (lambda t, y, p: func.grad(lambda x: np.maximum(x - p * LAGS, 0).mean())(t), 2 - P),
    "direction": (lambda t, y, p: (t - p) / np.linalg.norm(np.stack([t - p, 0 * t])), 2 - 2 * P),
}


@names(UNLOCATED)
def test_a_jump_that_is_not_located_makes_the_derivative_nan(name):
    slope, value = UNLOCATED[name]
    got, found = derivatives(slope, rtol=1e-3 if "small" in name else 1e-8)
    assert np.isnan(got) and found.success and "cannot locate" in found.message
    assert found.y[0, -1] == pytest.approx(value, abs=1e-2 if "small" in name else 1e-5)


def ramps(t, y, p):
    return np.maximum(t - p * LAGS, 0).mean()


@slow
@pytest.mark.parametrize(
    ("slope", "options", "first", "second"),
    [
        (lambda t, y, p: np.sort(np.stack([t, p, 5.0]))[1], {}, P, 1),
        (lambda t, y, p: functional.leaky_relu(t - p, 0.1), {"method": "Radau"}, 0.9 * P - 2, 0.9),
        (ramps, {"max_kinks": 100}, np.mean(LAGS * (P * LAGS - 2)), np.mean(LAGS**2)),
        (ramps, {}, np.mean(LAGS * (P * LAGS - 2)), np.nan),
        (lambda t, y, p: ramp(t - p), {}, P - 2, np.nan),
        (lambda t, y, p: step(t - p), {}, np.nan, np.nan),
    ],
    ids=["sort", "leaky_relu", "many, located", "many", "custom kink", "custom jump"],
)
def test_a_second_derivative_is_right_or_nan(slope, options, first, second):
    *got, found = derivatives(slope, 2, **options)
    np.testing.assert_allclose(got, [first, second], rtol=1e-5)
    assert ("max_kinks" in found.message) == np.isnan(second)


@slow
def test_a_jump_spoils_only_the_rows_that_meet_it():
    def end(p):
        return solve_ivp(lambda t, y: step(t - p) + p, (0, 2), [0.0]).y[0, -1]

    np.testing.assert_allclose(func.vmap(func.grad(end))(np.array([1.0, 3.0])), [np.nan, 2])


PULSES = {
    "square": (lambda t, y, p: 1.0 * ((t - 1.3) ** 2 < 1e-8 * p), 1e-4 / np.sqrt(P)),
    "of the state": (lambda t, y, p: 1 + ((y - 1.3) ** 2 < 1e-4 * p), 5e-3 / np.sqrt(P)),
    "distance": (lambda t, y, p: 1.0 * (np.hypot(t - 1.3, 0) < 1e-3 * p), 2e-3),
    "crests": (lambda t, y, p: 1.0 * (np.sin(10 * t) > 1 - 1e-6 * p), 6e-7 / np.sqrt(1 - (1 - 1e-6 * P) ** 2)),
    "grazes": (lambda t, y, p: p * (np.cos(9 * t) <= 1) * ((t - 1) ** 2 >= 0) * (t**5 >= 0), 2),
}


@names(PULSES)
def test_a_short_pulse_is_found_at_the_default_tolerance(name):
    slope, want = PULSES[name]
    assert derivatives(slope, rtol=1e-3, max_steps=500)[0] == pytest.approx(want, rel=1e-6)


@slow
def test_an_event_that_crosses_twice_within_a_step():
    times = func.jit(
        lambda p: solve_ivp(lambda t, y: 1, (0, 2), [0.0], events=lambda t, y: (y[0] - 1.3) ** 2 - p).t_events
    )
    np.testing.assert_allclose(times(1e-4)[0][:3], [1.29, 1.31, np.nan])


@slow
def test_an_event_that_a_switch_sets_off_has_the_time_of_the_switch():
    def time(p):
        return solve_ivp(lambda t, y: 1, (0, 2), [0.0], events=lambda t, y: (t > p) + y[0] / 10 - 0.5).t_events[0][0]

    assert func.grad(time)(P) == pytest.approx(1)


@slow
def test_a_program_with_switches_and_a_root_is_saved(tmp_path, monkeypatch):
    def end(p):
        def slope(t, y):
            return cond(t > p, lambda: 1.0 * (t > 2 * p), lambda: 0.0) + brentq(lambda x: x - p, -9, 9)

        return solve_ivp(slope, (0, 2), [0.0], "RK23").y[0, -1]

    monkeypatch.setenv("STATICAD_ENGINE", "numpy")
    program, executor, path = sd.Program(), sd.Executor(), str(tmp_path / "model")
    with sd.program_guard(program):
        p = sd.data("p", [], "float64")
        slope = sd.autograd.grad(end(p) + p, p)
    sd.static.save_inference_model(path, [p], [slope], executor, program=program)
    loaded, _, fetches = sd.static.load_inference_model(path, executor)
    assert executor.run(loaded, {"p": P}, fetches)[0] == pytest.approx(1)


@pytest.mark.parametrize("method", ["RK45", pytest.param("DOP853", marks=slow), pytest.param("Radau", marks=slow)])
def test_a_derivative_that_arises_at_a_switch_is_accurate_though_the_state_stays_at_rest(method):
    def position(lag):
        def slope(t, y):
            return [y[1], np.where(t > 1, 1.0, 0.0) - np.where(t > lag, 1.0, 0.0) - y[0]]

        return solve_ivp(slope, (0, 20), [0.0, 0.0], method, rtol=1e-8, atol=1e-10).y[0, -1]

    np.testing.assert_allclose(func.grad(position)(1.0), np.sin(19), rtol=1e-5)


@slow
def test_the_derivative_by_the_width_of_a_pulse_that_is_below_atol():
    def level(width):
        return solve_ivp(lambda t, y: np.where((t > 1) & (t < 1 + width), 1.0, 0.0) - y, (0, 6), [0.0], rtol=1e-8).y[
            0, -1
        ]

    np.testing.assert_allclose(func.grad(level)(1e-7), np.exp(-5), rtol=1e-3)


POLES = {  # The slope's derivative is infinite where it meets its switch.
    "root that ends": (lambda t, y, p: np.sqrt(np.maximum(p - t, 0)), np.sqrt(P)),
    "root that starts": (lambda t, y, p: np.sqrt(np.maximum(t - p - 0.03, 0)), -np.sqrt(1.97 - P)),
    "clipped arccos": (lambda t, y, p: np.arccos(np.clip(t - p, -1, 1)), np.arccos(-P)),
    "root written twice": (lambda t, y, p: 2 * np.sqrt(np.maximum(p - y, 0)) + 2 * np.sqrt(np.maximum(p - y, 0)), 1),
    "tank that runs dry": (lambda t, y, p: 4 * np.sqrt(np.maximum(p - y, 0)), 1),
}


@names(POLES)
@pytest.mark.parametrize(("rtol", "error"), [(1e-3, 0.03), pytest.param(1e-6, 1e-4, marks=slow)])
def test_a_derivative_across_a_pole(name, rtol, error):
    slope, want = POLES[name]
    assert derivatives(slope, rtol=rtol)[0] == pytest.approx(want, rel=error)


@slow
@pytest.mark.parametrize(("power", "want"), [(0.5, np.sqrt(P)), (0.1, np.nan)])
def test_a_tolerance_that_a_pole_cannot_meet_does_not_end_the_solve(power, want):
    got, found = derivatives(lambda t, y, p: np.maximum(p - t, 0) ** power, rtol=1e-11)
    np.testing.assert_allclose(got, want, rtol=1e-6)
    assert found.y[0, -1] == pytest.approx(P ** (power + 1) / (power + 1), rel=1e-9)
    assert ("too steep" in found.message) == np.isnan(want)


@slow
@pytest.mark.parametrize("method", ["RK45", "Radau"])
def test_the_time_at_which_a_tank_is_empty_has_a_derivative_only_if_it_drains_to_the_end(method):
    def empty(t, y):
        return y[0]

    def time(rate, least):
        def slope(t, y):
            return np.where(y > 0, -rate * (np.sqrt(y) + least), 0.0)

        return solve_ivp(slope, (0, 9), [1.0], method, events=empty, rtol=1e-8, atol=1e-10).t_events[0][0]

    empty.terminal = True
    times, slopes = func.vmap(func.value_and_grad(time), (None, 0))(1.0, np.array([0.0, 1.0]))
    np.testing.assert_allclose(times, [2, 2 - 2 * np.log(2)], rtol=1e-5)
    np.testing.assert_allclose(slopes, [np.nan, -times[1]], rtol=1e-4)
