"""Covariance and correlation matrices."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Node, real_dtype, show_shape
from staticad.ops.arguments import agree, as_float
from staticad.ops.norms import vector_norm
from staticad.ops.original import original
from staticad.ops.shapes import squeeze
from staticad.prims.matrices import adjoint, matrix_product, swapped
from staticad.prims.piecewise import nan_unless


def _variables(x: Node, rowvar: bool) -> Node:
    """A row for each. A single row is one variable either way."""
    if x.ndim not in (1, 2):
        raise ValueError(f"expected a vector or a matrix, got shape {show_shape(x.shape)}")
    x = as_float(x if x.ndim == 2 else prims.reshape(x, (1, *x.shape)))
    return x if rowvar or x.shape[0] == 1 else swapped(x)


def _weights(given: Node, x: Node, name: str, *, whole: bool) -> Node:
    fitted = agree(given, x.shape[1:])
    if fitted is None:
        raise ValueError(f"{name} must have shape {show_shape(x.shape[1:])}, got {show_shape(given.shape)}")
    weights = prims.cast(fitted, real_dtype(x.dtype))
    is_valid = (weights >= 0) & prims.equal(weights, prims.floor(weights)) if whole else weights >= 0
    return weights * nan_unless(is_valid, weights.dtype)


def _centered(x: Node, weights: Node) -> Node:
    return x - prims.unreduce(prims.reduce_sum(x * weights, [1]) / prims.reduce_sum(weights, [0]), x.shape, [1])


@original(namespaces=("linalg",), takes_complex=True)
def cov(
    x: Node, rowvar: bool = True, ddof: bool = True, fweights: Node | None = None, aweights: Node | None = None
) -> Node:
    """The covariances of the rows of `x`, or without `rowvar` of its columns. With `ddof` they are unbiased.

    `fweights` count how often each observation occurred, and `aweights` weigh them. A negative weight, or a count
    that is not whole, gives NaN.
    """
    x = _variables(x, rowvar)
    ones = prims.full(x.shape[1:], 1, real_dtype(x.dtype))
    counts = ones if fweights is None else _weights(fweights, x, "fweights", whole=True)
    importance = ones if aweights is None else _weights(aweights, x, "aweights", whole=False)
    weights = counts * importance
    total, factors = prims.reduce_sum(weights, [0]), prims.cast(weights, x.dtype)
    centered = _centered(x, factors)
    freedom = total - int(ddof) * (1 if aweights is None else prims.reduce_sum(weights * importance, [0]) / total)
    sums = matrix_product(centered * factors, adjoint(centered))
    return squeeze(sums / prims.cast(prims.maximum(freedom, 0), x.dtype))


def _within_one(cosines: Node) -> Node:
    """Only rounding takes a cosine past one, so the limits must not flatten its derivatives."""
    return prims.modelled(prims.minimum(prims.maximum(cosines, -1), 1), cosines)


@original(namespaces=("linalg",), takes_complex=True)
def corrcoef(x: Node, rowvar: bool = True) -> Node:
    """The correlations of the rows of `x`, or without `rowvar` of its columns. Those of a constant one are NaN."""
    x = _variables(x, rowvar)
    centered = _centered(x, prims.full(x.shape[1:], 1, x.dtype))
    units = centered / prims.unreduce(prims.cast(vector_norm(centered, 2, 1), x.dtype), x.shape, [1])
    has_observations = prims.scalar(x.shape[1], real_dtype(x.dtype)) > 0
    cosines = matrix_product(units, adjoint(units)) * prims.cast(
        nan_unless(has_observations, real_dtype(x.dtype)), x.dtype
    )
    if x.dtype.kind == "c":
        return squeeze(prims.from_parts(_within_one(prims.real(cosines)), _within_one(prims.imag(cosines))))
    return squeeze(_within_one(cosines))
