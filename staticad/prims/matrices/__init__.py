"""Solving and factorizing stacks of matrices."""

from staticad.prims.matrices.algebra import diagonal_offsets, identity_like, matrix_product, stacked_parts, swapped
from staticad.prims.matrices.base import MatrixFunction
from staticad.prims.matrices.determinants import det, determinant, slogdet
from staticad.prims.matrices.factorizations import cholesky, eigh, qr, svd
from staticad.prims.matrices.solving import inverse, solve
