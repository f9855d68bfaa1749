"""What stands for SciPy's classes of sparse matrices. Called with a traced value, each gives a traced matrix."""

from __future__ import annotations

import abc
import functools
from typing import Any

import scipy.sparse

from staticad.frontend.conversion import leaves
from staticad.frontend.program import trace_for
from staticad.frontend.sparse_matrix import Flavour, SparseMatrix
from staticad.lazy import once
from staticad.numpy._mirror import Either, is_traced
from staticad.scipy._classes import named_mirror
from staticad.scipy.sparse._arithmetic import elementwise_product
from staticad.scipy.sparse._assembly import Labels, as_matrix

_FORMATS = ("csr", "csc", "coo", "dia")


def _flavour_of(theirs: type) -> Flavour:
    format, _, family = theirs.__name__.partition("_")
    return Flavour(format, family == "matrix")


def _of_entries(theirs: type, data: Any, *pattern: Any, shape: Any) -> Any:
    if is_traced(pattern):
        raise TypeError("the pattern of a sparse matrix must be known when it is traced; only its values can vary")
    labels = Labels()
    if len(pattern) == 1 and _flavour_of(theirs).format != "dia":
        theirs = scipy.sparse.coo_array  # The others would add up the labels of entries that repeat.
    labelled = theirs((labels.of_array(data), *pattern), shape)
    if len(pattern) == 2:
        labelled.check_format()
    return labels.restored(labelled)


def _constructed(
    theirs: type, arg1: Either, shape: Any = None, dtype: Any = None, copy: bool = False, *, maxprint: Any = None
) -> Any:
    flavour = _flavour_of(theirs)
    matrix = _of_entries(theirs, *arg1, shape=shape) if isinstance(arg1, tuple) else as_matrix(arg1)
    if shape is not None and tuple(shape) != matrix.shape:
        raise ValueError(f"the matrix has shape {matrix.shape}, not {tuple(shape)}")
    made = (matrix if dtype is None else matrix.astype(dtype)).asformat(flavour.format)
    made._flavour = flavour
    return made


class _StandIn(abc.ABCMeta):
    _theirs: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if "_theirs" not in vars(cls):  # A user's subclass.
            return super().__call__(*args, **kwargs)
        plain = cls._theirs if trace_for(leaves(args)) is None else super().__call__
        return named_mirror(cls.__name__, plain, functools.partial(_constructed, cls._theirs))(*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        if "_theirs" not in vars(cls):
            return super().__instancecheck__(instance)
        if isinstance(instance, SparseMatrix):
            return instance._flavour == _flavour_of(cls._theirs)
        return isinstance(instance, cls._theirs)


def _multiply(self: Any, other: Any) -> Any:
    """The one method of a plain matrix that can take a traced value, and that no operator stands for."""
    plain = self._theirs.multiply
    return named_mirror("multiply", plain, elementwise_product)(self, other)


@once
def _stand_in(theirs: type) -> type:
    own = {"_theirs": theirs, "multiply": _multiply, "__module__": __package__, "__doc__": theirs.__doc__}
    return _StandIn(theirs.__name__, (theirs,), own)


def mirrored(name: str, value: Any) -> Any:
    """What a name of `scipy.sparse` that is no function stands for."""
    is_class = isinstance(value, type) and issubclass(value, scipy.sparse.sparray | scipy.sparse.spmatrix)
    return _stand_in(value) if is_class and _flavour_of(value).format in _FORMATS else value
