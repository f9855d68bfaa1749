"""Which sums need care. Adding n float32 numbers in a row can be off by n roundings, and past 2^24 terms it stalls.

So only short runs of terms are added in float32. Longer sums, or the results of their runs, are added in float64.
"""

from __future__ import annotations

import numpy as np

from staticad import prims
from staticad.ir import FLOAT32, Dim, DType, Node, sizes

LONGEST_PLAIN_SUM = 512  # About what BLAS adds in a row.
TERMS_PER_RUN = 256  # Of a longer product.


def is_long_sum(dtype: DType, terms: Dim) -> bool:
    """An unknown number of terms is long."""
    return dtype == FLOAT32 and not sizes.at_most(terms, LONGEST_PLAIN_SUM)


def most_repeats(scatter: Node) -> Dim:
    """A bound on the updates that meet in one place."""
    index, axis = scatter.inputs[1], scatter.attrs["axis"]
    updates: Dim = index.shape[axis]
    if index.op is prims.broadcast and axis in index.attrs["axes"]:
        index = index.inputs[0]
    # Shifting, stretching and checking keep positions apart, as in the transpose of a slice with a step.
    while index.op in (prims.add, prims.mul, prims.check_index):
        varying = [x for x in index.inputs if x.op is not prims.broadcast or x.inputs[0].shape]
        if len(varying) != 1 or (index.op is prims.mul and not any(map(prims.uniform_value, index.inputs))):
            return updates
        [index] = varying
    if index.op is prims.constant:
        return int(np.unique(index.attrs["value"].array, return_counts=True)[1].max())
    return 1 if index.op is prims.iota else updates
