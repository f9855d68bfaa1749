"""Creating parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from staticad.frontend.conversion import plain
from staticad.frontend.options import require_defaults
from staticad.frontend.program import default_main_program, default_startup_program, in_dynamic_mode
from staticad.frontend.settings import SETTINGS, unique_name
from staticad.frontend.states import Parameter
from staticad.frontend.variable import at_user_line
from staticad.ir import as_dtype
from staticad.nn.initializer import Constant, Initializer, XavierUniform
from staticad.ops.arguments import integer, shape_of


@dataclass
class ParamAttr:
    """A parameter's name, its initializer, and whether optimizers change it.

    The other options are Paddle's, and must keep their defaults.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        fixed = ("learning_rate", "regularizer", "do_model_average", "need_clip")
        require_defaults("ParamAttr", *({name: getattr(owner, name) for name in fixed} for owner in (self, ParamAttr)))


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
        initializer = attr.initializer or default_initializer or (Constant() if is_bias else XavierUniform())
        value = initializer._sample(tuple(integer(n, "a parameter's length") for n in shape_of(plain(shape))))
        value = np.asarray(value, SETTINGS.default_dtype if dtype is None else as_dtype(dtype))
        name = attr.name or name or f"{unique_name('create_parameter')}.w_0"
        if in_dynamic_mode():
            return Parameter(value, name, trainable=attr.trainable)
        # As in Paddle, a name stands for one value among the programs that have the same startup program.
        namesakes = [cell for cell in default_startup_program()._resets if cell.name == name]
        shared = next((cell for cell in namesakes if cell.node.type == (value.shape, value.dtype)), None)
        program = default_main_program()
        if shared is None and any(cell.node in program._cells for cell in namesakes):
            raise ValueError(f"the program has a parameter called {name!r} already, of another shape or dtype")
    node = program._adopt(Parameter(shared or value, name, trainable=attr.trainable))
    return cast(Parameter, program._variables[node])
