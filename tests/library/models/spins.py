"""The entanglement of a chain of three spins after a pulse, as a function of the fields and the coupling."""

from functools import reduce

import numpy as np
from scipy.linalg import expm

START = np.array([0.7, -0.4, 1.1, 0.5])
X, Y, Z = np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1.0, -1.0])


def on_site(operator, site):
    return reduce(np.kron, [operator if i == site else np.eye(2) for i in range(3)])


def model(parameters):
    *fields, coupling = parameters
    hamiltonian = np.zeros((8, 8), complex)
    for site, field in enumerate(fields):
        hamiltonian += field * on_site(X, site) + 0.3 * on_site(Y, site)
    for site in range(2):
        hamiltonian += coupling * on_site(Z, site) @ on_site(Z, site + 1)
    energies, states = np.linalg.eigh(hamiltonian)
    psi = expm(-0.8j * (hamiltonian + on_site(Z, 0))) @ states[:, 0]
    density = np.outer(psi, psi.conj()).reshape(2, 4, 2, 4)
    weights = np.linalg.eigvalsh(np.trace(density, axis1=1, axis2=3))
    return -np.sum(weights * np.log2(weights)) + 0.1 * np.real(np.vdot(psi, hamiltonian @ psi)) + energies[1]
