"""The share of a wave packet that passes a barrier, by split steps, as a function of the barrier's shape."""

import numpy as np

START = np.array([3.0, 0.6, 0.3])


def model(shape):
    height, width, skew = shape
    n, length, dt = 128, 30.0, 0.05
    x = np.linspace(-length / 2, length / 2, n, endpoint=False)
    dx = x[1] - x[0]
    k = 2 * np.pi * np.fft.fftfreq(n, d=dx)
    potential = height * np.exp(-((x / width) ** 2)) * (1 + skew * np.tanh(x))
    psi = np.exp(-((x + 3) ** 2) / 2 + 2.5j * x)
    psi /= np.sqrt(np.sum(np.abs(psi) ** 2) * dx)
    kick, drift = np.exp(-0.5j * dt * potential), np.exp(-0.5j * dt * k**2)
    for _ in range(40):
        psi *= kick
        psi = np.fft.ifft(drift * np.fft.fft(psi))
        psi *= kick
    density = (psi * psi.conj()).real
    return np.trapezoid(density[x > 0], x[x > 0])
