"""Batches of solves and of Choleskys against NumPy's, at every size where the method may change."""

import timeit
from functools import partial

import numpy as np

import staticad as sd
from tools.bench.race import agree

SIZES = range(2, 65)


def _speed_up(ours, theirs, *arrays):
    """None if their results differ."""
    calls = [partial(sd.func.jit(ours), *arrays), partial(theirs, *arrays)]
    if not agree(*([call()] for call in calls)):
        return None
    own, other = (min(timeit.repeat(call, number=1, repeat=7)) for call in calls)
    return other / own


def speed_ups(elements):
    """By size, for batches of about so many elements. A size with a wrong result has None."""
    rng, found = np.random.default_rng(0), {}
    for n in SIZES:
        a = rng.normal(size=(max(elements // n**2, 1), n, n))
        positive, b = a @ a.mT + n * np.eye(n), rng.normal(size=(len(a), n, 1))
        shuffled = positive[:, rng.permutation(n)].copy()  # It needs pivoting, and is well conditioned.
        pair = (
            _speed_up(sd.linalg.solve, np.linalg.solve, shuffled, b),
            _speed_up(sd.linalg.cholesky, np.linalg.cholesky, positive),
        )
        found[n] = None if None in pair else pair
    return found
