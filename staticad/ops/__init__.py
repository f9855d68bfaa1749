"""The original ops, on nodes, a family per file. Importing a family registers its ops in `ORIGINALS`."""

from staticad.ops import (
    arithmetic,
    creation,
    exponential,
    indexing,
    linalg,
    logic,
    neural,
    reductions,
    running,
    shapes,
    training,
    updating,
)
from staticad.ops.original import ORIGINALS, Original, map_nested
