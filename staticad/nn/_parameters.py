"""Creating parameters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from staticad.frontend.cells import Cell
from staticad.frontend.conversion import plain
from staticad.frontend.lines import at_user_line
from staticad.frontend.options import require_defaults
from staticad.frontend.program import Program, default_startup_program, has_own_startup_program, trace_for
from staticad.frontend.settings import SETTINGS, unique_name
from staticad.frontend.states import Parameter
from staticad.ir import Array, TensorType, as_dtype
from staticad.nn.initializer import Assign, Constant, Initializer, XavierUniform
from staticad.ops.arguments import integer, shape_of
from staticad.regularizer import WeightDecayRegularizer


@dataclass
class ParamAttr:
    """A parameter's name, its initializer, the factor on its learning rate, and whether optimizers change it.

    `regularizer` replaces an optimizer's `weight_decay`, and without `need_clip` the gradient is not clipped.
    `do_model_average` is Paddle's, and must keep its default.
    """

    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: WeightDecayRegularizer | None = None
    trainable: bool = True
    do_model_average: bool = True
    need_clip: bool = True

    def __post_init__(self) -> None:
        require_defaults("ParamAttr", {"do_model_average": self.do_model_average}, {"do_model_average": True})
        if not isinstance(self.regularizer, WeightDecayRegularizer | None):
            raise TypeError(f"regularizer must be an object such as regularizer.L2Decay(0.1), got {self.regularizer!r}")


def create_parameter(
    shape: Sequence[int],
    dtype: Any = None,
    name: str | None = None,
    attr: ParamAttr | Initializer | str | None = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A trainable array. Unless an initializer is given, a bias starts at zero and any other is Xavier uniform."""
    return new_parameter(shape, dtype, name, attr, is_bias, default_initializer, is_generated=name is None)


def new_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None,
    attr: ParamAttr | Initializer | str | None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
    *,
    is_generated: bool = True,
) -> Parameter:
    """`create_parameter`, where the `name` may be one that the user did not choose."""
    with at_user_line("create_parameter"):
        if not isinstance(attr, ParamAttr | Initializer | str | None):
            raise TypeError(f"attr must be a ParamAttr, an initializer or a name, got {type(attr).__name__}")
        if not isinstance(attr, ParamAttr):
            attr = ParamAttr(initializer=attr) if isinstance(attr, Initializer) else ParamAttr(attr)
        initializer = attr.initializer or default_initializer or (Constant() if is_bias else XavierUniform())
        value = initializer._sample(tuple(integer(n, "a parameter's length") for n in shape_of(plain(shape))))
        value = np.asarray(value, SETTINGS.default_dtype if dtype is None else as_dtype(dtype))
        name = attr.name or name or f"{unique_name('create_parameter')}.w_0"
        program, shared = trace_for(), None
        if isinstance(program, Program):
            is_chosen = bool(attr.name) or not is_generated
            shared = _namesake(program, name, value, is_chosen, is_drawn=not isinstance(initializer, Assign | Constant))
    parameter = Parameter(shared or value, name, trainable=attr.trainable)
    parameter.optimize_attr["learning_rate"] = attr.learning_rate
    parameter.regularizer, parameter.need_clip = attr.regularizer, attr.need_clip
    if not isinstance(program, Program):
        return parameter
    default_startup_program().shared[name, parameter._node.type] = parameter._cell
    return cast(Parameter, program.frames[0].handles[program.own(parameter)])


def _namesake(program: Program, name: str, value: Array, is_chosen: bool, *, is_drawn: bool) -> Cell | None:
    """As in Paddle, a name stands for one value among the programs that have the same startup program.

    But models that merely left theirs out are unrelated, unless the user chose the name and meant the same start.
    """
    cell = default_startup_program().shared.get((name, TensorType(value.shape, value.dtype)))
    if cell is None:
        if name in program.names and program.names[name]._cell in default_startup_program().resets:
            raise ValueError(f"the program has a parameter called {name!r} already, of another shape or dtype")
        return None
    if has_own_startup_program() or cell.node in program.cells:
        return cell
    return cell if is_chosen and (is_drawn or np.array_equal(cell.initial, value)) else None


def require_nameless(layer: object, *attrs: Any) -> None:
    """For `attrs` that each serve several parameters, which one name would silently tie together."""
    for attr in attrs:
        if name := attr if isinstance(attr, str) else getattr(attr, "name", None):
            raise ValueError(f"{type(layer).__name__} makes several parameters, which cannot all be called {name!r}")
