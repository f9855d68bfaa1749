"""The energy of a Lennard-Jones cluster in a periodic box, with a cutoff, as a function of the positions."""

import numpy as np

START = np.indices((2, 2, 2)).reshape(3, -1).T.ravel() * 1.15 + 0.05 * np.sin(np.arange(24.0))
BOX, CUTOFF = 3.1, 1.8


def model(flat):
    positions = flat.reshape(-1, 3)
    n = positions.shape[0]
    delta = positions[:, np.newaxis, :] - positions[np.newaxis, :, :]
    delta -= BOX * np.round(delta / BOX)
    r = np.linalg.norm(delta, axis=-1)
    np.fill_diagonal(r, np.inf)
    pair = 4 * (r**-12 - r**-6)
    pair[r > CUTOFF] = 0.0
    i, j = np.triu_indices(n, k=1)
    centre = np.average(positions, axis=0, weights=np.arange(1, n + 1))
    inertia = np.einsum("ni,nj->ij", positions - centre, positions - centre)
    return pair[i, j].sum() + 0.1 * np.linalg.eigvalsh(inertia)[-1]
