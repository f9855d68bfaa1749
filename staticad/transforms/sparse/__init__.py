"""Sparse Jacobians: `detection` finds the pattern, and `slots` or `colouring` the entries."""

from staticad.transforms.sparse.detection import pattern_of
from staticad.transforms.sparse.entries import nonzeros
