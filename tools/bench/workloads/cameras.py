"""Jacobians of camera models: for independent rows, and in bundle adjustment as the GradBench suite describes it."""

from functools import partial

import numpy as np

from tools.bench.task import Workload


def pixel(lib, row):
    """Where a camera sees a point. A row is the camera's rotation vector, shift and lens, and then the point."""
    turn, shift, (focus, quadratic, quartic), point = ([row[..., i] for i in range(j, j + 3)] for j in range(0, 12, 3))
    angle = lib.sqrt(turn[0] * turn[0] + turn[1] * turn[1] + turn[2] * turn[2])
    axis, cos, sin = [part / angle for part in turn], lib.cos(angle), lib.sin(angle)
    height = (axis[0] * point[0] + axis[1] * point[1] + axis[2] * point[2]) * (1 - cos)
    x, y, z = (
        point[i] * cos + (axis[j] * point[k] - axis[k] * point[j]) * sin + axis[i] * height + shift[i]
        for i, j, k in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    )
    across, up = -x / z, -y / z
    spread = across * across + up * up
    zoom = focus * (1 + spread * (quadratic + quartic * spread))
    return lib.stack([across * zoom, up * zoom], -1)


def camera_rows(rng, count):
    """Each camera is well away from its point, so that no pixel is near a pole."""
    rows = rng.normal(size=(count, 12))
    rows[:, 5] += 10
    return [rows]


def camera(lib, rows):
    def by_outputs(rows):
        pixels = pixel(lib, rows)
        return [lib.stack([lib.gradients(pixels[:, i], [rows], retain_graph=True)[0] for i in range(2)], 1)]

    if lib.name == "torch":
        return lib.graph(by_outputs, rows)
    if lib.name == "staticad" and lib.spelling != "func":
        return lib.graph(lambda rows: [lib.Jacobian(partial(pixel, lib), rows, is_batched=True)[:]], rows)
    jacobian = lib.jacfwd if lib.spelling == "forward" else lib.jacrev
    return lib.jit(lambda rows: [lib.vmap(jacobian(partial(pixel, lib)))(rows)], rows)


def scene(rng, observations, cameras=49):
    points, numbers = max(1, observations * 7776 // 31_843), np.arange(observations)
    typical = np.array([0.5, -0.9, 0.7, 30, 40, 50, 400, 5, -8, 0.08, 0.003])
    unknowns = typical * rng.uniform(0.95, 1.05, (cameras, 11)), rng.normal(size=(points, 3)), rng.random(observations)
    return *unknowns, rng.uniform(0, 800, (observations, 2)), numbers % cameras, numbers % points


def reprojection_error(lib, camera, point, weight, observed):
    turn, v = camera[:3], point - camera[3:6]
    squared = lib.sum(turn * turn)
    angle = lib.sqrt(squared)
    axis = turn / angle
    height = lib.sum(axis * v) * (1 - lib.cos(angle))
    rotated = v * lib.cos(angle) + lib.cross(axis, v) * lib.sin(angle) + axis * height
    seen = lib.where(squared != 0, rotated, v + lib.cross(turn, v))
    flat = seen[:2] / seen[2]
    spread = lib.sum(flat * flat)
    distortion = 1 + camera[9] * spread + camera[10] * spread * spread
    return weight * (flat * distortion * camera[6] + camera[7:9] - observed)


def by_blocks(lib, *inputs):
    """The non-zeros in CSR order, from one block for each observation."""

    def entries(cameras, points, weights, pixels, camera_of, point_of):
        block = lib.jacrev(partial(reprojection_error, lib), (0, 1, 2))
        by_camera, by_point, by_weight = lib.vmap(block)(cameras[camera_of], points[point_of], weights, pixels)
        penalties = lib.vmap(lib.grad(lambda w: 1 - w * w))(weights)
        return lib.concat([by_camera, by_point, by_weight[:, :, None]], 2), penalties

    return lib.resident(entries, *inputs)


def non_zeros(*arrays):
    values = np.concatenate([np.ravel(array) for array in arrays])
    return values[values != 0]


def as_sparse_matrix(lib, cameras, points, weights, pixels, camera_of, point_of):
    """staticad finds the pattern itself, with the indices as constants. JAX has no such thing, and takes blocks."""
    if lib.name == "jax":
        blocks = by_blocks(lib, cameras, points, weights, pixels, camera_of, point_of)
        return blocks.comparing(lambda parts: non_zeros(*parts))
    first_point, first_weight = cameras.size, cameras.size + points.size

    def residuals(unknowns, pixels):
        cameras, points = unknowns[:first_point].reshape([-1, 11]), unknowns[first_point:first_weight].reshape([-1, 3])
        weights = unknowns[first_weight:]
        errors = lib.vmap(partial(reprojection_error, lib))(cameras[camera_of], points[point_of], weights, pixels)
        return lib.concat([errors.flatten(), 1 - weights * weights])

    def jacobian(cameras, points, weights, pixels):
        return lib.jacobian(residuals, sparse=True)(lib.concat([cameras.flatten(), points.flatten(), weights]), pixels)

    return lib.resident(jacobian, cameras, points, weights, pixels).comparing(lambda matrix: non_zeros(matrix.data))


WORKLOADS = [
    Workload(
        "camera",
        "race",
        "32,768 Jacobians of a camera model, 2 x 12",
        camera_rows,
        camera,
        ["jax:reverse", "jax:forward", "torch:eager", "torch:compiled"],
        size=32_768,
    ),
    Workload(
        "ba_sparse",
        "large",
        "bundle adjustment's sparse Jacobian, 31,843 observations",
        scene,
        as_sparse_matrix,
        size=31_843,
    ),
    Workload(
        "ba", "kept", "bundle adjustment's Jacobian in blocks, 31,843 observations", scene, by_blocks, size=31_843
    ),
]
