"""Refine cameras and points together from noisy pixels, with SciPy's least squares and a sparse Jacobian."""

import argparse

import numpy as np
import scipy.optimize

import staticad as sd
from staticad import func

NOISE = 0.5  # Pixels.
VIEWS = 4  # Of each point.


def project(camera, point):
    """A camera is a rotation vector, a shift and a focal length."""
    angle = sd.norm(camera[:3])
    axis = camera[:3] / angle
    turned = (
        point * sd.cos(angle) + sd.cross(axis, point) * sd.sin(angle) + axis * sd.dot(axis, point) * (1 - sd.cos(angle))
    )
    seen = turned + camera[3:6]
    return 500 * camera[6] * seen[:2] / seen[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cameras", type=int, default=40)
    parser.add_argument("--points", type=int, default=20_000)
    options, generator = parser.parse_args(), np.random.default_rng(0)
    camera_of = generator.random((options.points, options.cameras)).argsort()[:, :VIEWS].ravel()
    point_of = np.arange(options.points).repeat(VIEWS)

    def pixels(unknowns):
        cameras, points = (
            unknowns[: 7 * options.cameras].reshape([-1, 7]),
            unknowns[7 * options.cameras :].reshape([-1, 3]),
        )
        return func.vmap(project)(cameras[camera_of], points[point_of]).flatten()

    cameras = generator.normal([0, 0, 0, 0, 0, 8, 1], [0.6] * 6 + [0.05], (options.cameras, 7))
    truth = np.r_[cameras.ravel(), generator.normal(size=3 * options.points)]
    observed = pixels(truth) + generator.normal(0, NOISE, 2 * len(point_of))

    residuals, jacobian = func.jit(lambda x: pixels(x) - observed), func.jit(func.jacobian(pixels, sparse=True))
    guess = truth + generator.normal(0, 0.03, truth.size)
    fit = scipy.optimize.least_squares(residuals, guess, jacobian, x_scale="jac", ftol=1e-4)
    print(f"{fit.jac.shape[0]:,} residuals, {fit.jac.shape[1]:,} unknowns, {fit.jac.nnz:,} non-zeros")
    print(f"rms error of the guess: {np.sqrt(np.mean(residuals(guess) ** 2)):.1f} pixels")
    print(f"estimated noise: {np.sqrt(2 * fit.cost / (observed.size - truth.size)):.3f} pixels; it is {NOISE}")


if __name__ == "__main__":
    main()
