"""The primitives that a processor computes by routines that serve every size: factorizations, solves and sorting."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Dim, Node, sizes
from staticad.prims.matrices import cholesky, eigh, lu, lu_solve, qr, svd, triangular_solve

SOLVES = (triangular_solve, lu_solve)
ROUTINES = (lu, cholesky, qr, eigh, svd, *SOLVES, prims.argsort)

PADDING = 16  # Elements. No vector has more.
SHORTEST_RUN = 16  # Of a sort, which then merges the runs.

_LARGEST_ORDER = 128
_LARGEST_QR = (256, 64)
_LARGEST_SIDE_BY_SIDE = 20
_FEW_COLUMNS = 8  # BLAS would take longer to pack the matrix than to solve for these.


def needs_library(op: prims.Primitive, rows: int, columns: int) -> bool:
    """Whether LAPACK or BLAS does the job, by the shape of the last operand. Otherwise generated loops do."""
    if op is prims.argsort:
        return False
    if op in SOLVES:
        return rows > _LARGEST_ORDER and columns > _FEW_COLUMNS
    if op is qr:
        return rows > _LARGEST_QR[0] or columns > _LARGEST_QR[1]
    return op in (eigh, svd) or max(rows, columns) > _LARGEST_ORDER


def runs_in_tiles(node: Node) -> bool:
    """Not if it is known to need the library, which has threads of its own."""
    assert isinstance(node.op, prims.Primitive)
    if node.op is prims.argsort:
        return True
    return not needs_library(node.op, *(n if isinstance(n, int) else 0 for n in node.inputs[0].shape[-2:]))


def suits_lanes(node: Node) -> bool:
    """Whether its matrices are best computed side by side."""
    shape = node.inputs[0].shape[-2:]
    return node.op in (lu, cholesky, *SOLVES) and all(sizes.at_most(n, _LARGEST_SIDE_BY_SIDE) for n in shape)


def routine_work(node: Node) -> int:
    """A rough time, in additions."""
    elements = sizes.estimate(*node.inputs[-1].shape)
    if node.op is prims.argsort:
        return 16 * elements * sizes.estimate(node.shape[node.attrs["axis"]]).bit_length()
    return elements * (16 + min(map(sizes.estimate, node.inputs[0].shape[-2:])))


def padded(length: Dim) -> Dim:
    return sizes.ceil_div(length, PADDING) * PADDING


def lapack_room(op: prims.Primitive, rows: Dim, columns: Dim) -> Dim:
    """LAPACK's `lwork`: its documented minimum, and enough more for its blocked methods."""
    if op is eigh:
        return 2 * columns * columns + 72 * columns + 1
    if op is svd:
        return 4 * columns * columns + 256 * columns + rows
    return 64 * columns if op is qr else 0


def room_side_by_side(rows: Dim, columns: Dim) -> Dim:
    """By the shape of the first operand."""
    return rows * (columns + 2) * PADDING


def room_for(op: prims.Primitive, rows: Dim, columns: Dim) -> Dim:
    """How many elements of its result's dtype a routine may use beside its operands."""
    if op is prims.argsort:
        return 4 * columns + columns // SHORTEST_RUN + 2
    if op in SOLVES:
        return rows * PADDING
    if op is eigh:
        return columns * columns + 6 * columns + 3 + lapack_room(op, rows, columns)
    if op is svd:
        return (2 * rows + columns + 9) * columns + lapack_room(op, rows, columns)
    if op is qr:
        for_loops = 2 * sizes.minimum(rows, _LARGEST_QR[0]) * padded(columns)
        return columns + sizes.maximum(for_loops, rows * columns + lapack_room(op, rows, columns))
    for_loops = sizes.product(padded(sizes.minimum(n, _LARGEST_ORDER)) for n in (rows, columns))
    return for_loops if op is cholesky else sizes.maximum(for_loops, (rows + 1) * columns)
