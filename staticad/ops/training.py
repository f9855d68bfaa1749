"""Ops that optimizers and derivative calls add to a program. Users see them only in its listing."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Dim, DType, Literal, Node, Shape, show_shape, sizes
from staticad.ops import arithmetic
from staticad.ops.arguments import agree, shape_of
from staticad.ops.original import original


class SeedError(ValueError, RuntimeError):
    """Paddle raises the one from `gradients` and the other from `vjp` and `jvp`."""


@original(namespaces=())
def fit_shape(x: Node, shape: Shape, dtype: DType) -> Node:
    """`x`, which must have `shape`, as `dtype`. One element may stand for a scalar."""
    fitted = prims.reshape(x, shape) if {x.shape, shape} == {(1,), ()} else agree(x, shape)
    if fitted is None:
        raise SeedError(f"expected a seed of shape {show_shape(shape)}, got {show_shape(x.shape)}")
    return prims.cast(fitted, dtype)


@original(namespaces=())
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


@original(namespaces=())
def as_sparse(values: Node, shape: tuple[int, int], indptr: Literal, indices: Literal) -> Node:
    """`values`, marked to be fetched as the entries of a CSR matrix."""
    if values.shape != indices.array.shape or indptr.array.shape != (shape[0] + 1,):
        raise ValueError(f"{values.type} are not the values of this pattern")
    return values


@original(namespaces=())
def fold_in(key: Node, number: Node) -> Node:
    """A random key that is unrelated to `key`, and to those for other numbers."""
    return prims.cast(prims.random_uniform(key, -1 - number) * 2.0**53, key.dtype)


@original(namespaces=())
def sgd(param: Node, grad: Node, learning_rate: Node) -> Node:
    """The parameter after a step of gradient descent."""
    return param - prims.cast(learning_rate, param.dtype) * grad


@original(namespaces=())
def adam(
    param: Node,
    grad: Node,
    mean: Node,
    square: Node,
    learning_rate: Node,
    step: Node,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> list[Node]:
    """The parameter and its two moments after step number `step` of Adam."""
    mean = beta1 * mean + (1 - beta1) * grad
    square = beta2 * square + (1 - beta2) * (grad * grad)
    rate = prims.cast(learning_rate / (1 - prims.pow(beta1, step)), param.dtype)
    correction = prims.cast(1 / (1 - prims.pow(beta2, step)), param.dtype)
    return [param - rate * mean / (prims.sqrt(square * correction) + epsilon), mean, square]


@original(namespaces=())
def shrink(param: Node, learning_rate: Node, decay: float) -> Node:
    """The parameter after AdamW's weight decay."""
    return param - prims.cast(learning_rate * decay, param.dtype) * param


@original(namespaces=())
def rmsprop(
    param: Node,
    grad: Node,
    learning_rate: Node,
    rho: float,
    epsilon: float,
    momentum: float,
    velocity: Node,
    square: Node,
    mean: Node | None = None,
) -> list[Node]:
    """The parameter and its state after a step of RMSProp, which is centered if there is a `mean`."""
    spread = square = rho * square + (1 - rho) * (grad * grad)
    if mean is not None:
        mean = rho * mean + (1 - rho) * grad
        # Under a steady gradient, rounding can take the difference below -epsilon.
        spread = arithmetic.maximum(square - mean * mean, 0.0)
    velocity = momentum * velocity + prims.cast(learning_rate, param.dtype) * grad / prims.sqrt(spread + epsilon)
    return [param - velocity, velocity, square, *([] if mean is None else [mean])]
