"""The steps of the optimizers. Users see them only in a program's listing."""

from __future__ import annotations

from staticad import prims
from staticad.ir import Node
from staticad.ops import arithmetic
from staticad.ops.original import original


@original(namespaces=())
def sgd(param: Node, grad: Node, learning_rate: Node) -> Node:
    """The parameter after a step of gradient descent."""
    return param - prims.cast(learning_rate, param.dtype) * grad


@original(namespaces=())
def adam(
    param: Node,
    grad: Node,
    mean: Node,
    square: Node,
    learning_rate: Node,
    step: Node,
    beta1: float,
    beta2: float,
    epsilon: float,
    peak: Node | None = None,
) -> list[Node]:
    """The parameter and its state after step number `step` of Adam, which is AMSGrad if there is a `peak`."""
    mean = beta1 * mean + (1 - beta1) * grad
    spread = square = beta2 * square + (1 - beta2) * (grad * grad)
    if peak is not None:
        spread = arithmetic.maximum(peak, square)
    rate = prims.cast(learning_rate / (1 - prims.pow(beta1, step)), param.dtype)
    correction = prims.cast(1 / (1 - prims.pow(beta2, step)), param.dtype)
    moved = param - rate * mean / (prims.sqrt(spread * correction) + epsilon)
    return [moved, mean, square, *([] if peak is None else [spread])]


@original(namespaces=())
def shrink(param: Node, learning_rate: Node, decay: float) -> Node:
    """The parameter after AdamW's weight decay."""
    return param - prims.cast(learning_rate * decay, param.dtype) * param


@original(namespaces=())
def rmsprop(
    param: Node,
    grad: Node,
    learning_rate: Node,
    rho: float,
    epsilon: float,
    momentum: float,
    velocity: Node,
    square: Node,
    mean: Node | None = None,
) -> list[Node]:
    """The parameter and its state after a step of RMSProp, which is centered if there is a `mean`."""
    spread = square = rho * square + (1 - rho) * (grad * grad)
    if mean is not None:
        mean = rho * mean + (1 - rho) * grad
        # Under a steady gradient, rounding can take the difference below -epsilon.
        spread = arithmetic.maximum(square - mean * mean, 0.0)
    velocity = momentum * velocity + prims.cast(learning_rate, param.dtype) * grad / prims.sqrt(spread + epsilon)
    return [param - velocity, velocity, square, *([] if mean is None else [mean])]
