"""Control problems of 100 stages, written with a Python loop and solved by IPOPT, with the same options.

The first call goes from the start to the answer. Each later one solves from the same guess for new parameters.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tools.bench.task import Task, Workload
from tools.bench.workloads.optimal_control import KNOT, STATES, shoot

_CHANGES = (1, 1.02, 0.98, 1.04, 0.96)  # The factors on the parameters, in turn.
_OPTIONS = {"print_level": 0, "sb": "yes", "mumps_mem_percent": 20}  # As staticad has them.


class Problem(NamedTuple):
    cost: Callable
    constraints: Callable
    guess: np.ndarray
    parameters: np.ndarray
    bounds: tuple
    constraint_bounds: tuple


def race_car(lib, stages):
    """The quickest lap under a speed limit. The unknowns are each knot's position, speed and throttle, and the time."""
    last = 3 * (stages + 1)

    def constraints(w, drag):
        def rate(x, throttle):
            return lib.stack([x[1], throttle - drag[0] * x[1]])

        h, gaps = w[last] / stages, []
        for start in range(0, 3 * stages, 3):
            x, u = w[start : start + 2], w[start + 2]
            k1 = rate(x, u)
            k2 = rate(x + h / 2 * k1, u)
            k3 = rate(x + h / 2 * k2, u)
            k4 = rate(x + h * k3, u)
            gaps.append(w[start + 3 : start + 5] - (x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)))
        return lib.concat([*gaps, w[1:last:3] - (1 - lib.sin(2 * np.pi * w[0:last:3]) / 2)])

    lower, upper = np.tile([-np.inf, -np.inf, 0], stages + 1), np.tile([np.inf, np.inf, 1], stages + 1)
    lower[:2] = upper[:2] = upper[-1] = 0
    lower[-3] = upper[-3] = 1
    return Problem(
        lambda w, drag: w[last],
        constraints,
        np.r_[np.tile([0, 1.0, 0], stages + 1), 1],
        np.ones(1),
        (np.r_[lower, 0], np.r_[upper, np.inf]),
        (np.r_[np.zeros(2 * stages), np.full(stages + 1, -np.inf)], 0),
    )


def flight(lib, stages):
    """A quadrotor's way to the origin, from the state that the parameters give, with bounded thrusts."""
    starts, size = range(0, KNOT * stages, KNOT), KNOT * stages + STATES
    hover = np.r_[np.zeros(STATES), np.full(KNOT - STATES, 9.81 / 4)]

    def cost(w, first):
        return sum(lib.sum((w[start : start + KNOT] - hover) ** 2) for start in starts)

    def constraints(w, first):
        gaps = [shoot(lib, w[start : start + KNOT]) - w[start + KNOT : start + KNOT + STATES] for start in starts]
        return lib.concat([w[:STATES] - first, *gaps])

    guess, first = np.resize(hover, size), np.r_[1, -1, 1, np.zeros(STATES - 3)]
    bounds = np.where(guess > 0, 0, -np.inf), np.where(guess > 0, 3, np.inf)
    return Problem(cost, constraints, guess, first, bounds, (0, 0))


def by_staticad(lib, problem):
    program = lib.interop.nlp(problem.cost, problem.guess, problem.constraints, (problem.parameters,))
    return lambda parameters: program.solve(problem.guess, problem.bounds, problem.constraint_bounds, (parameters,)).fun


def by_casadi(lib, problem):
    w, p = lib.SX.sym("w", problem.guess.size), lib.SX.sym("p", problem.parameters.size)
    parts = {"x": w, "p": p, "f": problem.cost(w, p), "g": problem.constraints(w, p)}
    solver = lib.nlpsol("solver", "ipopt", parts, {"print_time": False, "ipopt": _OPTIONS})
    limits = dict(zip(("lbx", "ubx", "lbg", "ubg"), (*problem.bounds, *problem.constraint_bounds), strict=True))
    return lambda parameters: float(solver(x0=problem.guess, p=parameters, **limits)["f"])


def solved(make, lib, stages):
    problem, changes = make(lib, stages), itertools.cycle(_CHANGES)
    solve = {"staticad": by_staticad, "casadi": by_casadi}[lib.name](lib, problem)
    return Task(lambda: solve(next(changes) * problem.parameters))


WORKLOADS = [
    Workload(name, "solvers", summary, lambda rng, stages: [stages], partial(solved, make), ["casadi"], size=100)
    for name, make, summary in [
        ("nlp_race_car", race_car, "IPOPT on a race car's lap, 100 stages in a Python loop"),
        ("nlp_flight", flight, "IPOPT on a quadrotor's flight, 100 stages in a Python loop"),
    ]
]
