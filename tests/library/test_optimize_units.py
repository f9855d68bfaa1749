"""Roots and fits in the units that problems come in: each unknown and each equation has a size of its own."""

import numpy as np
import pytest
import scipy.optimize

from staticad import func
from staticad.scipy import optimize

slow = pytest.mark.exhaustive


@pytest.mark.parametrize("start", [0.4, pytest.param(0.3, marks=slow)])
def test_a_large_unknown_does_not_end_the_search_for_a_small_one(start):
    def potential(density):
        return optimize.root(lambda x: [x[0] - density, 1e10 * np.exp(x[1] / 0.025) - x[0]], [1e16, start]).x[1]

    np.testing.assert_allclose(func.value_and_grad(potential)(1e16), [0.025 * np.log(1e6), 0.025 / 1e16], rtol=1e-12)


@slow
def test_a_trace_of_one_ion_is_found_beside_much_of_another():
    def hydroxide(acid):
        return optimize.fsolve(lambda c: [c[0] - c[1] - acid, c[0] * c[1] - 1e-14], [1.0, 1e-3])[1]

    np.testing.assert_allclose(func.value_and_grad(hydroxide)(0.1), [1e-13, -1e-12], rtol=1e-9)


@slow
@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_flows_and_pressures_of_a_network(method):
    resistances = np.array([1e8, 2e8, 3e8])

    def balances(x, feed):
        drops = np.stack([feed, 6e5, 2e5]) - x[3]
        return np.append(drops - resistances * x[:3] * abs(x[:3]), x[:3].sum())

    def net_flow(pressure):
        drops = np.array([9e5, 6e5, 2e5]) - pressure
        return np.sum(np.sign(drops) * np.sqrt(abs(drops) / resistances))

    found = func.jit(lambda feed: optimize.root(balances, [0.01, 0.01, -0.01, 5e5], (feed,), method))(9e5)
    assert found.success and found.x[3] == pytest.approx(scipy.optimize.brentq(net_flow, 2e5, 9e5), rel=1e-7)


@slow
@pytest.mark.parametrize("span", [60, 3600])
def test_a_line_in_unix_time(span):
    t = 1.7e9 + np.linspace(0, span, 50)
    y = 20 + np.linspace(0, 1, 50) + np.sin(np.arange(50.0) ** 2) / 20
    fit = func.jit(lambda y: optimize.least_squares(lambda c: c[0] * t + c[1] - y, [1.0, 1.0]))(y)
    assert fit.success and fit.x[0] == pytest.approx(np.polyfit(t - t[0], y, 1)[0], rel=1e-6)


@slow
def test_the_covariance_of_a_line_in_tiny_units():
    x = np.linspace(1, 2, 20)
    y = x + np.sin(np.arange(20.0) ** 2) / 20
    _, covariance = func.jit(lambda y: optimize.curve_fit(lambda q, a, b: a * q + b, 1e-19 * x, y))(y)
    np.testing.assert_allclose(covariance, np.polyfit(1e-19 * x, y, 1, cov=True)[1], rtol=1e-8)


def test_a_cubic_in_the_year():
    years = np.arange(1990.0, 2021)
    y = np.sin(years) + (years - 2000) ** 2 / 100
    fit = func.jit(lambda y: optimize.least_squares(lambda c: np.polyval(c, years) - y, np.zeros(4)))(y)
    assert fit.success and fit.x[0] == pytest.approx(np.polyfit(years - 2005, y, 3)[0], rel=1e-6)


@slow
@pytest.mark.parametrize("unit", [1, 1e15])
def test_a_fine_beam_has_its_derivative(unit):
    n = 2000

    def sag(load):
        def residual(u):
            bent = np.diff(np.pad(np.diff(np.pad(u, 1), 2), 1), 2) * (n + 1.0) ** 4
            return (bent - load) * np.where(np.arange(n) < n // 2, unit, 1)

        return optimize.root(residual, np.zeros(n)).x[n // 2]

    assert func.grad(sag)(2.0) == pytest.approx(5 / 384, rel=1e-4)


@slow
def test_a_step_that_overshoots_an_exponential_is_not_taken():
    starts = np.linspace(-3, 3, 13)
    found = func.vmap(lambda start: optimize.root(lambda x: np.exp(x) - 300, start).x[0])(starts)
    np.testing.assert_allclose(found, np.log(300), rtol=1e-12)


@slow
def test_a_large_term_does_not_make_a_root():
    def solved(gap):
        return optimize.root(lambda x: [x[0] - 1e9, x[0] + np.exp(x[1]) - 1e9 - gap], [1e9, 2.0])

    found = func.vmap(solved)(np.array([2.0, -2.0]))
    assert found.success.tolist() == [True, False] and found.x[0, 1] == pytest.approx(np.log(2), rel=1e-6)
