"""The dynamics of an arm of seven links, in Featherstone's 6 x 6 algebra."""

from functools import partial

import numpy as np

from tools.bench.task import Workload

LINKS = 7


def skew(v):
    return np.array([[0, -v[2], v[1]], [v[2], 0, -v[0]], [-v[1], v[0], 0]])


class Arm:
    def __init__(self, lib):
        self.lib, rng = lib, np.random.default_rng(1)
        self.mounts, self.inertias = [], []
        for i in range(LINKS):
            turn = np.array([[1, 0, 0], [0, 0, (-1) ** i], [0, -((-1) ** i), 0]], float)
            offset, mass, centre = skew(0.2 * rng.normal(size=3)), 1 + rng.random(), skew(0.1 * rng.normal(size=3))
            spin = np.diag(0.05 + 0.1 * rng.random(3)) + mass * centre @ centre.T
            self.mounts.append(self.constant(np.block([[turn, np.zeros((3, 3))], [-turn @ offset, turn]])))
            self.inertias.append(self.constant(np.block([[spin, mass * centre], [mass * centre.T, mass * np.eye(3)]])))

    def constant(self, array):
        """CasADi is told which entries are zero."""
        return self.lib.sparsify(self.lib.DM(array)) if self.lib.name == "casadi" else array

    def transforms(self, angles):
        parts = np.diag([1.0, 1, 0]), -skew([0, 0, 1.0]), np.diag([0, 0, 1.0])
        by_cos, by_sin, fixed = (self.constant(np.kron(np.eye(2), part)) for part in parts)
        return [
            (self.lib.cos(angles[i]) * by_cos + self.lib.sin(angles[i]) * by_sin + fixed) @ mount
            for i, mount in enumerate(self.mounts)
        ]

    def torques(self, angles, rates, accelerations):
        """The recursive Newton-Euler algorithm."""
        lib, cross, axis = self.lib, self.lib.cross, self.constant(np.eye(6)[2])
        v, a = self.constant(np.zeros(6)), self.constant(np.array([0, 0, 0, 0, 0, 9.81]))
        transforms, forces = self.transforms(angles), []
        for i, inertia in enumerate(self.inertias):
            joint = axis * rates[i]
            v = transforms[i] @ v + joint
            coriolis = lib.concat([cross(v[:3], joint[:3]), cross(v[3:], joint[:3])])
            a = transforms[i] @ a + axis * accelerations[i] + coriolis
            h = inertia @ v
            forces.append(inertia @ a + lib.concat([cross(v[:3], h[:3]) + cross(v[3:], h[3:]), cross(v[:3], h[3:])]))
        for i in reversed(range(1, LINKS)):
            forces[i - 1] = forces[i - 1] + transforms[i].T @ forces[i]
        return lib.stack([force[2] for force in forces])

    def accelerations(self, angles, rates, torques):
        """By the mass matrix of the composite rigid bodies."""
        transforms, composites = self.transforms(angles), list(self.inertias)
        for i in reversed(range(1, LINKS)):
            composites[i - 1] = composites[i - 1] + transforms[i].T @ composites[i] @ transforms[i]
        mass = [[None] * LINKS for _ in range(LINKS)]
        for i in range(LINKS):
            force = composites[i][:, 2] + 0 * angles[0]  # The last link's would otherwise be a NumPy array.
            mass[i][i] = force[2]
            for j in reversed(range(i)):
                force = transforms[j + 1].T @ force
                mass[i][j] = mass[j][i] = force[2]
        return self.lib.solve(self.lib.matrix(mass), torques - self.torques(angles, rates, np.zeros(LINKS)))


def states(rng, *batch):
    return [rng.normal(size=(*batch, 3 * LINKS))]


def jacobians(dynamics, lib, values):
    arm, batched = Arm(lib), values.ndim == 2

    def function(state):
        return dynamics(arm, state[:LINKS], state[LINKS : 2 * LINKS], state[2 * LINKS :])

    if lib.name != "casadi":
        jacobian = lib.vmap(lib.jacfwd(function)) if batched else lib.jacfwd(function)
        return lib.jit(lambda values: [jacobian(values)], values)
    state = lib.SX.sym("state", 3 * LINKS)
    jacobian = lib.densify(lib.jacobian(function(state), state).T)
    if not batched:
        return lib.buffered([state], [jacobian], values)
    batch = lib.MX.sym("batch", 3 * LINKS, len(values))
    return lib.buffered([batch], [lib.function([state], [jacobian]).map(len(values))(batch)], values)


WORKLOADS = [
    Workload(
        "arm_rnea_jac",
        "small",
        "Jacobian of a 7-link arm's inverse dynamics",
        states,
        partial(jacobians, Arm.torques),
        ["jax", "casadi", "casadi:C"],
    ),
    Workload(
        "arm_fd_jac",
        "small",
        "Jacobian of a 7-link arm's forward dynamics",
        states,
        partial(jacobians, Arm.accelerations),
        ["jax", "casadi", "casadi:C"],
    ),
    Workload(
        "arm_rnea_jac_x1000",
        "small",
        "1,000 Jacobians of a 7-link arm's inverse dynamics",
        states,
        partial(jacobians, Arm.torques),
        ["jax", "casadi:C"],
        size=1000,
    ),
]
