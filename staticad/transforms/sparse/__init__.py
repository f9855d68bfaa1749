"""Sparse Jacobians: `detection` finds the pattern, and `entries` the values in it."""

from staticad.transforms.sparse.detection import pattern_of
from staticad.transforms.sparse.entries import nonzeros
