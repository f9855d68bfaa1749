"""Creating parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from staticad.frontend.conversion import plain
from staticad.frontend.inputs import Parameter
from staticad.frontend.program import default_main_program, in_dynamic_mode
from staticad.frontend.settings import SETTINGS, unique_name
from staticad.frontend.variable import at_user_line
from staticad.ir import as_dtype
from staticad.nn.initializer import Constant, Initializer, XavierUniform
from staticad.ops.arguments import integer, shape_of


@dataclass
class ParamAttr:
    """A parameter's name, its initializer, and whether optimizers change it."""

    name: str | None = None
    initializer: Initializer | None = None
    trainable: bool = field(default=True, kw_only=True)


def create_parameter(
    shape: Sequence[int],
    dtype: Any = None,
    name: str | None = None,
    attr: ParamAttr | Initializer | str | None = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A trainable array. Unless an initializer is given, a bias starts at zero and any other is Xavier uniform."""
    with at_user_line("create_parameter"):
        if not isinstance(attr, ParamAttr | Initializer | str | None):
            raise TypeError(f"attr must be a ParamAttr, an initializer or a name, got {type(attr).__name__}")
        if not isinstance(attr, ParamAttr):
            attr = ParamAttr(initializer=attr) if isinstance(attr, Initializer) else ParamAttr(attr)
        if attr.name and not in_dynamic_mode() and attr.name in default_main_program().global_block().vars:
            raise ValueError(f"the program has a variable called {attr.name!r} already; to share it, use it twice")
        initializer = attr.initializer or default_initializer or (Constant() if is_bias else XavierUniform())
        value = initializer._sample(tuple(integer(n, "a parameter's length") for n in shape_of(plain(shape))))
        value = np.asarray(value, SETTINGS.default_dtype if dtype is None else as_dtype(dtype))
    parameter = Parameter(
        value, attr.name or name or f"{unique_name('create_parameter')}.w_0", trainable=attr.trainable
    )
    if not in_dynamic_mode():
        default_main_program()._adopt(parameter)
    return parameter
