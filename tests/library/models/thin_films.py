"""The mean reflectance of a stack of thin films, by transfer matrices, as a function of their thicknesses."""

import numpy as np

START = np.array([95.0, 60.0, 110.0, 45.0])
INDICES = [1.38, 2.35 + 0.01j, 1.38, 2.1]


def layer(n, thickness, wavelength):
    phase = 2 * np.pi * n * thickness / wavelength
    return np.array([[np.cos(phase), -1j * np.sin(phase) / n], [-1j * n * np.sin(phase), np.cos(phase)]])


def model(thicknesses):
    reflectances = []
    for wavelength in np.linspace(450, 650, 5):
        total = np.eye(2, dtype=complex)
        for n, d in zip(INDICES, thicknesses, strict=True):
            total = total @ layer(n, d, wavelength)
        b, c = total.dot([1, 1.52])
        r = (b - c) / (b + c)
        reflectances.append(np.abs(r) ** 2)
    return 100 * np.mean(reflectances)
