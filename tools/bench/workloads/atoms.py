"""Graph networks for interatomic potentials, trained on energies and forces."""

from functools import partial

import numpy as np

from tools.bench.task import Workload
from tools.bench.workloads.networks import dense, layers, linear, mlp, normal, training_step

FEATURES, ATOMS, CUTOFF = 64, 21, 5
CENTRES = np.linspace(0, CUTOFF, 20, dtype="float32")


def sorted_edges(rng, edges):
    nodes = max(1, edges // 20)
    return normal(rng, edges, FEATURES), np.sort(rng.integers(0, nodes, edges, np.int32)), nodes


def segment_sum(lib, values, segments, nodes):
    return lib.resident(lambda values, segments: lib.segment_sum(values, segments, nodes), values, segments)


def molecules(rng, count, *, vectors):
    """Within a molecule, every atom is a neighbour of every other."""
    atoms, width = count * ATOMS, 3 * FEATURES if vectors else FEATURES

    def block():
        return {
            "filter": layers(rng, len(CENTRES), FEATURES, width),
            "in": dense(rng, FEATURES, width),
            "out": layers(rng, FEATURES, FEATURES, FEATURES),
        }

    parameters = {"embed": normal(rng, 10, FEATURES), "blocks": [block() for _ in range(3)]}
    parameters["head"] = layers(rng, FEATURES, 32, 1)
    offsets = ATOMS * np.arange(count)[:, None]
    ends = [(end + offsets).ravel().astype(np.int32) for end in np.nonzero(1 - np.eye(ATOMS))]
    graph = rng.integers(0, 10, atoms, np.int32), *ends, np.arange(atoms, dtype=np.int32) // ATOMS
    return parameters, normal(rng, atoms, 3, scale=1.5), normal(rng, count), normal(rng, atoms, 3), *graph


def potential(lib, *inputs, vectors):
    """SchNet, or with `vectors` the messages of PaiNN."""

    def energies(parameters, positions, species, receivers, senders, molecule_of):
        atoms, arrows = positions.shape[0], positions[senders] - positions[receivers]
        distances = lib.sqrt(lib.sum(arrows**2, -1))[:, None]
        basis = lib.exp(-10 * (distances - CENTRES) ** 2)
        envelope = lib.where(distances < CUTOFF, 0.5 * lib.cos(np.pi * distances / CUTOFF) + 0.5, 0.0)
        h, v = parameters["embed"][species], None
        for block in parameters["blocks"]:
            messages = linear(block["in"], h)[senders] * mlp(block["filter"], basis, lib.silu) * envelope
            update = lib.segment_sum(messages[:, :FEATURES], receivers, atoms)
            if vectors:
                flows = messages[:, None, FEATURES : 2 * FEATURES] * (arrows / distances)[:, :, None]
                if v is None:
                    v = lib.segment_sum(flows, receivers, atoms)
                else:
                    v = lib.segment_sum(flows + messages[:, None, 2 * FEATURES :] * v[senders], receivers, atoms) + v
                update = update + lib.sqrt(lib.sum(v * v, 1) + 1e-4)
            h = h + mlp(block["out"], update, lib.silu)
        return lib.segment_sum(mlp(parameters["head"], h, lib.silu)[:, 0], molecule_of, atoms // ATOMS)

    def loss(parameters, positions, known_energies, known_forces, *graph):
        slopes = lib.grad(lambda positions: lib.sum(energies(parameters, positions, *graph)))(positions)
        misfit = lib.mean((energies(parameters, positions, *graph) - known_energies) ** 2)
        return 0.01 * misfit + lib.mean((slopes + known_forces) ** 2)

    return training_step(lib, loss, *inputs)


WORKLOADS = [
    Workload(
        "segment_sum",
        "large",
        "100,000 edges of 64 features summed onto 5,000 nodes",
        sorted_edges,
        segment_sum,
        size=100_000,
        dtype="float32",
    ),
    Workload(
        "schnet_forces",
        "large",
        "SchNet's training step on forces, 168 atoms",
        partial(molecules, vectors=False),
        partial(potential, vectors=False),
        size=8,
        dtype="float32",
    ),
    Workload(
        "painn_forces",
        "large",
        "PaiNN's training step on forces, 168 atoms",
        partial(molecules, vectors=True),
        partial(potential, vectors=True),
        size=8,
        dtype="float32",
    ),
]
