"""NumPy's protocols, by which its own functions and SciPy's ufuncs hand a traced value to their mirrors here."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from staticad.frontend.trace import Handle
from staticad.frontend.ufuncs import UFUNCS
from staticad.ir import Array
from staticad.lazy import LOADING


def library(name: str) -> ModuleType:
    """`staticad.numpy` and `staticad.scipy` are built on the frontend and are slow to import, so they go by name."""
    with LOADING:
        return importlib.import_module(f"staticad.{name}")


def mirror_of(function: Callable[..., Any]) -> Any:
    if isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is not function:
        library("scipy.special")
    return library("numpy")._mirror_of(function)


def is_sparse(value: Any) -> bool:
    """Whether it is a sparse matrix, traced or SciPy's. To ask SciPy would take a slow import."""
    return hasattr(type(value), "nnz")


def sparse_operation(ufunc: str, *operands: Any) -> Any:
    return library("scipy.sparse")._operation(ufunc, *operands)


def deferral_of_scipy() -> Array | None:
    """For `__array__` to return if it is called by an operator of one of SciPy's sparse matrices, and else None.

    Those heed no protocol of NumPy's. They give way to the other operand only if it converts to a 0-d array of objects.
    """
    frame: Any = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__", "").startswith("scipy.sparse._"):
        if frame.f_code.co_name in ("__matmul__", "__mul__", "__truediv__"):
            return np.array(None)
        frame = frame.f_back
    return None


class Dispatching:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        is_operator = method == "__call__" and not kwargs and ufunc.__name__ in UFUNCS
        if is_operator and any(isinstance(x, Handle) for x in inputs):  # As in `array * x`, which needs no library.
            return UFUNCS[ufunc.__name__](*inputs)
        return getattr(mirror_of(ufunc), method)(*inputs, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return mirror_of(function)(*args, **kwargs)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]  # It refuses unknown ones.
        return library("numpy")

    @property
    def at(self) -> Any:
        """`x.at[index].set(value)` is a copy of `x` after `x[index] = value`. So are add, multiply, min and max."""
        return library("numpy")._Updates(self)
