"""The sharpness of a blurred image of two stars, as a function of the mirror's aberrations."""

import numpy as np
from scipy.signal import fftconvolve

START = np.array([0.4, -0.25, 0.15])


def model(coefficients):
    n = 32
    y, x = np.mgrid[-2 : 2 : n * 1j, -2 : 2 : n * 1j]
    rho, theta = np.hypot(x, y), np.arctan2(y, x)
    modes = [2 * rho**2 - 1, rho**2 * np.cos(2 * theta), (3 * rho**3 - 2 * rho) * np.sin(theta)]
    phase = np.tensordot(coefficients, modes, axes=1)
    pupil = np.zeros((n, n), dtype=np.complex128)
    inside = rho <= 1
    pupil[inside] = np.exp(1j * phase[inside])
    spread = np.abs(np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(pupil)))) ** 2
    spread /= spread.sum()
    sky = np.zeros_like(spread)
    sky[12, 14], sky[18, 17] = 1.0, 0.6
    image = fftconvolve(sky, spread, mode="same")
    gy, gx = np.gradient(image)
    return 100 * np.sum(gx**2 + gy**2) + image.max()
