"""New arrays, and those that are laid out from vectors."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from staticad.frontend.conversion import plain
from staticad.numpy._basics import counting
from staticad.numpy._mirror import Either, Traced, TracedList
from staticad.ops.arguments import integer
from staticad.tensors.calls import op, require_ndim, tensor_function


@tensor_function
def empty(shape: Any, dtype: Any = None) -> Any:
    """An array to be filled. It holds zeros."""
    return op.zeros(shape, dtype)


@tensor_function
def empty_like(x: Traced, dtype: Any = None) -> Any:
    """An array like `x` to be filled. It holds zeros."""
    return op.zeros_like(x, dtype)


@tensor_function
def logspace(start: Either, stop: Either, num: Any, base: Either = 10.0, dtype: Any = None) -> Any:
    """`base ** linspace(start, stop, num)`."""
    powers = op.pow(base, op.linspace(start, stop, num))
    return powers if dtype is None else op.cast(op.multiply(powers, np.ones(1)), dtype)  # With all its digits.


@tensor_function
def diagflat(x: Traced, offset: int = 0) -> Any:
    """The matrix that has the flattened `x` on a diagonal."""
    return op.diag(op.flatten(x), offset)


@tensor_function
def diag_embed(input: Traced, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Any:
    """The matrices, in the axes `dim1` and `dim2`, that have the last axis of `input` on a diagonal."""
    if not input.ndim:
        raise ValueError("expected an array with an axis, got shape []")
    line = np.pad(input, [(0, 0)] * (input.ndim - 1) + [(max(offset, 0), max(-offset, 0))])
    columns = counting(line.shape[-1])
    matrices = op.where(columns - columns[:, None] == offset, line[..., None, :], False)
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


@tensor_function
def block_diag(inputs: TracedList) -> Any:
    """The matrix that has the arrays along its diagonal. A vector counts as a row."""
    blocks = [np.atleast_2d(x) for x in inputs]
    require_ndim(2, *blocks)
    *starts, width = itertools.accumulate([0, *(x.shape[1] for x in blocks)])
    margins = ((start, width - start - x.shape[1]) for start, x in zip(starts, blocks, strict=True))
    return op.concat([np.pad(x, [(0, 0), margin]) for x, margin in zip(blocks, margins, strict=True)])


@tensor_function
def vander(x: Traced, n: int | None = None, increasing: bool = False) -> Any:
    """The matrix whose columns are the first `n` powers of the vector `x`, by default from the highest down."""
    powers = np.vander(x, n, increasing)
    return powers if powers.dtype == x.dtype else powers.astype(x.dtype)


@tensor_function
def tril_indices(row: int, col: int | None, offset: int = 0, dtype: Any = "int64") -> Any:
    """The rows and the columns of what `tril` keeps, as the two rows of an array."""
    return op.cast(np.stack(np.tril_indices(row, offset, col)), dtype)


@tensor_function
def triu_indices(row: int, col: int | None = None, offset: int = 0, dtype: Any = "int64") -> Any:
    """The rows and the columns of what `triu` keeps, as the two rows of an array."""
    return op.cast(np.stack(np.triu_indices(row, offset, col)), dtype)


@tensor_function
def cartesian_prod(x: TracedList) -> Any:
    """A row for each way to take one element from each of the vectors. A single vector stays one."""
    grids = op.meshgrid(*x)
    return grids[0] if len(grids) == 1 else op.stack([grid.flatten() for grid in grids], 1)


@tensor_function
def combinations(x: Traced, r: int = 2, with_replacement: bool = False) -> Any:
    """A row for each choice of `r` elements of the vector `x`, in their order."""
    require_ndim(1, x)
    if r == 0:
        return x[:0]
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    choices = choose(range(integer(plain(x.shape[0]), "the length of x")), r)
    return x[np.array(list(choices), np.int64).reshape(-1, r)]
