"""The misfit of a galaxy's rotation curve, with a disc and a halo, as a function of their masses and scales."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import i0, i1, k0, k1

START = np.array([0.4, 0.9, -0.3, 1.6])
RADII = np.array([1.0, 2.5, 4.0, 6.5, 9.0, 14.0])
SPEEDS = np.array([0.45, 0.66, 0.74, 0.78, 0.77, 0.75])


def model(logs):
    disc_mass, disc_scale, density, halo_scale = np.power(10, logs / 2)
    y = RADII / (2 * disc_scale)
    disc = 2 * disc_mass / disc_scale * y**2 * (i0(y) * k0(y) - i1(y) * k1(y))
    r = np.logspace(-2, 1.3, 80)
    profile = 0.01 * density / (r / halo_scale * (1 + r / halo_scale) ** 2)
    enclosed = cumulative_trapezoid(4 * np.pi * r**2 * profile, r, initial=0)
    halo = np.interp(RADII, r, enclosed / r)
    speeds = np.sqrt(np.vstack([disc, halo]).sum(axis=0))
    covariance = 0.02**2 * (np.identity(6) + 0.3 * np.eye(6, k=1) + 0.3 * np.eye(6, k=-1))
    misfit = (speeds - SPEEDS).reshape(-1, 1)
    return (misfit.T @ np.linalg.inv(covariance) @ misfit).item()
