"""Calls that are nearly all overhead, and determinants expanded by minors, as in the GradBench suite."""

from functools import partial

import numpy as np

from tools.bench.task import Task, Workload


def small_call(lib, x):
    return lib.jit(lambda x: [lib.sin(x) * x], x)


def two_factors(rng):
    return rng.random((2, 3)), rng.random((3, 2))


def product_jacobian(lib, a, b, *, compiled):
    if lib.name == "staticad":
        return lib.graph(lambda *xs: [lib.Jacobian(lib.matmul, xs)[:]], a, b, compiled=compiled)
    if lib.name == "jax":
        blocks = lib.jacrev(lib.matmul, (0, 1))
        return lib.jit(lambda a, b: [lib.hstack([block.reshape(4, -1) for block in blocks(a, b)])], a, b)
    left, right = lib.SX.sym("a", a.size), lib.SX.sym("b", b.size)
    product = lib.reshape(lib.reshape(left, a.shape) @ lib.reshape(right, b.shape), [-1])
    jacobian = lib.densify(lib.jacobian(product, lib.vertcat(left, right)))
    if compiled:
        return lib.buffered([left, right], [jacobian.T], a, b)
    function = lib.function([left, right], [jacobian])
    return Task(lambda: function(a.ravel(), b.ravel()).full())


def square_matrix(size, rng):
    return [rng.uniform(-1, 1, (size, size))]


def determinant_gradient(lib, matrix, *, looped):
    """The minors of a level are taken by vmap, or one after another by scan. None is shared."""

    def determinant(matrix):
        size = matrix.shape[0]
        if size == 1:
            return matrix[0, 0]
        others = lib.constant(np.array([np.delete(np.arange(size), j) for j in range(size)]))
        signed = matrix[0] * (-1.0) ** np.arange(size)

        def minor(columns):
            return determinant(matrix[1:][:, columns])

        if looped:
            return lib.scan(lambda total, x: (total + x[0] * minor(x[1]), None), 0.0, (signed, others))[0]
        return lib.sum(signed * lib.vmap(minor)(others))

    return lib.resident(lib.grad(determinant), matrix)


WORKLOADS = [
    Workload("small_call", None, "`sin(x) * x` of 4 numbers", lambda rng: [rng.normal(size=4)], small_call),
    Workload(
        "tiny",
        "race",
        "a 4 x 12 Jacobian, by `run`",
        two_factors,
        partial(product_jacobian, compiled=False),
        ["jax", "casadi"],
    ),
    Workload(
        "solver",
        "race",
        "a 4 x 12 Jacobian, by `compile`",
        two_factors,
        partial(product_jacobian, compiled=True),
        ["jax", "casadi"],
    ),
    Workload(
        "det_scan",
        "small",
        "gradient of an 8 x 8 determinant, minors by `scan`",
        partial(square_matrix, 8),
        partial(determinant_gradient, looped=True),
    ),
    Workload(
        "det_vmap",
        "large",
        "gradient of a 9 x 9 determinant, minors by `vmap`",
        partial(square_matrix, 9),
        partial(determinant_gradient, looped=False),
    ),
]
