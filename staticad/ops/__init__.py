"""The original ops, on nodes, a family per file. Importing a family registers its ops in `ORIGINALS`."""

from staticad.ops import (
    arithmetic,
    auxiliary,
    creation,
    exponential,
    factorizations,
    indexing,
    linalg,
    logic,
    losses,
    neural,
    normalization,
    norms,
    ordering,
    reductions,
    running,
    sampling,
    shapes,
    structured,
    training,
    updating,
)
from staticad.ops.original import ORIGINALS, Original, map_nested
