"""A quadrotor's trajectory by multiple shooting. A knot is 12 states and 4 controls.

staticad and CasADi give the whole sparse matrix. JAX has it easier, and gives dense blocks by vmap.
"""

from functools import partial

import numpy as np

from tools.bench.task import Workload

STATES, KNOT = 12, 16


def quadrotor(lib, x, u):
    """The state is the position, the Euler angles, the velocity and the body's rates."""
    (sa, ca), (sb, cb), (sc, cc) = ((lib.sin(x[i]), lib.cos(x[i])) for i in (3, 4, 5))
    p, q, r, thrust = x[9], x[10], x[11], u[0] + u[1] + u[2] + u[3]
    turning = [p + (q * sa + r * ca) * sb / cb, q * ca - r * sa, (q * sa + r * ca) / cb]
    forces = [
        thrust * (ca * sb * cc + sa * sc) - 0.1 * x[6],
        thrust * (ca * sb * sc - sa * cc) - 0.1 * x[7],
        thrust * ca * cb - 9.81 - 0.1 * x[8],
    ]
    moments = [5 * (u[1] - u[3]) - 0.8 * q * r, 5 * (u[2] - u[0]) + 0.8 * p * r, 0.5 * (u[0] - u[1] + u[2] - u[3])]
    return lib.stack([x[6], x[7], x[8], *turning, *forces, *moments])


def shoot(lib, knot, steps=1):
    """The state at the end of an interval."""
    x, u, h = knot[:STATES], knot[STATES:], 0.03 / steps

    def rk4(x):
        k1 = quadrotor(lib, x, u)
        k2 = quadrotor(lib, x + h / 2 * k1, u)
        k3 = quadrotor(lib, x + h / 2 * k2, u)
        k4 = quadrotor(lib, x + h * k3, u)
        return x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    if steps > 1 and lib.name != "casadi":
        return lib.scan(lambda x, _: (rk4(x), None), x, None, length=steps)[0]
    for _ in range(steps):
        x = rk4(x)
    return x


def trajectory(rng, intervals):
    """The knots, the multipliers, and a vector by whose product the matrices are compared."""
    size = KNOT * (intervals + 1)
    return 0.2 * rng.normal(size=size), rng.normal(size=STATES * intervals), rng.normal(size=size)


def by_staticad(lib, knots, multipliers, probe, order, steps):
    def gaps(knots):
        rows = knots.reshape([-1, KNOT])
        return (lib.vmap(partial(shoot, lib, steps=steps))(rows[:-1]) - rows[1:, :STATES]).reshape([-1])

    if order == 1:
        task = lib.jit(lib.jacobian(gaps, sparse=True), knots)
    else:
        hessian = lib.hessian(lambda w, multipliers: lib.sum(w * w) + multipliers @ gaps(w), sparse=True)
        task = lib.jit(hessian, knots, multipliers)
    return task.comparing(lambda matrix: matrix @ probe)


def by_jax(lib, knots, multipliers, probe, order, steps):
    def block(knot, multipliers):
        if order == 1:
            return lib.jacfwd(partial(shoot, lib, steps=steps))(knot)
        return lib.hessian(lambda knot: multipliers @ shoot(lib, knot, steps))(knot)

    def blocks(knots, multipliers):
        return [lib.vmap(block)(knots.reshape([-1, KNOT])[:-1], multipliers.reshape([-1, STATES]))]

    def times_probe(results):
        rows = probe.reshape(-1, KNOT)
        products = np.einsum("kij,kj->ki", results[0], rows[:-1])
        return products - rows[1:, :STATES] if order == 1 else 2 * rows + np.vstack([products, np.zeros(KNOT)])

    return lib.jit(blocks, knots, multipliers).comparing(times_probe)


def by_casadi(lib, knots, multipliers, probe, order, steps):
    knot, w, m = lib.SX.sym("knot", KNOT), lib.MX.sym("w", knots.size), lib.MX.sym("m", multipliers.size)
    columns = w.reshape((KNOT, -1))
    ends = lib.function([knot], [shoot(lib, knot, steps)]).map(columns.shape[1] - 1)(columns[:, :-1])
    gaps = lib.vec(ends - columns[:STATES, 1:])
    matrix = lib.jacobian(gaps, w) if order == 1 else lib.hessian(lib.sumsqr(w) + lib.dot(m, gaps), w)[0]
    if lib.spelling != "C":  # What nlpsol's expand=True does.
        expanded = lib.Function("matrix", [w, m], [matrix]).expand()
        w, m = lib.SX.sym("w", knots.size), lib.SX.sym("m", multipliers.size)
        matrix = expanded(w, m)
    task = lib.buffered([w, m], [matrix], knots, multipliers)
    return task.comparing(lambda results: lib.sparse(matrix, results[0]) @ probe)


def derivatives(lib, *inputs, order, steps=1):
    """The Jacobian of the gaps between intervals, or the Hessian of the Lagrangian."""
    return {"staticad": by_staticad, "jax": by_jax, "casadi": by_casadi}[lib.name](lib, *inputs, order, steps)


def python_loop(lib, knots, *_):
    """The Jacobian again, written as CasADi's examples are. What counts here is the first call."""

    def gaps(w):
        starts = range(KNOT, knots.size, KNOT)
        return lib.concat([shoot(lib, w[start - KNOT : start]) - w[start : start + STATES] for start in starts])

    if lib.name == "staticad":
        return lib.jit(lib.jacobian(gaps, sparse=True), knots).comparing(lambda matrix: matrix @ knots)
    w = lib.SX.sym("w", knots.size)
    jacobian = lib.jacobian(gaps(w), w)
    return lib.buffered([w], [jacobian], knots).comparing(lambda results: lib.sparse(jacobian, results[0]) @ knots)


WORKLOADS = [
    Workload(
        "ocp_jac",
        "small",
        "sparse Jacobian of a quadrotor's 100 shooting intervals",
        trajectory,
        partial(derivatives, order=1),
        ["jax", "casadi", "casadi:C"],
        size=100,
    ),
    Workload(
        "ocp_hess",
        "small",
        "sparse Hessian of a quadrotor's 100 shooting intervals",
        trajectory,
        partial(derivatives, order=2),
        ["jax", "casadi", "casadi:C"],
        size=100,
    ),
    Workload(
        "ocp_hess_scan",
        "small",
        "that Hessian with 4 steps of `scan` in each interval",
        trajectory,
        partial(derivatives, order=2, steps=4),
        ["jax", "casadi:C"],
        size=100,
    ),
    Workload(
        "ocp_python_loop",
        "small",
        "that Jacobian with a Python loop over 20 intervals",
        trajectory,
        python_loop,
        ["casadi"],
        size=20,
    ),
]
