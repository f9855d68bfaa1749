"""Derivatives through loops. `ode_chain` and `saddle` follow the descriptions of the GradBench suite."""

from functools import partial

import numpy as np

from tools.bench.task import Workload
from tools.bench.workloads.networks import layers, mlp, normal, training_step


def pendulum_inputs(rng, steps, count=4):
    return rng.normal(size=count) * 0.3, rng.random(3) + 0.5, steps


def pendulum_step(lib, constants, h, q, w):
    """RK4 on a ring of damped, coupled pendulums with angles q and rates w."""

    def acceleration(q, w):
        return -constants[0] * lib.sin(q) - constants[1] * w + constants[2] * (lib.roll(q, 1, 0) - q)

    a1 = acceleration(q, w)
    w2 = w + h / 2 * a1
    a2 = acceleration(q + h / 2 * w, w2)
    w3 = w + h / 2 * a2
    a3 = acceleration(q + h / 2 * w2, w3)
    w4 = w + h * a3
    a4 = acceleration(q + h * w3, w4)
    return q + h / 6 * (w + 2 * w2 + 2 * w3 + w4), w + h / 6 * (a1 + 2 * a2 + 2 * a3 + a4)


def pendulum_energy(lib, angles, constants, steps, wrap=lambda step: step):
    """After ten units of time. `wrap` is applied to the step."""

    def step(state, _):
        return pendulum_step(lib, constants, 10 / steps, *state), None

    (q, w), _ = lib.scan(wrap(step), (angles, angles * 0), None, length=steps)
    return lib.sum(q * q + w * w)


def pendulum_by_casadi(lib, angles, constants, steps):
    """The virtual machine gets the steps unrolled, and the C compiler a loop."""
    count = angles.size
    state, p = lib.SX.sym("state", 2 * count), lib.SX.sym("p", 3)
    step = lib.function([state, p], [lib.vcat(pendulum_step(lib, p, 10 / steps, state[:count], state[count:]))])
    symbols = lib.MX if lib.spelling == "C" else lib.SX
    q, p = symbols.sym("q", count), symbols.sym("p", 3)
    energy = lib.sumsqr(step.fold(steps)(lib.vertcat(q, q * 0), p))
    gradient = lib.gradient(energy, lib.vertcat(q, p))
    return lib.buffered([q, p], [gradient[:count], gradient[count:]], angles, constants, optimization="-O2")


def pendulum(lib, angles, constants, steps):
    energy = partial(pendulum_energy, lib, steps=steps)
    if lib.name == "staticad":
        return lib.graph(lambda *xs: lib.gradients(energy(*xs), list(xs)), angles, constants)
    if lib.name == "jax":
        return lib.jit(lib.grad(energy, (0, 1)), angles, constants)
    return pendulum_by_casadi(lib, angles, constants, steps)


def ode_chain(lib, rates, steps=100):
    def final(rates):
        h = 2 / steps

        def velocity(y):
            return lib.concat([rates[:1], rates[1:] * y[:-1]])

        def step(y, _):
            a = velocity(y)
            b = velocity(y + h / 2 * a)
            c = velocity(y + h / 2 * b)
            return y + h / 6 * (a + 2 * b + 2 * c + velocity(y + h * c)), None

        y = lib.scan(step, lib.zeros_like(rates), None, length=steps)[0]
        return y[-1] + y[5]  # The gradient of y[-1] alone underflows, and would check nothing.

    return lib.resident(lib.grad(final), rates)


def filled_table(lib, first_row, rows):
    def step(table, i):
        if lib.name == "jax":
            return table.at[i].set(lib.sin(table[i - 1])), None
        table[i] = lib.sin(table[i - 1])
        return table, None

    def last_row(first_row):
        table = lib.concat([first_row[None], np.zeros((rows - 1, first_row.shape[0]))])
        return lib.sum(lib.scan(step, table, np.arange(1, rows))[0][-1])

    return lib.resident(lib.grad(last_row), first_row)


def argmin(lib, derivative, f, start):
    """Descent whose rate doubles after ten successes and halves after a failure, until slope or move is tiny."""
    slope_at = derivative(f)

    def going(x, value, slope, rate, streak):
        steepness = lib.sqrt(lib.sum(slope * slope))
        return (steepness > 1e-5) & (rate * steepness > 1e-5)

    def step(x, value, slope, rate, streak):
        trial = x - rate * slope
        reached = f(trial)
        return lib.cond(
            reached < value,
            lambda: [trial, reached, slope_at(trial), lib.where(streak == 9, 2 * rate, rate), (streak + 1) % 10],
            lambda: [x, value, slope, rate / 2, 0 * streak],
        )

    state = [start, f(start), slope_at(start), lib.constant(np.array(1e-5)), lib.constant(np.array(0))]
    return lib.while_loop(going, step, state)[0]


def saddle(lib, start):
    """The outer derivative is in forward mode, since JAX cannot reverse a while loop."""

    def payoff(x, y):
        return lib.sum(x * x) - lib.sum(y * y)

    def solve(start):
        def best_reply(derivative, x):
            return argmin(lib, derivative, lambda y: -payoff(x, y), start)

        x = argmin(lib, lib.jacfwd, lambda x: payoff(x, best_reply(lib.grad, x)), start)
        return lib.concat([x, best_reply(lib.jacfwd, x)])

    return lib.resident(solve, start)


DORMAND_PRINCE = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
ERROR_WEIGHTS = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
MOST_ATTEMPTS = 6  # What the slowest trajectory needs at the workload's own size.


def neural_ode_inputs(rng, count):
    network = [(2 * weight, 2 * bias) for weight, bias in layers(rng, 2, 64, 64, 2, dtype="float64")]
    return network, normal(rng, count, 2, dtype="float64"), normal(rng, count, 2, dtype="float64")


def combination(weights, stages):
    return sum(weight * stage for weight, stage in zip(weights, stages, strict=True) if weight)


def adaptive_solution(lib, velocity, y):
    """At time 1. JAX cannot reverse a while loop, so it gets a masked scan that is just long enough."""

    def running(t, *_):
        return t < 1 - 1e-12

    def attempt(t, h, y, first_stage):
        h, stages = lib.minimum(h, 1.0 - t), [first_stage]
        for weights in DORMAND_PRINCE:
            new = y + h * combination(weights, stages)
            stages.append(velocity(new))
        errors = h * combination(ERROR_WEIGHTS, stages) / (1e-5 + 1e-5 * lib.abs(new))
        error = lib.sqrt(lib.mean(lib.detach(errors) ** 2)) + 1e-10
        ok, next_h = error <= 1, h * lib.clip(0.9 * error**-0.2, 0.2, 5.0)
        return [lib.where(ok, t + h, t), next_h, lib.where(ok, new, y), lib.where(ok, stages[-1], first_stage)]

    def masked_attempt(state, _):
        return [lib.where(running(*state), new, old) for new, old in zip(attempt(*state), state, strict=True)], None

    state = [lib.zeros_like(y[0]), lib.zeros_like(y[0]) + 0.1, y, velocity(y)]
    if lib.name == "jax":
        return lib.scan(masked_attempt, state, None, length=MOST_ATTEMPTS)[0][2]
    return lib.while_loop(running, attempt, state)[2]


def neural_ode(lib, *inputs):
    def loss(network, starts, targets):
        solve = partial(adaptive_solution, lib, lambda y: mlp(network, y, lib.tanh))
        return lib.mean((lib.vmap(solve)(starts) - targets) ** 2)

    return training_step(lib, loss, *inputs)


WORKLOADS = [
    Workload(
        "pendulum",
        "race",
        "gradient through 2,000 RK4 steps of 4 pendulums",
        pendulum_inputs,
        pendulum,
        ["jax", "casadi", "casadi:C"],
        size=2000,
    ),
    Workload("saddle", "small", "a saddle point by nested gradient descent", lambda rng: [np.ones(2)], saddle),
    Workload(
        "filled_table",
        "small",
        "gradient through a loop that fills a table of 4,000 rows",
        lambda rng, rows: (rng.random(8), rows),
        filled_table,
        size=4000,
    ),
    Workload(
        "ode_chain",
        "large",
        "gradient through 100 RK4 steps of a chain of 100,000",
        lambda rng, count: [rng.random(max(6, count))],
        ode_chain,
        size=100_000,
    ),
    Workload(
        "neural_ode",
        "kept",
        "training step through an adaptive solver, 64 trajectories",
        neural_ode_inputs,
        neural_ode,
        size=64,
    ),
]
