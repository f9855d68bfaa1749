"""Products of a Jacobian with a vector."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from staticad.autograd._requests import Derivative, are_handles, as_list, like
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import default_main_program, trace_for
from staticad.frontend.variable import Variable
from staticad.ir import show_shape, sizes
from staticad.transforms import requests


def grad(outputs: Any, inputs: Any, grad_outputs: Any = None) -> Any:
    """The gradient of the sum of `outputs`, each weighted by `grad_outputs`, by each of `inputs`.

    One Variable in gives one out, and a list a list. An input that the outputs do not depend on gets zeros.
    """
    return like(inputs, Derivative("grad", as_list(outputs), as_list(inputs)).pull(grad_outputs))


def forward_grad(outputs: Any, inputs: Any, grad_inputs: Any = None) -> Any:
    """The derivative of each of `outputs` as `inputs` move along `grad_inputs`, which default to ones."""
    return like(outputs, Derivative("forward_grad", as_list(outputs), as_list(inputs)).push(grad_inputs))


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Any = None
) -> list[Variable | None]:
    """Like `grad`, but always a list, with None for an input that no path reaches.

    The Variables or names in `no_grad_set` are treated as constants.
    """
    trace = trace_for(as_list(targets)) or default_main_program()
    frozen = [trace.named(item) if isinstance(item, str) else item for item in no_grad_set or ()]
    derivative, left_out = Derivative("gradients", as_list(targets), as_list(inputs), frozen), set(map(id, frozen))
    pairs = enumerate(zip(derivative.inputs, derivative.pull(target_gradients), strict=True))
    return [g if derivative.reaches(i) and id(x) not in left_out else None for i, (x, g) in pairs]


def dynamic_grad(
    outputs: Any,
    inputs: Any = None,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Any = None,
) -> list[Variable | None]:
    """`static.gradients`, as Paddle's dynamic mode spells it. The graph is always retained.

    Without `create_graph`, the results are constants to later derivatives. An input that no path reaches is a
    ValueError, or with `allow_unused` gets None.
    """
    with at_user_line("grad"):
        if not are_handles(outputs):
            raise TypeError("there is no tape; use func.grad on a function, or call this on a Program's Variables")
        if not only_inputs:
            raise ValueError("only_inputs must be true")
    slopes = gradients(outputs, inputs, grad_outputs, None if no_grad_vars is None else as_list(no_grad_vars))
    with at_user_line("grad"):
        if not allow_unused and (unused := [i for i, slope in enumerate(slopes) if slope is None]):
            raise ValueError(f"the outputs do not depend on input {unused[0]}; pass allow_unused=True to get None")
    return slopes if create_graph else [None if slope is None else slope.detach() for slope in slopes]


def vjp(func: Callable[..., Any], xs: Any, v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of `v` with its Jacobian, shaped like `xs`. `v` defaults to ones."""
    if not are_handles(xs):
        return _on_plain_arrays(vjp, func, xs, v)
    ys, derivative = Derivative.of_function("vjp", func, xs)
    return ys, like(xs, derivative.pull(v))


def jvp(func: Callable[..., Any], xs: Any, v: Any = None) -> tuple[Any, Any]:
    """`func(*xs)`, and the product of its Jacobian with `v`, shaped like the outputs. `v` defaults to ones."""
    if not are_handles(xs):
        return _on_plain_arrays(jvp, func, xs, v)
    ys, derivative = Derivative.of_function("jvp", func, xs)
    return ys, like(ys, derivative.push(v))


def _on_plain_arrays(product: Callable[..., Any], func: Callable[..., Any], xs: Any, v: Any) -> tuple[Any, Any]:
    from staticad.runtime.staging import staged  # Programs need no traced arrays, so `import staticad` leaves them out.

    pair: tuple[Any, Any] = staged(product.__name__, lambda _, xs, v: product(func, xs, v), xs, v)
    return pair


def laplacian(y: Any, x: Any) -> Any:
    """For `x` of shape `[N, d]` and `y` of shape `[N, m]`, the `[N, m]` sum of the d second derivatives.

    Each row of `y` is differentiated by the same row of `x`. If rows do not interact, that costs about d + 2
    evaluations of `y`.
    """
    derivative = Derivative("laplacian", as_list(y), [x])
    with at_user_line("laplacian"):
        for shape in (each._node.shape for each in derivative.outputs):
            if x.ndim < 2 or not shape or sizes.differ(shape[0], x._node.shape[0]):
                shapes = f"{show_shape(shape)} and {show_shape(x._node.shape)}"
                raise ValueError(f"y and x must have the shapes [N, m] and [N, d], got {shapes}")
    return like(y, derivative.request(requests.laplacian))
