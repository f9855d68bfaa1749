"""The misfit of an epidemic in three age groups to weekly counts, as a function of its rates."""

import numpy as np

START = np.array([0.12, 0.2, 0.35])
CONTACTS = np.array([[3.0, 1.0, 0.3], [1.0, 2.0, 0.5], [0.3, 0.5, 1.0]])
WEEKLY = np.array([0.01, 0.03, 0.08])


def slopes(state, beta, gamma):
    s, i, _ = np.split(state, 3)
    new = beta * s * (CONTACTS @ i)
    return np.hstack((-new, new - gamma * i, gamma * i))


def model(rates):
    beta, gamma, reduction = rates
    days = np.arange(0, 22)
    history = np.empty((len(days), 9))
    history[0] = np.r_[np.full(3, 0.995), np.full(3, 0.005), np.zeros(3)]
    for day in days[1:]:
        now = beta * (1 - reduction) if day > 10 else beta
        first = slopes(history[day - 1], now, gamma)
        history[day] = history[day - 1] + slopes(history[day - 1] + first / 2, now, gamma)
    cases = -np.ediff1d(history[:, :3].mean(axis=1))
    smooth = np.convolve(cases, np.ones(3) / 3, mode="same")
    reproduction = np.max(np.linalg.eigvals(beta / gamma * CONTACTS).real)
    return np.sum(np.log(smooth.reshape(3, 7).sum(1) / WEEKLY) ** 2) + (reproduction - 2) ** 2
