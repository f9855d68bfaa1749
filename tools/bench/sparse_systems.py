"""Sparse products, and the gradient through a sparse solve, against SciPy's product and SciPy's solve alone."""

import time

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import staticad.numpy
import staticad.scipy.sparse
from staticad import func
from tools.bench.race import agree


def laplacian(np, sparse, conductance, side):
    """Of a square grid with a `conductance` on each edge, which is held at zero all around."""
    steps = scipy.sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side + 1, side))
    same = scipy.sparse.eye_array(side)
    differences = scipy.sparse.vstack([scipy.sparse.kron(steps, same, "csr"), scipy.sparse.kron(same, steps, "csr")])
    return (differences.T @ sparse.diags_array(np.exp(conductance)) @ differences).tocsc()


def _best(function, arguments, clock):
    """Each call has other values, so that none finds the factors of an earlier one."""
    times = []
    for argument in arguments:
        start = clock()
        function(argument)
        times.append(clock() - start)
    return min(times)


def product_times(entries, clock=time.perf_counter):
    """Ours and SciPy's, for a matrix with about so many entries. None if the results differ."""
    rng, side = np.random.default_rng(0), max(2, round((entries / 5) ** 0.5))
    matrix = laplacian(np, scipy.sparse, rng.normal(size=2 * side * (side + 1)), side).tocsr()
    x, calls = rng.normal(size=side**2), [func.jit(lambda x: matrix @ x), matrix.dot]
    return [_best(call, [x] * 30, clock) for call in calls] if agree(*([call(x)] for call in calls)) else None


def solve_times(unknowns, clock=time.perf_counter):
    """Of our first gradient and of later ones, both with the assembly, and of SciPy's solve. None if we are wrong."""
    rng, side = np.random.default_rng(0), max(2, round(unknowns**0.5))
    first, *others = rng.normal(size=(4, 2 * side * (side + 1)))
    load = np.ones(side**2)

    def misfit(conductance, np=staticad.numpy, sparse=staticad.scipy.sparse):
        return np.mean(sparse.linalg.spsolve(laplacian(np, sparse, conductance, side), load) ** 2)

    gradient = func.jit(func.grad(misfit))
    times = [_best(gradient, arguments, clock) for arguments in ([first], others)]
    matrices = [laplacian(np, scipy.sparse, conductance, side) for conductance in others]
    times.append(_best(lambda matrix: scipy.sparse.linalg.spsolve(matrix, load), matrices, clock))
    step = 1e-4 * others[0]
    change = (misfit(first + step, np, scipy.sparse) - misfit(first - step, np, scipy.sparse)) / 2
    return times if np.isclose(gradient(first) @ step, change, rtol=1e-4, atol=0) else None
