"""One more program from each field: a robot, a mesh, a graph, a stencil and a loop."""

import itertools
from functools import partial

import numpy as np

from tools.bench.task import Workload
from tools.bench.workloads.networks import normal, uniform

# The twist, length and offset of each joint of an industrial arm.
JOINTS = [(np.pi / 2, 0, 0.09), (0, -0.43, 0), (0, -0.39, 0), (np.pi / 2, 0, 0.11), (-np.pi / 2, 0, 0.09), (0, 0, 0.08)]
STATES, STEPS = 6, 150


def poses(rng, count):
    return rng.normal(size=(count, len(JOINTS))), rng.normal(size=(count, 3))


def tool_error(lib, angles, goal):
    frame = np.eye(4)
    for i, (twist, length, offset) in enumerate(JOINTS):
        c, s, ct, st = lib.cos(angles[i]), lib.sin(angles[i]), round(np.cos(twist)), round(np.sin(twist))
        zero = 0 * c
        rows = [[c, -s * ct, s * st, length * c], [s, c * ct, -c * st, length * s]]
        frame = frame @ lib.matrix([*rows, [zero, zero + st, zero + ct, zero + offset], [zero, zero, zero, zero + 1]])
    return lib.sum((frame[:3, 3] - goal) ** 2) + (1 - frame[2, 2]) ** 2


def reaching(lib, angles, goals):
    if lib.name != "casadi":
        hessians = lib.vmap(lib.hessian(partial(tool_error, lib)))
        return lib.jit(lambda angles, goals: [hessians(angles, goals)], angles, goals)
    angle, goal = lib.SX.sym("angles", len(JOINTS)), lib.SX.sym("goal", 3)
    one = lib.function([angle, goal], [lib.densify(lib.hessian(tool_error(lib, angle, goal), angle)[0])])
    batches = [lib.MX.sym("batch", *array.T.shape) for array in (angles, goals)]
    return lib.buffered(batches, [one.map(len(angles))(*batches)], angles, goals)


def tetrahedra(rng, count):
    """A block of cubes, each cut into six, and its nodes after a small deformation."""
    side = max(2, round((count / 6) ** (1 / 3)))
    numbers = np.arange((side + 1) ** 3).reshape([side + 1] * 3)
    paths = [np.cumsum([0, *steps]) for steps in itertools.permutations([1, side + 1, (side + 1) ** 2])]
    corners = (numbers[:-1, :-1, :-1].reshape(-1, 1, 1) + np.array(paths)).reshape(-1, 4)
    rest = np.stack(np.unravel_index(numbers.ravel(), numbers.shape), 1).astype(float)
    edges = (rest[corners[:, 1:]] - rest[corners[:, :1]]).transpose(0, 2, 1)
    return rest + 0.05 * rng.normal(size=rest.shape), corners, np.linalg.inv(edges)


def rubber(lib, *arrays):
    def stored_energy(corners, rest_inverse):
        stretch = (corners[1:] - corners[0]).T @ rest_inverse
        growth = lib.log(lib.sum(stretch[0] * lib.cross(stretch[1], stretch[2])))
        return (lib.sum(stretch * stretch) - 3) / 2 - growth + 2 * growth**2

    def energy(places, corners, rest_inverses):
        return lib.sum(lib.vmap(stored_energy)(places[corners], rest_inverses))

    return lib.resident(lib.grad(energy), *arrays)


def graph_inputs(rng, edges):
    nodes = max(edges // 10, 2)
    weights = [(normal(rng, 32, 32, scale=0.2), normal(rng, 2, 32, scale=0.2)) for _ in range(2)]
    ends = rng.integers(nodes, size=(2, edges), dtype=np.int32)
    return weights, normal(rng, nodes, 32), *ends


def attention(lib, weights, features, senders, receivers):
    nodes = len(features)

    def loss(weights, h, senders, receivers):
        for matrix, probes in weights:
            h = h @ matrix
            scores = lib.exp(lib.tanh((h @ probes[0])[senders] + (h @ probes[1])[receivers]))
            shares = scores / lib.segment_sum(scores, receivers, nodes)[receivers]
            h = lib.tanh(lib.segment_sum(shares[:, None] * h[senders], receivers, nodes))
        return lib.mean(h * h)

    return lib.resident(lib.grad(loss), weights, features, senders, receivers)


def wave_inputs(rng, cells):
    side = max(6, round(cells ** (1 / 3)))
    return 0.1 + 0.1 * uniform(rng, side, side, side), normal(rng, side, side, side)


def seismic(lib, *arrays):
    def misfit(speeds, start):
        def step(fields, _):
            now, before = fields
            p = lib.pad(now, [(1, 1)] * 3)
            around = p[2:, 1:-1, 1:-1] + p[:-2, 1:-1, 1:-1] + p[1:-1, 2:, 1:-1] + p[1:-1, :-2, 1:-1]
            around = around + p[1:-1, 1:-1, 2:] + p[1:-1, 1:-1, :-2] - 6 * now
            return (2 * now - before + speeds * around, now), now[2]

        return lib.mean(lib.scan(step, (start, start), None, length=30)[1] ** 2)

    return lib.resident(lib.grad(misfit), *arrays)


def sequences(rng, count):
    return (rng.normal(size=(STATES, STATES)), rng.normal(size=STATES)), rng.normal(size=(count, STEPS))


def hidden_markov(lib, *arrays):
    def likelihood(parameters, observations):
        logits, means = parameters
        moves = lib.exp(logits) / lib.sum(lib.exp(logits), 1)[:, None]

        def step(belief, observation):
            joint = (belief @ moves) * lib.exp(-((observation - means) ** 2) / 2)
            return joint / lib.sum(joint), lib.log(lib.sum(joint))

        return lib.sum(lib.scan(step, np.full(STATES, 1 / STATES), observations)[1])

    return lib.resident(lib.grad(lambda p, every: lib.sum(lib.vmap(partial(likelihood, p))(every))), *arrays)


WORKLOADS = [
    Workload(
        "reaching",
        "further",
        "2,000 Hessians of a 6-joint arm's reach",
        poses,
        reaching,
        ["jax", "casadi:C"],
        size=2000,
    ),
    Workload("rubber", "further", "forces on 48,000 neo-Hookean tetrahedra", tetrahedra, rubber, size=48_000),
    Workload(
        "attention",
        "further",
        "gradient of graph attention over 100,000 edges",
        graph_inputs,
        attention,
        size=100_000,
        dtype="float32",
    ),
    Workload(
        "seismic",
        "further",
        "gradient through 30 steps of a wave on 64 x 64 x 64",
        wave_inputs,
        seismic,
        size=64**3,
        dtype="float32",
    ),
    Workload("hidden_markov", "further", "gradient of 500 hidden Markov sequences", sequences, hidden_markov, size=500),
]
