"""Random numbers as a pure function of a key and a counter, so that tiling and threads cannot change them."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.ir import FLOAT64, Array
from staticad.prims.elementwise import Elementwise

# SplitMix64 (Steele, Lea and Flood, 2014): its increment, the shifts and multipliers of its mixer, and the last shift.
INCREMENT = 0x9E3779B97F4A7C15
ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
LAST_SHIFT = 31
FRACTION_BITS = 53


def _uniform(key: Array, counter: Array) -> Any:
    """Output number `counter` of the generator whose state is `key`, in [0, 1)."""
    bits = key.astype(np.uint64) + counter.astype(np.uint64) * np.uint64(INCREMENT)
    for shift, multiplier in ROUNDS:
        bits = (bits ^ (bits >> shift)) * np.uint64(multiplier)
    return ((bits ^ (bits >> LAST_SHIFT)) >> (64 - FRACTION_BITS)) * 2.0**-FRACTION_BITS


random_uniform = Elementwise("random_uniform", _uniform, kinds="i", dtype=FLOAT64, cost=20)
