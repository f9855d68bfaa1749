"""Ops that derivatives, loops and maps add to a program. Users see them only in its listing."""

from __future__ import annotations

from staticad import prims
from staticad.ir import FLOAT64, INT64, Dim, DType, Literal, Node, Operand, Shape, show_shape, sizes
from staticad.ops import arithmetic
from staticad.ops.arguments import agree, shape_of
from staticad.ops.original import original


class SeedError(ValueError, RuntimeError):
    """Paddle raises the one from `gradients` and the other from `vjp` and `jvp`."""


@original(namespaces=(), takes_complex=True)
def fit_shape(x: Node, shape: Shape, dtype: DType) -> Node:
    """`x`, which must have `shape`, as `dtype`. One element may stand for a scalar."""
    shaped = prims.reshape(x, shape) if {x.shape, shape} == {(1,), ()} else agree(x, shape)
    if shaped is None:
        raise SeedError(f"expected a seed of shape {show_shape(shape)}, got {show_shape(x.shape)}")
    return prims.cast(shaped, dtype)


def fitted(x: Node, shape: Shape, dtype: DType) -> Node:
    """One node of the source graph for `fit_shape`."""
    return fit_shape.record({"x": x, "shape": shape, "dtype": dtype})


@original(namespaces=(), keeps_dtypes=True)
def whole_number(x: Node, estimate: Node, dtype: DType) -> Node:
    """The integers `x` as `dtype`. The run fails if their `estimate` shows that they do not fit, or have wrapped."""
    bound, size = 2.0 ** (8 * dtype.itemsize - 1), prims.cast(estimate, FLOAT64)
    fits = prims.cast((size >= -bound) & (size < bound), dtype)
    return prims.cast(x, dtype) * prims.check_fit(fits)


@original(namespaces=())
def passed(condition: Node, check: str) -> Node:
    """Ones. The run fails with the error of the named check unless `condition` holds everywhere."""
    known = {op.twin.name: op for op in prims.CHECKS if isinstance(op, prims.NonZero)}
    if check not in known:
        raise ValueError(f"there is no check called {check!r}")
    return known[check](prims.cast(condition, INT64))


@original(namespaces=())
def whole_power(x: Operand, y: Node) -> Node:
    """`x ** y` of integers. As in NumPy, the run fails if an exponent is negative: the power would be a fraction."""
    return arithmetic.pow(x, y * prims.check_exponent(prims.cast(y >= 0, y.dtype)))


@original(namespaces=())
def in_range(index: Node, length: Dim) -> Node:
    """`index`. The run fails unless it is from 0 to below `length`, so a negative one does not count from the end."""
    wide = prims.cast(index, INT64)
    return prims.check_index(prims.select(wide < 0, prims.scalar(length, INT64), wide), length)


@original(namespaces=(), takes_complex=True)
def block_of(matrix: Node, rows: tuple[Dim, Dim], columns: tuple[Dim, Dim], shape: Shape, dtype: DType) -> Node:
    """The `rows` and `columns` of `matrix`, each given by a start and a count, in `shape`."""
    if matrix.ndim != 2:
        raise ValueError(f"expected a matrix, got shape {show_shape(matrix.shape)}")
    for axis, part in enumerate([rows, columns]):
        # A slice trusts its bounds, and these may come from a file.
        start, count = (sizes.maximum(n, 0) for n in shape_of(part))
        roomy = agree(matrix, prims.replaced(matrix.shape, axis, sizes.maximum(matrix.shape[axis], start + count)))
        if roomy is None:
            raise ValueError(f"the block does not fit into shape {show_shape(matrix.shape)}")
        matrix = prims.take_slice(roomy, axis, start, count)
    return prims.cast(prims.reshape(matrix, shape), dtype)


@original(namespaces=(), takes_complex=True)
def as_sparse(values: Node, shape: tuple[int, int], indptr: Literal, indices: Literal) -> Node:
    """`values`, marked to be fetched as the entries of a CSR matrix."""
    if values.shape != indices.array.shape or indptr.array.shape != (shape[0] + 1,):
        raise ValueError(f"{values.type} are not the values of this pattern")
    return values


@original(namespaces=())
def fold_in(key: Node, number: Node) -> Node:
    """A random key that is unrelated to `key`, and to those for other numbers."""
    return prims.cast(prims.random_uniform(key, -1 - number) * 2.0**53, key.dtype)
