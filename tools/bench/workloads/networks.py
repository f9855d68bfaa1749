"""Dense networks and their training step, which many workloads share. A layer is a weight and a bias."""

import itertools

import numpy as np


def normal(rng, *shape, scale=1.0, dtype="float32"):
    return (scale * rng.standard_normal(shape)).astype(dtype)


def uniform(rng, *shape, dtype="float32"):
    return rng.random(shape).astype(dtype)


def dense(rng, inputs, outputs, dtype="float32"):
    weight = normal(rng, inputs, outputs, scale=(2 / (inputs + outputs)) ** 0.5, dtype=dtype)
    return weight, normal(rng, outputs, scale=0.1, dtype=dtype)


def layers(rng, *widths, dtype="float32"):
    return [dense(rng, inputs, outputs, dtype) for inputs, outputs in itertools.pairwise(widths)]


def linear(layer, x):
    return x @ layer[0] + layer[1]


def mlp(network, x, activation):
    for layer in network[:-1]:
        x = activation(linear(layer, x))
    return linear(network[-1], x)


def points_and_weights(widths, rng, points):
    """The points, and then each layer's weight and bias."""
    x = rng.uniform(-1, 1, (points, widths[0])).astype("float32")
    return [x, *itertools.chain.from_iterable(layers(rng, *widths))]


def tanh_network(lib, weights, x):
    """`weights` are the weights and biases in turn."""
    return mlp(list(zip(weights[::2], weights[1::2], strict=True)), x, lib.tanh)


def global_norm(lib, tree):
    return lib.sqrt(sum(lib.sum(x * x) for x in lib.tree.leaves(tree)))


def training_step(lib, loss, parameters, *data):
    """Adam with clipping, warm-up and decay. The loss is compared, and the first moment, which holds the gradient."""

    def step(state, *data):
        parameters, first, second, count = state
        value, gradient = lib.value_and_grad(loss)(parameters, *data)
        clip, count = lib.minimum(1.0 / (global_norm(lib, gradient) + 1e-6), 1.0), count + 1
        rate = 1e-3 * lib.minimum(count / 5000, 1.0) * 0.9 ** (lib.maximum(count - 5000, 0.0) / 2000)
        first = lib.tree.map(lambda m, g: 0.9 * m + 0.1 * clip * g, first, gradient)
        second = lib.tree.map(lambda v, g: 0.999 * v + 0.001 * (clip * g) ** 2, second, gradient)
        stride, unbias = rate / (1 - 0.9**count), 1 / (1 - 0.999**count)
        moved = lib.tree.map(lambda p, m, v: p - stride * m / (lib.sqrt(unbias * v) + 1e-8), parameters, first, second)
        return (moved, first, second, count), value

    moments = [lib.tree.map(np.zeros_like, parameters) for _ in range(2)]
    state = (parameters, *moments, np.zeros((), lib.tree.leaves(parameters)[0].dtype))
    return lib.resident(step, state, *data).comparing(lambda result: (result[1], result[0][1]))
