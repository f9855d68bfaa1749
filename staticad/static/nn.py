"""Layers as functions that create their own parameters, and Paddle's names for loops and branches."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from staticad.control import cond, py_func, while_loop
from staticad.frontend.lines import at_user_line
from staticad.frontend.settings import unique_name
from staticad.frontend.variable import Tensor
from staticad.lazy import lacking
from staticad.nn import functional
from staticad.nn._parameters import new_parameter

__all__ = ["cond", "fc", "py_func", "while_loop"]

__getattr__ = lacking(__name__)


def fc(
    x: Tensor | Sequence[Tensor],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Any = None,
    bias_attr: Any = None,
    activation: str | None = None,
    name: str | None = None,
) -> Any:
    """`activation(x @ weight + bias)` with new parameters, after the axes of `x` from `num_flatten_dims` on are merged.

    Each of a list of inputs gets its own weight, and the products are added. `bias_attr=False` drops the bias,
    and `activation` names a function of `nn.functional`.
    """
    inputs: list[Any] = list(x) if isinstance(x, list | tuple) else [x]
    attrs = weight_attr if isinstance(weight_attr, list | tuple) else [weight_attr] * len(inputs)
    with at_user_line("fc"):  # First, so that a mistake leaves no parameter behind.
        if not inputs or len(attrs) != len(inputs):
            raise ValueError(f"expected inputs and a weight_attr for each, got {len(inputs)} and {len(attrs)}")
        widths = [_width(item, num_flatten_dims) for item in inputs]
        activate = None if activation is None else _activation(activation)
    name, total = name or unique_name("fc"), None
    for i, (item, width, attr) in enumerate(zip(inputs, widths, attrs, strict=True)):
        weight = new_parameter([width, size], item.dtype, f"{name}.w_{i}", attr)
        product = item.flatten(num_flatten_dims) @ weight
        total = product if total is None else total + product
    assert total is not None
    if bias_attr is not False:
        attr = None if bias_attr is True else bias_attr
        total = total + new_parameter([size], total.dtype, f"{name}.b_0", attr, is_bias=True)
    return total if activate is None else activate(total)


def _width(x: Any, first_merged: int) -> int:
    if not isinstance(x, Tensor) or x.dtype.kind != "f":
        raise TypeError(f"expected a float Variable, got {x!r}")
    if not x.ndim or not (first_merged == -1 or 0 < first_merged < x.ndim):
        raise ValueError(f"num_flatten_dims must be -1 or an axis of shape {x.shape} but the first, got {first_merged}")
    lengths = x._node.shape[first_merged:]
    known = [n for n in lengths if isinstance(n, int)]
    if len(known) != len(lengths):
        raise ValueError(f"the lengths from axis {first_merged} on must be known, got shape {x.shape}")
    return math.prod(known)


def _activation(name: str) -> Callable[[Any], Any]:
    if name in functional.__all__:
        function: Callable[[Any], Any] = getattr(functional, name)
        if sum(p.default is p.empty for p in inspect.signature(function).parameters.values()) == 1:
            return function
    raise ValueError(f"activation must name a function of one array in nn.functional, such as 'tanh', got {name!r}")
