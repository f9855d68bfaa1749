"""Linear systems, determinants and factorizations, of one matrix or of a stack of them."""

from __future__ import annotations

from staticad import prims
from staticad.ir import INT64, Dim, Node, show_shape, sizes
from staticad.ops.arguments import agree, as_float, promote
from staticad.ops.original import original
from staticad.prims import matrices
from staticad.prims.matrices import matrix_product, stacked_parts, swapped

_LINALG = ("linalg",)


def square_matrices(x: Node) -> Node:
    square = agree(x, (*x.shape[:-1], x.shape[-2])) if x.ndim >= 2 else None
    if square is None:
        raise ValueError(f"expected square matrices, got shape {show_shape(x.shape)}")
    return as_float(square)


def symmetric_matrices(x: Node, *, upper: bool) -> Node:
    """The symmetric matrix that one triangle of `x` stands for."""
    x = swapped(square_matrices(x)) if upper else square_matrices(x)
    return prims.select(matrices.diagonal_offsets(x.shape) > 0, swapped(x), x)


def linear_system(x: Node, y: Node) -> tuple[Node, Node]:
    """Square matrices and right-hand sides, with the same leading axes."""
    a, b = promote(square_matrices(x), as_float(y))
    fitted = agree(b, (*b.shape[:-2], a.shape[-1], b.shape[-1])) if b.ndim >= 2 else None
    if fitted is None:
        raise ValueError(f"cannot solve with shapes {show_shape(x.shape)} and {show_shape(y.shape)}")
    batch = prims.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return prims.broadcast_to(a, batch + a.shape[-2:]), prims.broadcast_to(fitted, batch + fitted.shape[-2:])


def any_matrices(x: Node) -> Node:
    if x.ndim < 2:
        raise ValueError(f"expected matrices, got shape {show_shape(x.shape)}")
    return as_float(x)


def _svd_of_unknown_shape(x: Node) -> list[Node]:
    """`u`, a row of values, and `v`. The primitive takes tall matrices, and only the run shows whether `x` is one."""
    (*batch, m, n), axis = x.shape, x.ndim - 2
    long, short = sizes.maximum(m, n), sizes.minimum(m, n)
    is_tall, width = prims.scalar(m, INT64) >= prims.scalar(n, INT64), prims.scalar(n, INT64)
    i, j = (prims.broadcast(prims.iota(count), (long, short), [k]) for k, count in enumerate((long, short)))
    positions = prims.reshape(prims.select(is_tall, i * width + j, j * width + i), (long * short,))
    tall = prims.gather(prims.reshape(x, (*batch, m * n)), prims.broadcast_to(positions, (*batch, long * short)), axis)
    packed = matrices.svd(prims.reshape(tall, (*batch, long, short)))

    def factor(count: Dim, comes_first: Node) -> Node:
        rows = prims.iota(count) + prims.select(comes_first, 0, prims.scalar(long + 1, INT64))
        return prims.gather(packed, prims.broadcast(rows, (*batch, count, short), [axis]), axis)

    return [factor(m, is_tall), prims.take_slice(packed, axis, long, 1), factor(n, ~is_tall)]


def _row_as_vector(row: Node) -> Node:
    return prims.reshape(row, (*row.shape[:-2], row.shape[-1]))


@original(namespaces=_LINALG)
def solve(x: Node, y: Node, left: bool = True) -> Node:
    """The solution `z` of `x @ z = y`, or without `left` of `z @ x = y`. A singular matrix gives NaN."""
    a, b = promote(square_matrices(x), as_float(y))
    is_vector = b.ndim == 1 or (a.ndim > 2 and b.shape == a.shape[:-1])
    if not left:
        a, b = swapped(a), b if is_vector or not b.ndim else swapped(b)
    if is_vector:
        b = prims.reshape(b, (*b.shape, 1))
    fitted = agree(b, (*b.shape[:-2], a.shape[-1], b.shape[-1])) if b.ndim else None
    if fitted is None:
        raise ValueError(f"cannot solve with shapes {show_shape(x.shape)} and {show_shape(y.shape)}")
    batch = prims.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    z = matrices.solve(*(prims.broadcast_to(side, batch + side.shape[-2:]) for side in (a, fitted)))
    return prims.reshape(z, z.shape[:-1]) if is_vector else z if left else swapped(z)


@original(namespaces=_LINALG)
def triangular_solve(
    x: Node, y: Node, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Node:
    """`solve` with one triangle of `x`, transposed if asked, and with `unitriangular` taking its diagonal as ones."""
    if y.ndim == 1:
        z = triangular_solve(x, prims.reshape(y, (*y.shape, 1)), upper, transpose, unitriangular)
        return prims.reshape(z, z.shape[:-1])
    a, b = linear_system(swapped(square_matrices(x)) if transpose else x, y)
    return matrices.triangular_solve(a, b, lower=bool(upper) == bool(transpose), unit=bool(unitriangular))


@original(namespaces=_LINALG)
def cholesky_solve(x: Node, y: Node, upper: bool = False) -> Node:
    """The solution `z` of `a @ z = x`, where `y` is what `cholesky(a, upper)` gives."""
    if x.ndim == 1:
        z = cholesky_solve(prims.reshape(x, (*x.shape, 1)), y, upper)
        return prims.reshape(z, z.shape[:-1])
    halfway = triangular_solve(y, x, upper=upper, transpose=upper)
    return triangular_solve(y, halfway, upper=upper, transpose=not upper)


@original(namespaces=_LINALG)
def inv(x: Node) -> Node:
    """The inverse. A singular matrix gives NaN."""
    a = square_matrices(x)
    return matrices.solve(a, matrices.identity_like(a))


inverse = original("inverse")(inv.body)


@original(namespaces=_LINALG)
def det(x: Node) -> Node:
    """The determinant. It can be differentiated at singular matrices too."""
    return matrices.determinant(square_matrices(x))


@original(namespaces=_LINALG)
def slogdet(x: Node) -> Node:
    """The sign of the determinant and the logarithm of its magnitude, stacked along a new first axis."""
    packed = matrices.slogdet(square_matrices(x))
    return prims.transpose(packed, prims.moved_order(packed.ndim, packed.ndim - 1, 0))


@original(namespaces=("tensor", "linalg"))
def cholesky(x: Node, upper: bool = False) -> Node:
    """The lower factor, from the lower triangle of `x`; or with `upper` the upper ones.

    A matrix that is not positive definite gives NaN.
    """
    lower = matrices.cholesky(symmetric_matrices(x, upper=upper))
    return swapped(lower) if upper else lower


@original(namespaces=_LINALG)
def eigh(x: Node, UPLO: str = "L") -> list[Node]:
    """The ascending eigenvalues, and the eigenvectors as columns, of the symmetric matrix in the triangle `UPLO`."""
    if UPLO not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', got {UPLO!r}")
    a = symmetric_matrices(x, upper=UPLO == "U")
    values, vectors = stacked_parts(matrices.eigh(a), [1, a.shape[-1]])
    return [_row_as_vector(values), vectors]


@original(namespaces=_LINALG)
def eigvalsh(x: Node, UPLO: str = "L") -> Node:
    """The eigenvalues that `eigh` gives."""
    return eigh(x, UPLO)[0]


@original(namespaces=_LINALG)
def qr(x: Node, mode: str = "reduced") -> list[Node]:
    """`q` with orthonormal columns and upper triangular `r`, whose product is `x`."""
    if mode != "reduced":
        raise ValueError(f"only mode='reduced' is supported, got {mode!r}")
    x = any_matrices(x)
    (m, n), last = x.shape[-2:], x.ndim - 1
    if sizes.at_most(n, m):
        return stacked_parts(matrices.qr(x), [m, n])
    k = sizes.minimum(m, n)
    q, r = stacked_parts(matrices.qr(prims.take_slice(x, last, 0, k)), [m, k])
    return [q, prims.concat([r, matrix_product(swapped(q), prims.take_slice(x, last, k, n - k))], last)]


@original(namespaces=_LINALG)
def svd(x: Node, full_matrices: bool = False) -> list[Node]:
    """`u`, the descending singular values `s`, and `vh`, such that `x` is `u @ diag(s) @ vh`."""
    x = any_matrices(x)
    m, n = x.shape[-2:]
    if full_matrices and sizes.differ(m, n):
        raise ValueError("full_matrices is not supported: the extra columns are arbitrary, and have no derivative")
    if full_matrices:
        x, n = square_matrices(x), m
    if sizes.at_most(n, m):
        u, s, v = stacked_parts(matrices.svd(x), [m, 1, n])
    elif sizes.at_most(m, n):
        v, s, u = stacked_parts(matrices.svd(swapped(x)), [n, 1, m])
    else:
        u, s, v = _svd_of_unknown_shape(x)
    return [u, _row_as_vector(s), swapped(v)]


@original(namespaces=_LINALG)
def svdvals(x: Node) -> Node:
    """The singular values that `svd` gives."""
    return svd(x)[1]
