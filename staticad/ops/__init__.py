"""The original ops, on nodes, a family per file. Importing a family registers its ops in `ORIGINALS`."""

from staticad.ops import (
    arithmetic,
    auxiliary,
    covariance,
    creation,
    exponential,
    factorizations,
    indexing,
    least_squares,
    linalg,
    logic,
    losses,
    matrix_functions,
    neural,
    normalization,
    norms,
    ordering,
    pivoting,
    reductions,
    running,
    sampling,
    shapes,
    structured,
    training,
    updating,
)
from staticad.ops.original import ORIGINALS, Original, map_nested
