"""Physics-informed networks as research codes have them: whole training steps, and gradients for each point."""

from functools import partial

import numpy as np

from tools.bench.task import Workload
from tools.bench.workloads.networks import dense, global_norm, layers, linear, mlp, normal, training_step, uniform

WINDOWS = 32  # Of time, for causal weights.


def allen_cahn_inputs(rng, points, *, width, gated):
    parameters = {"features": normal(rng, 3, width // 2), "out": dense(rng, width, 1)}
    if gated:
        parameters |= {"U": dense(rng, width, width), "V": dense(rng, width, width)}
        parameters["skips"] = np.full(2, 0.3, "float32")
    parameters["hidden"] = layers(rng, *[width] * (7 if gated else 5))
    points = WINDOWS * max(1, round(points / WINDOWS))
    times, places = np.sort(uniform(rng, points)), 2 * uniform(rng, points) - 1
    return parameters, np.array([10, 1], "float32"), times, places, np.linspace(-1, 1, 128, dtype="float32")


def plain_body(lib, parameters, h):
    for layer in parameters["hidden"]:
        h = lib.tanh(linear(layer, h))
    return h


def pirate_body(lib, parameters, h):
    u, v = lib.tanh(linear(parameters["U"], h)), lib.tanh(linear(parameters["V"], h))
    for block in range(2):
        first, *others = parameters["hidden"][3 * block : 3 * block + 3]
        gate = lib.tanh(linear(first, h))
        for layer in others:
            gate = lib.tanh(linear(layer, gate * u + (1 - gate) * v))
        h = parameters["skips"][block] * gate + (1 - parameters["skips"][block]) * h
    return h


def allen_cahn(lib, *inputs, body, causal):
    """With a periodic embedding and Fourier features. staticad nests `grad`, and JAX gets `jvp`, which suits it."""

    def network(parameters, t, x):
        phases = lib.stack([t, lib.cos(np.pi * x), lib.sin(np.pi * x)], -1) @ parameters["features"]
        h = body(lib, parameters, lib.concat([lib.cos(phases), lib.sin(phases)], -1))
        return linear(parameters["out"], h)[..., 0]

    def residual(parameters, t, x):
        f = partial(network, parameters)
        if lib.name == "jax":
            one = (lib.ones_like(x),)
            u, u_t = lib.jvp(lambda t: f(t, x), (t,), one)
            u_xx = lib.jvp(lambda x: lib.jvp(partial(f, t), (x,), one)[1], (x,), one)[1]
        else:
            u, u_t, u_xx = f(t, x), lib.grad(f, 0)(t, x), lib.grad(lib.grad(f, 1), 1)(t, x)
        return u_t + 5 * u**3 - 5 * u - 1e-4 * u_xx

    def loss(parameters, weights, t, x, x0):
        residuals = lib.vmap(residual, (None, 0, 0))(parameters, t, x)
        initial = lib.mean((network(parameters, 0 * x0, x0) - x0**2 * lib.cos(np.pi * x0)) ** 2)
        if causal:
            windows = lib.mean(residuals.reshape([WINDOWS, -1]) ** 2, 1)
            earlier = np.tri(WINDOWS, k=-1, dtype="float32") @ windows
            interior = lib.mean(lib.detach(lib.exp(-0.1 * earlier)) * windows)
        else:
            interior = lib.mean(residuals**2)
        return weights[0] * initial + weights[1] * interior

    return training_step(lib, loss, *inputs)


def flow_inputs(rng, points):
    parameters = {"network": layers(rng, 3, *[20] * 8, 2), "physics": np.array([0.5, 0.01], "float32")}
    return parameters, uniform(rng, points, 3), normal(rng, points, 2)


def inverse_navier_stokes(lib, *inputs):
    """A stream function, so third derivatives, and two unknown coefficients. The coordinates are x, y and t."""

    def d(f, i):
        return lambda points: lib.grad(lambda points: lib.sum(f(points)))(points)[:, i]

    def loss(parameters, points, observed):
        def output(k, points):
            return mlp(parameters["network"], points, lib.tanh)[:, k]

        stream, pressure = partial(output, 0), partial(output, 1)
        u, v = d(stream, 1), lambda points: -d(stream, 0)(points)
        total = lib.mean((u(points) - observed[:, 0]) ** 2 + (v(points) - observed[:, 1]) ** 2)
        for k, w in enumerate((u, v)):
            transport = u(points) * d(w, 0)(points) + v(points) * d(w, 1)(points)
            friction = d(d(w, 0), 0)(points) + d(d(w, 1), 1)(points)
            forces = d(w, 2)(points) + parameters["physics"][0] * transport + d(pressure, k)(points)
            total += lib.mean((forces - parameters["physics"][1] * friction) ** 2)
        return total

    return training_step(lib, loss, *inputs)


def stacked_inputs(rng, points):
    return (normal(rng, 3, 64), normal(rng, 4, 64, 64, scale=0.1)), uniform(rng, points, 3)


def layers_by_scan(lib, *inputs):
    def u(parameters, x):
        first, stacked = parameters
        return lib.sum(lib.scan(lambda h, weight: (lib.tanh(h @ weight), None), lib.tanh(x @ first), stacked)[0])

    def loss(parameters, points):
        return lib.mean(lib.vmap(lambda x: lib.trace(lib.hessian(u, 1)(parameters, x)))(points) ** 2)

    return training_step(lib, loss, *inputs)


def poisson_inputs(widths, dtype, rng, points):
    return layers(rng, *widths, dtype=dtype), uniform(rng, points, 2, dtype=dtype)


def poisson_residual(lib, network, x):
    curvatures = lib.hessian(lambda x: mlp(network, x, lib.tanh)[0])(x)
    return lib.trace(curvatures) + lib.sin(np.pi * x[0]) * lib.sin(np.pi * x[1])


def jacrev_residuals(lib, *inputs):
    """As Levenberg-Marquardt codes spell it."""
    return lib.resident(lib.jacrev(lib.vmap(partial(poisson_residual, lib), (None, 0))), *inputs)


def ntk_diagonal(lib, *inputs):
    def squared_norm(network, x):
        return global_norm(lib, lib.grad(partial(poisson_residual, lib))(network, x)) ** 2

    return lib.resident(lib.vmap(squared_norm, (None, 0)), *inputs)


WORKLOADS = [
    Workload(
        "mlp512",
        "large",
        "Allen-Cahn training step, 4 x 512 network, 512 points",
        partial(allen_cahn_inputs, width=512, gated=False),
        partial(allen_cahn, body=plain_body, causal=False),
        size=512,
        dtype="float32",
    ),
    Workload(
        "pirate",
        "large",
        "Allen-Cahn training step, PirateNet with causal weights, 1,024 points",
        partial(allen_cahn_inputs, width=256, gated=True),
        partial(allen_cahn, body=pirate_body, causal=True),
        size=1024,
        dtype="float32",
    ),
    Workload(
        "layers_by_scan",
        "large",
        "Laplace training step, 4 x 64 network run by `scan`, 1,024 points",
        stacked_inputs,
        layers_by_scan,
        size=1024,
        dtype="float32",
    ),
    Workload(
        "inverse_ns",
        "kept",
        "inverse Navier-Stokes training step, 2,500 points",
        flow_inputs,
        inverse_navier_stokes,
        size=2500,
        dtype="float32",
    ),
    Workload(
        "jacrev_residuals",
        "kept",
        "Jacobian of 192 Poisson residuals by 2,241 weights",
        partial(poisson_inputs, [2, 32, 32, 32, 1], "float64"),
        jacrev_residuals,
        size=192,
    ),
    Workload(
        "ntk_diagonal",
        "kept",
        "norms of 512 points' gradients, 4 x 128 network",
        partial(poisson_inputs, [2, *[128] * 4, 1], "float32"),
        ntk_diagonal,
        size=512,
        dtype="float32",
    ),
]
