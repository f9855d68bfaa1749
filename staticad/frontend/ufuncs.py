"""NumPy's ufuncs, and with them its operators, in terms of the ops."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from staticad.frontend.calls import apply
from staticad.frontend.trace import Handle
from staticad.ops import ORIGINALS, Original, arithmetic, auxiliary, logic
from staticad.ops.promotion import Dialect

as_numpy = functools.partial(apply, dialect=Dialect.NUMPY)


def kind_of(x: Any) -> str:
    """The letter of the dtype of an array or a number."""
    return (x._node.dtype if isinstance(x, Handle) else np.asarray(x).dtype).kind


def as_inexact(x: Any) -> Any:
    """Integers and booleans become weak floats."""
    return x if kind_of(x) in "fc" else as_numpy(arithmetic.multiply, x, 1.0)


def _except_for(kinds: str, op: Original[..., Any]) -> Callable[[Any], Any]:
    return lambda x: as_numpy(arithmetic.assign if kind_of(x) in kinds else op, x)


def _as_float(op: Original[..., Any]) -> Callable[[Any], Any]:
    return lambda x: as_numpy(op, as_inexact(x))


def _power(x: Any, y: Any) -> Any:
    is_whole = not isinstance(y, int) and kind_of(y) == "i" and kind_of(x) in "ib"
    return as_numpy(auxiliary.whole_power if is_whole else arithmetic.pow, x, y, on_behalf_of="pow")


def _reciprocal(x: Any) -> Any:
    inverse = as_numpy(arithmetic.reciprocal, x)
    return inverse if kind_of(x) in "fc" else as_numpy(arithmetic.cast, inverse, x.dtype)


# NumPy's and SciPy's ufuncs that mean just what their namesakes among the ops do.
_NAMESAKES = """
    add subtract multiply divide floor_divide remainder matmul maximum minimum hypot logaddexp sign square sqrt trunc
    exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh erf erfc logit isnan isinf isfinite
    equal not_equal less_equal greater_equal logical_and logical_or logical_xor logical_not
    bitwise_and bitwise_or bitwise_xor
"""
_SAME: dict[str, Original[..., Any]] = {
    **{name: ORIGINALS[name] for name in _NAMESAKES.split()},
    **{f"arc{name}": ORIGINALS[f"a{name}"] for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "negative": arithmetic.neg,
    "positive": arithmetic.assign,
    "conjugate": ORIGINALS["conj"],
    "expit": arithmetic.sigmoid,
    "less": logic.less_than,
    "greater": logic.greater_than,
    "invert": logic.bitwise_not,
}
UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(as_numpy, op) for name, op in _SAME.items()},
    "absolute": _except_for("b", arithmetic.abs),
    "floor": _except_for("ib", arithmetic.floor),
    "ceil": _except_for("ib", arithmetic.ceil),
    "fabs": _as_float(arithmetic.abs),
    "rint": _as_float(arithmetic.round),
    "power": _power,
    "reciprocal": _reciprocal,
}
