"""Products of a Jacobian with a vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from staticad.autograd._requests import Derivative, as_list, like
from staticad.frontend.program import default_main_program, program_for
from staticad.frontend.variable import Variable
from staticad.transforms import requests


def _pull(derivative: Derivative, seeds: Any) -> list[Variable]:
    return derivative.request(requests.vjp, derivative.seeds(seeds, derivative.outputs))


def _push(derivative: Derivative, seeds: Any) -> list[Variable]:
    return derivative.request(requests.jvp, derivative.seeds(seeds, derivative.inputs))


def grad(outputs: Any, inputs: Any, grad_outputs: Any = None) -> Any:
    """The gradient of the sum of `outputs`, each weighted by `grad_outputs`, by each of `inputs`.

    One Variable in gives one out, and a list a list. An input that the outputs do not depend on gets zeros.
    """
    return like(inputs, _pull(Derivative("grad", as_list(outputs), as_list(inputs)), grad_outputs))


def forward_grad(outputs: Any, inputs: Any, grad_inputs: Any = None) -> Any:
    """The derivative of each of `outputs` as `inputs` move along `grad_inputs`, which default to ones."""
    return like(outputs, _push(Derivative("forward_grad", as_list(outputs), as_list(inputs)), grad_inputs))


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None
) -> list[Variable | None]:
    """Like `grad`, but always a list, with None for an input that no path reaches.

    The Variables or names in `no_grad_set` are treated as constants.
    """
    block = (
        program_for(y for y in as_list(targets) if isinstance(y, Variable)) or default_main_program()
    ).global_block()
    frozen = [block.var(item) if isinstance(item, str) else item for item in no_grad_set or ()]
    derivative = Derivative("gradients", as_list(targets), as_list(inputs), frozen)
    pairs = zip(derivative.inputs, _pull(derivative, target_gradients), strict=True)
    return [g if derivative.reaches(x) and not any(x is other for other in frozen) else None for x, g in pairs]


def vjp(func: Callable[..., Any], xs: Any, v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of `v` with its Jacobian, shaped like `xs`. `v` defaults to ones."""
    ys, derivative = Derivative.of_function("vjp", func, xs)
    return ys, like(xs, _pull(derivative, v))


def jvp(func: Callable[..., Any], xs: Any, v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of its Jacobian with `v`, shaped like the outputs. `v` defaults to ones."""
    ys, derivative = Derivative.of_function("jvp", func, xs)
    return ys, like(ys, _push(derivative, v))
