"""Models and solvers that are built on Fourier transforms and convolutions."""

import itertools

import numpy as np

from tools.bench.task import Workload
from tools.bench.workloads.networks import dense, layers, linear, mlp, normal, training_step

GRID, MODES, CHANNELS = 64, 12, 32


def fno_inputs(rng, batch):
    def mixing():
        return tuple(normal(rng, 2 * MODES, MODES, CHANNELS, CHANNELS, scale=1 / CHANNELS) for _ in range(2))

    parameters = {
        "lift": dense(rng, 3, CHANNELS),
        "spectral": [mixing() for _ in range(4)],
        "local": layers(rng, *[CHANNELS] * 5),
        "project": layers(rng, CHANNELS, 64, 1),
    }
    return parameters, normal(rng, batch, GRID, GRID, 3), normal(rng, batch, GRID, GRID)


def mixed_by_fft(lib, weights, h):
    z = lib.numpy.fft.rfft2(h, axes=(1, 2))
    low = lib.concat([z[:, :MODES, :MODES], z[:, -MODES:, :MODES]], 1)
    low = lib.einsum("bklc,klcd->bkld", low, weights[0] + 1j * weights[1])
    z = lib.numpy.zeros(z.shape, z.dtype).at[:, :MODES, :MODES].set(low[:, :MODES])
    return lib.numpy.fft.irfft2(z.at[:, -MODES:, :MODES].set(low[:, MODES:]), (GRID, GRID), axes=(1, 2))


def mixed_by_matrices(lib, weights, h):
    """The same by real products, with only those rows of the transforms' matrices that are needed."""
    down, across = (2 * np.pi * np.outer(k, np.arange(GRID)) / GRID for k in (np.r_[:MODES, -MODES:0], np.r_[:MODES]))
    cos_x, sin_x, cos_y, sin_y = (f(angles).astype("float32") for angles in (down, across) for f in (np.cos, np.sin))
    counts = (np.r_[1, [2] * (MODES - 1)][:, None] / GRID**2).astype("float32")

    def product(equation, a, b):
        (rr, ri), (ir, ii) = ([lib.einsum(equation, x, y) for y in b] for x in a)
        return rr - ii, ri + ir

    z = [lib.einsum("bxyc,ly->bxlc", h, table) for table in (cos_y, -sin_y)]
    z = product("bklc,klcd->bkld", product("bxlc,kx->bklc", z, (cos_x, -sin_x)), weights)
    re, im = product("bkld,kx->bxld", z, (cos_x, sin_x))
    return lib.einsum("bxld,ly->bxyd", re, counts * cos_y) - lib.einsum("bxld,ly->bxyd", im, counts * sin_y)


def fno2d(lib, parameters, fields, targets):
    mixed = mixed_by_matrices if lib.spelling == "dft" else mixed_by_fft

    def loss(parameters, fields, targets):
        h = linear(parameters["lift"], fields)
        for weights, local in zip(parameters["spectral"], parameters["local"], strict=True):
            h = lib.gelu(mixed(lib, weights, h) + linear(local, h))
        return lib.mean((mlp(parameters["project"], h, lib.gelu)[..., 0] - targets) ** 2)

    return training_step(lib, loss, parameters, fields, targets)


def spectral_solver(lib, start, target):
    n, fft = len(start), lib.numpy.fft
    k = (np.fft.fftfreq(n, 1 / n) * (np.arange(n) != n // 2)).astype("float32")
    squares, half = np.add.outer(k**2, k**2) / n**2, n // 2 + 1

    def loss(filter_, start, target):
        damping = lib.exp(-filter_[0] * squares - filter_[1] * squares**2)

        def step(u, _):
            z = fft.rfft2(u) - 1e-3j * (k[:, None] + k[:half]) * fft.rfft2(0.5 * u * u)
            return fft.irfft2(damping[:, :half] * z), None

        return lib.mean((lib.scan(step, start, None, length=8)[0] - target) ** 2)

    return training_step(lib, loss, np.ones(2, "float32"), start, target)


def convnet_inputs(rng, batch):
    widths = (3, CHANNELS, CHANNELS, CHANNELS, 1)
    parameters = [
        (normal(rng, 3, 3, inputs, outputs, scale=(9 * inputs) ** -0.5), normal(rng, outputs, scale=0.1))
        for inputs, outputs in itertools.pairwise(widths)
    ]
    return parameters, normal(rng, batch, 32, 32, 3), normal(rng, batch, 32, 32, 1)


def convnet(lib, parameters, images, targets):
    def loss(parameters, x, targets):
        for weight, bias in parameters[:-1]:
            x = lib.gelu(lib.conv2d(x, weight) + bias)
        weight, bias = parameters[-1]
        return lib.mean((lib.conv2d(x, weight) + bias - targets) ** 2)

    return training_step(lib, loss, parameters, images, targets)


WORKLOADS = [
    Workload(
        "fno2d",
        "signals",
        "training step of a Fourier neural operator, 4 layers on 4 x 64 x 64",
        fno_inputs,
        fno2d,
        ["jax", "jax:dft"],
        size=4,
        dtype="float32",
    ),
    Workload(
        "spectral_solver",
        "signals",
        "training step of a filter inside 8 spectral steps on 256 x 256",
        lambda rng: [normal(rng, 256, 256), normal(rng, 256, 256)],
        spectral_solver,
        dtype="float32",
    ),
    Workload(
        "convnet",
        "signals",
        "training step of four 3 x 3 convolutions of 32 channels on 8 x 32 x 32",
        convnet_inputs,
        convnet,
        size=8,
        dtype="float32",
    ),
]
