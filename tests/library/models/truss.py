"""The compliance of a plane truss, as a function of its bars' areas."""

import numpy as np

START = np.linspace(1.0, 2.0, 9)


def model(areas):
    nodes = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [1, 1], [2, 1]], dtype=float)
    bars = [(0, 1), (1, 2), (2, 3), (0, 4), (4, 5), (5, 3), (1, 4), (2, 5), (1, 5)]
    n = 2 * len(nodes)
    stiffness = np.zeros((n, n))
    for area, (i, j) in zip(areas, bars, strict=True):
        d = nodes[j] - nodes[i]
        length = np.linalg.norm(d)
        direction = np.concatenate([-d, d]) / length
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        stiffness[np.ix_(dofs, dofs)] += 200.0 * area / length * np.outer(direction, direction)
    force = np.zeros(n)
    force[[3, 5]] = -10.0, -5.0
    free = np.setdiff1d(np.arange(n), [0, 1, 7])
    u = np.zeros(n)
    u[free] = np.linalg.solve(stiffness[free][:, free], force[free])
    return force @ u + 0.01 * np.sum(areas)
