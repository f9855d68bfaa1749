"""Differential operators on a network, and their gradients by its weights.

staticad's static programs and PyTorch differentiate values. JAX differentiates functions, in each way that a skilled
user would try: all "forward", all "reverse", "mixed" (forward over reverse), or with the forward Laplacian of "folx".
"""

from functools import partial

import numpy as np

from tools.bench.task import Workload
from tools.bench.workloads.networks import points_and_weights, tanh_network

VISCOSITY = 0.01 / np.pi
TORCH = ["torch:eager", "torch:compiled"]


def column(y, i):
    return y[:, i : i + 1]


def laplace_of_value(lib, u, x):
    first = lib.slope(u, x)
    return sum(column(lib.slope(column(first, i), x), i) for i in range(x.shape[1]))


def gradient_of_values(lib, residual, *arrays):
    def gradient(x, *weights):
        errors = residual(tanh_network(lib, weights, x), x)
        return lib.gradients(lib.mean(errors * errors), list(weights))

    return lib.graph(gradient, *arrays, any_rows=True)


def first_partial(lib, f, i, forward):
    """Along coordinate i, for a function of independent rows."""
    if forward:
        return lambda x: lib.jvp(f, (x,), (lib.zeros_like(x).at[:, i].set(1),))[1]
    return lambda x: column(lib.grad(lambda x: f(x).sum())(x), i)


def second_partial(lib, f, i):
    return first_partial(lib, first_partial(lib, f, i, lib.spelling == "forward"), i, lib.spelling != "reverse")


def folx_laplacian(f):
    import folx

    return lambda x: folx.forward_laplacian(f)(x).laplacian


def laplace_of_function(lib, f):
    if lib.spelling == "folx":
        return lib.vmap(folx_laplacian(f))
    if lib.spelling == "func":
        return lib.vmap(lambda point: lib.trace(lib.hessian(lambda point: f(point)[0])(point))[None])
    return lambda x: second_partial(lib, f, 0)(x) + second_partial(lib, f, 1)(x)


def gradient_of_functions(lib, residual, *arrays):
    def loss(weights, x):
        return lib.mean(residual(partial(tanh_network, lib, weights), x) ** 2)

    return lib.jit(lambda x, *weights: lib.grad(loss)(weights, x), *arrays)


def poisson(lib, *arrays):
    if lib.name == "jax" or lib.spelling == "func":
        return gradient_of_functions(lib, lambda u, x: laplace_of_function(lib, u)(x) + u(x) - 1, *arrays)
    return gradient_of_values(lib, lambda u, x: laplace_of_value(lib, u, x) + u - 1, *arrays)


def burgers(lib, *arrays):
    def of_function(u, x):
        u_t, u_x = (first_partial(lib, u, i, lib.spelling == "forward")(x) for i in range(2))
        return u_t + u(x) * u_x - VISCOSITY * second_partial(lib, u, 1)(x)

    def of_value(u, x):
        first = lib.slope(u, x)
        u_t, u_x = column(first, 0), column(first, 1)
        return u_t + u * u_x - VISCOSITY * column(lib.slope(u_x, x), 1)

    if lib.name == "jax":
        return gradient_of_functions(lib, of_function, *arrays)
    return gradient_of_values(lib, of_value, *arrays)


def biharmonic(lib, *arrays):
    def of_function(u, x):
        return laplace_of_function(lib, laplace_of_function(lib, u))(x) + u(x) - 1

    def of_value(u, x):
        return laplace_of_value(lib, laplace_of_value(lib, u, x), x) + u - 1

    if lib.name == "jax":
        return gradient_of_functions(lib, of_function, *arrays)
    return gradient_of_values(lib, of_value, *arrays)


def laplacian(lib, *arrays):
    def of_value(x, *weights):
        return [laplace_of_value(lib, tanh_network(lib, weights, x), x)]

    def at_point(weights, x):
        def u(x):
            return tanh_network(lib, weights, x)[0]

        def curvature(direction):
            return lib.jvp(lambda x: lib.jvp(u, (x,), (direction,))[1], (x,), (direction,))[1]

        if lib.spelling == "folx":
            return folx_laplacian(u)(x)
        if lib.spelling == "forward":
            return lib.vmap(curvature)(lib.eye(len(x), dtype=x.dtype)).sum()
        return lib.trace(lib.hessian(u)(x))

    if lib.name == "jax":
        return lib.jit(lambda x, *weights: [lib.vmap(partial(at_point, weights))(x)], *arrays)
    return lib.graph(of_value, *arrays, any_rows=True)


def on_network(prepare, summary, widths, points, spellings):
    peers = [*(f"jax:{spelling}" for spelling in spellings), *TORCH]
    summary = f"{summary}, {len(widths) - 2} x {widths[1]} network, {points:,} points"
    inputs = partial(points_and_weights, widths)
    return Workload(prepare.__name__, "race", summary, inputs, prepare, peers, points, "float32")


WORKLOADS = [
    on_network(poisson, "training gradient", [2, *[64] * 4, 1], 4096, ["reverse", "forward", "folx"]),
    on_network(burgers, "training gradient", [2, *[20] * 8, 1], 10_000, ["reverse", "forward", "mixed"]),
    on_network(biharmonic, "training gradient", [2, *[32] * 3, 1], 2048, ["reverse", "forward", "mixed"]),
    on_network(laplacian, "in 32 dimensions", [32, *[128] * 3, 1], 512, ["forward", "mixed", "folx"]),
]
