"""The step `v` that minimizes `|r + J v|² + damping * Σ weights * v²`, from whichever matrix is smaller.

All products are by SciPy's BLAS. NumPy has another, and the idle threads of one would spin beside those of the other.
"""

from __future__ import annotations

import abc
from collections.abc import Iterable

import numpy as np
from scipy.linalg import blas, lapack

from staticad.ir import Array
from staticad.memory import require_memory
from staticad.optimizer._residuals import Residuals


class NormalEquations(abc.ABC):
    """The weights are 1, or if the equations are `scaled`, the squared lengths of the Jacobian's columns."""

    _gram: Array  # Its upper triangle.
    _factor: Array | None = None
    weights: Array
    gradient: Array  # Jᵀr.
    typical: float  # The mean of the diagonal of JᵀJ, in units of the weights.

    def _factorize(self, diagonal: Array | float) -> bool:
        if self._factor is None:
            self._factor = np.empty_like(self._gram, order="F")
        self._factor[...] = self._gram
        self._factor[np.diag_indices(len(self._gram))] += diagonal
        self._factor, info = lapack.dpotrf(self._factor, overwrite_a=True, clean=False)
        return bool(info == 0)

    def _solve(self, vector: Array) -> Array:
        solution: Array = blas.dtrsv(self._factor, blas.dtrsv(self._factor, vector, trans=1))
        return solution

    @abc.abstractmethod
    def step(self, damping: float) -> Array | None:
        """None if rounding has left the matrix indefinite at this damping."""

    @abc.abstractmethod
    def corrected(self, step: Array, residual: Array) -> Array:
        """The step for the latest damping, if the linear model is shifted to give `residual` after `step`."""


def _squared_lengths(squares: Array) -> Array:
    if not np.isfinite(squares).all():
        raise FloatingPointError(
            "minimize_least_squares: a derivative of the residuals is not finite, as that of sqrt at 0;"
            " Executor(check_nan=True) names the op"
        )
    return np.where(squares > 0, squares, 1)  # Nothing moves a parameter whose column is zero.


class _ByParameters(NormalEquations):
    """`(JᵀJ + damping * weights) v = -Jᵀr`. A Jacobian of several blocks is computed again whenever it is needed."""

    def __init__(self, residuals: Residuals, point: Array, residual: Array, scaled: bool) -> None:
        self._residuals, self._point, count = residuals, point, residuals.columns
        self._kept = list(residuals.blocks(point)) if residuals.is_one_block else None
        gram, gradient = np.zeros((count, count), order="F"), np.zeros(count)
        for rows, block in self._blocks():
            gram = blas.dsyrk(1, block.T, 1, gram, overwrite_c=True)
            gradient += blas.dgemv(1, block.T, residual[rows])
        self._gram, self.gradient = residuals.over_ranks(gram), residuals.over_ranks(gradient)
        lengths = _squared_lengths(self._gram.diagonal())
        self.weights = lengths if scaled else np.ones(count)
        self.typical = float(np.mean(self._gram.diagonal() / self.weights))

    def _blocks(self) -> Iterable[tuple[slice, Array]]:
        return self._residuals.blocks(self._point) if self._kept is None else self._kept

    def step(self, damping: float) -> Array | None:
        self._diagonal = damping * self.weights
        return -self._solve(self.gradient) if self._factorize(self._diagonal) else None

    def corrected(self, step: Array, residual: Array) -> Array:
        gradient = np.zeros_like(step)
        for rows, block in self._blocks():
            gradient += blas.dgemv(1, block.T, residual[rows])
        return step - self._solve(self._residuals.over_ranks(gradient) + self._diagonal * step)


class _ByResiduals(NormalEquations):
    """With the columns of J divided by the roots of the weights, `(J Jᵀ + damping) y = -r` and `v = Jᵀy`."""

    def __init__(self, residuals: Residuals, point: Array, residual: Array, scaled: bool) -> None:
        jacobian = np.empty((residuals.rows, residuals.columns))
        for rows, block in residuals.blocks(point):
            jacobian[rows] = block
        self._transposed, self._residual = jacobian.T, residual
        self.gradient = blas.dgemv(1, self._transposed, residual)
        squares = np.einsum("ij,ij->j", jacobian, jacobian)
        lengths = _squared_lengths(squares)
        self.weights = lengths if scaled else np.ones(residuals.columns)
        self.typical, self._roots = float(np.mean(squares / self.weights)), np.sqrt(self.weights)
        if scaled:
            jacobian /= self._roots
        self._gram = blas.dsyrk(1, self._transposed, trans=1)

    def _step_for(self, residual: Array) -> Array:
        step: Array = blas.dgemv(-1, self._transposed, self._solve(residual)) / self._roots
        return step

    def step(self, damping: float) -> Array | None:
        return self._step_for(self._residual) if self._factorize(damping) else None

    def corrected(self, step: Array, residual: Array) -> Array:
        return self._step_for(residual - blas.dgemv(1, self._transposed, step * self._roots, trans=1))


def normal_equations(residuals: Residuals, point: Array, residual: Array, *, scaled: bool) -> NormalEquations:
    rows, columns = residuals.rows, residuals.columns
    by_residuals = rows < columns and residuals.search.ranks is None  # No rank has another's rows.
    numbers = rows * columns + 2 * rows**2 if by_residuals else 2 * columns**2
    what = f"minimize_least_squares: a step for {rows:,} residuals and {columns:,} parameters"
    require_memory(8 * numbers, what, "; use fewer of either, or minimize_scipy on the sum of their squares")
    return (_ByResiduals if by_residuals else _ByParameters)(residuals, point, residual, scaled)
