"""Fit the four rates of the Lotka-Volterra equations to a trajectory, by differentiating through the solver.

prey' = a prey - b prey predators,   predators' = d prey predators - c predators

The observations come from SciPy's own solver, so the fit must recover the rates that they were made with.
"""

import numpy as np
import scipy.integrate
import scipy.optimize

from staticad import func
from staticad.scipy.integrate import solve_ivp

TRUE_RATES = np.array([1.1, 0.4, 0.9, 0.3])
START, TIMES = np.array([4.0, 1.0]), np.linspace(0, 6, 61)


def velocity(t, y, rates):
    (prey, predators), (a, b, c, d) = y, rates
    return [prey * (a - b * predators), predators * (d * prey - c)]


def main():
    observed = scipy.integrate.odeint(velocity, START, TIMES, (TRUE_RATES,), rtol=1e-11, atol=1e-11, tfirst=True).T

    def loss(log_rates):
        found = solve_ivp(velocity, (0, 6), START, t_eval=TIMES, args=(np.exp(log_rates),), rtol=1e-9, atol=1e-9)
        return np.mean(np.log(found.y / observed) ** 2)

    guess = np.log([1.0, 0.5, 1.0, 0.5])
    fit = scipy.optimize.minimize(func.jit(func.value_and_grad(loss)), guess, jac=True, tol=1e-8)
    rates = np.exp(fit.x)
    print(f"fitted {rates.round(6)} in {fit.nfev} solves; the true rates are {TRUE_RATES}")
    print(f"largest relative error: {np.abs(rates / TRUE_RATES - 1).max():.2e}")


if __name__ == "__main__":
    main()
