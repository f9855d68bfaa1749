"""Sparse Jacobians as users hold them: a vector of non-zeros in the Program, and a pattern known beforehand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from staticad.frontend.lines import at_user_line
from staticad.frontend.trace import Frame, Handle, Trace
from staticad.frontend.values import Kind, Value
from staticad.ir import Array, Literal, Node, SharingBuilder, TensorType, building, sizes, toposort
from staticad.memory import require_memory
from staticad.ops import arithmetic, auxiliary
from staticad.transforms import blocks, requests
from staticad.transforms.linear import linearize
from staticad.transforms.lower import expanded_operands
from staticad.transforms.requests import Operands, copy_of
from staticad.transforms.simplify import simplify


class SparseMatrix(Handle):
    """A sparse matrix in a Program. Fetching it gives a `scipy.sparse.csr_array`."""

    _frame: Frame

    def _operand(self) -> NoReturn:
        raise TypeError("a sparse matrix can only be fetched, or returned through jit; its `values` are a Variable")

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        shape: tuple[int, int] = self._node.attrs["shape"]
        return shape

    @property
    def values(self) -> Any:
        """The entries that the pattern names, in CSR order, as a Variable that can be used and differentiated."""
        with at_user_line("values"):
            trace = self._frame.trace
            return trace.new_handle(Value(copy_of(trace.own(self)), trace.kind))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"a sparse matrix has no {name!r} until it is fetched, or returned through jit; its `values` are a Variable"
        )

    def __repr__(self) -> str:
        return f"SparseMatrix({self.name!r}, shape={self.shape}, nnz={self._node.shape[0]})"


def handle_for(trace: Trace, value: Value) -> Any:
    """A new handle on `value`, which may be a sparse matrix. At the top level of a Program, an array is a Variable."""
    node = value.node
    if node.op is auxiliary.as_sparse:
        return trace.new_handle(value._replace(node=node.with_inputs(node.inputs)), "sparse", SparseMatrix)
    is_variable = trace.kind is Kind.VARIABLE and len(trace.frames) == 1
    return trace.new_handle(value._replace(kind=Kind.VARIABLE) if is_variable else value)


def pattern_of(operands: Operands, *, hessian: bool) -> tuple[Any, bool]:
    """A boolean `csr_array`, and whether the values are symmetric too. With a cut or a custom rule they may not be."""
    from staticad.transforms import sparse  # SciPy's sparse matrices are slow to import.

    if any(x.dtype.kind == "c" for x in (*operands.outputs, *operands.inputs)):
        raise TypeError(
            "a sparse derivative is of real outputs by real inputs; as_real gives the parts of complex ones"
        )
    lowered = expanded_operands(operands)
    with building(SharingBuilder(simplify)):
        pattern = sparse.pattern_of(linearize(lowered.outputs, lowered.inputs, set(lowered.cuts)), lowered.outputs)
    symmetric = (
        hessian
        and not operands.cuts
        and not any(
            node.op in (arithmetic.detach, blocks.custom_jvp, blocks.custom_vjp) for node in toposort(operands.outputs)
        )
    )
    if symmetric:
        pattern = pattern.multiply(pattern.T).tocsr()
        pattern.sort_indices()
    return pattern, symmetric


def sparse_jacobian(operands: Operands, pattern: Any, *, symmetric: bool, prim: bool) -> Node:
    width = np.int32 if max(pattern.nnz, *pattern.shape) < 2**31 else np.int64
    attrs = {name: Literal(getattr(pattern, name).astype(width)) for name in ("indptr", "indices")}
    [values] = requests.sparse_jacobian(operands, prim=prim, symmetric=symmetric, **attrs)
    return auxiliary.as_sparse.record({"values": values, "shape": tuple(map(int, pattern.shape)), **attrs})


def require_room_for_dense(jacobian: TensorType) -> None:
    if isinstance(count := sizes.product(jacobian.shape), int):
        hint = "; ask for .sparse(), or sparse=True in func, or index a part of it"
        require_memory(count * jacobian.dtype.itemsize, f"a dense Jacobian or Hessian of type {jacobian}", hint)


def matrix_maker(node: Node) -> Callable[[Array], Any] | None:
    """If `node` stands for a sparse matrix, the function from its values to that."""
    if node.op is not auxiliary.as_sparse:
        return None
    import scipy.sparse

    indptr, indices = node.attrs["indptr"].array, node.attrs["indices"].array
    template = scipy.sparse.csr_array((np.zeros(len(indices), node.dtype), indices, indptr), node.attrs["shape"])
    template.check_format()
    kind, indices, indptr = type(template), template.indices, template.indptr
    attributes = {**vars(template), "data": None}

    def matrix(values: Array) -> Any:
        # The constructor's checks, and even `copy.copy`, take as long as a small Jacobian does.
        made = object.__new__(kind)
        # SciPy changes a pattern in place, as in `eliminate_zeros`, so no two matrices may share one.
        vars(made).update(attributes, data=values, indices=indices.copy(), indptr=indptr.copy())
        return made

    return matrix
