"""Fit the four rates of the Lotka-Volterra equations to a trajectory, by differentiating through an RK4 solver.

prey' = a prey - b prey predators,   predators' = d prey predators - c predators

The observations come from SciPy's adaptive solver, so the fit must recover the rates that they were made with.
"""

import numpy as np
import scipy.integrate
import scipy.optimize

import staticad as sd
from staticad import func

TRUE_RATES = np.array([1.1, 0.4, 0.9, 0.3])
START = np.array([4.0, 1.0])
STEP, STEPS = 0.02, 300


def velocity(y, rates):
    (prey, predators), (a, b, c, d) = y, rates
    return sd.stack([prey * (a - b * predators), predators * (d * prey - c)])


def trajectory(rates):
    def rk4(y, _):
        k1 = velocity(y, rates)
        k2 = velocity(y + STEP / 2 * k1, rates)
        k3 = velocity(y + STEP / 2 * k2, rates)
        k4 = velocity(y + STEP * k3, rates)
        y = y + STEP / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        return y, y

    return sd.scan(rk4, START, length=STEPS)[1]


def main():
    times = STEP * np.arange(1, STEPS + 1)
    observed = scipy.integrate.odeint(lambda y, t: velocity(y, TRUE_RATES), START, [0, *times], rtol=1e-11)[1:]

    def loss(log_rates):
        return sd.mean(sd.log(trajectory(sd.exp(log_rates)) / observed) ** 2)

    guess = np.log([1.0, 0.5, 1.0, 0.5])
    fit = scipy.optimize.minimize(func.jit(func.value_and_grad(loss)), guess, jac=True, tol=1e-8)
    rates = np.exp(fit.x)
    print(f"fitted {rates.round(6)} in {fit.nfev} solves; the true rates are {TRUE_RATES}")
    print(f"largest relative error: {np.abs(rates / TRUE_RATES - 1).max():.2e}")


if __name__ == "__main__":
    main()
