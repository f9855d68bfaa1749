"""`Linear`, and the layers that each apply one op."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

from staticad.frontend.calls import apply
from staticad.nn._layer import Layer
from staticad.ops import Original, arithmetic, exponential, losses, neural


class Linear(Layer):
    """`x @ weight + bias`, with a weight of shape `[in_features, out_features]`. `bias_attr=False` drops the bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        bias_attr = None if bias_attr is True else bias_attr
        self.bias = None if bias_attr is False else self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Any) -> Any:
        """Apply the layer to the last axis of `input`."""
        return apply(neural.linear, input, self.weight, self.bias)


class _OpLayer(Layer):
    """A layer that applies an op to its `inputs` arrays, followed by the arguments that it was made with."""

    _op: ClassVar[Original[..., Any]]
    _inputs: ClassVar[int]

    def __init_subclass__(cls, op: Original[..., Any] | None = None, inputs: int = 1) -> None:
        if op is not None:
            cls._op, cls._inputs, cls.__doc__ = op, inputs, inspect.getdoc(op.body)

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__()
        options = list(self._op.signature.bind(*[None] * self._inputs, *args, **kwargs).arguments.items())
        self._options = dict(options[self._inputs :])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Apply the op."""
        return apply(self._op, *inputs, **kwargs, **self._options)


class Tanh(_OpLayer, op=arithmetic.tanh): ...


class Sigmoid(_OpLayer, op=arithmetic.sigmoid): ...


class ReLU(_OpLayer, op=neural.relu): ...


class LeakyReLU(_OpLayer, op=neural.leaky_relu): ...


class ELU(_OpLayer, op=neural.elu): ...


class GELU(_OpLayer, op=neural.gelu): ...


class Silu(_OpLayer, op=neural.silu): ...


class Softplus(_OpLayer, op=neural.softplus): ...


class Softmax(_OpLayer, op=exponential.softmax): ...


class LogSoftmax(_OpLayer, op=exponential.log_softmax): ...


class SELU(_OpLayer, op=neural.selu): ...


class CELU(_OpLayer, op=neural.celu): ...


class Hardtanh(_OpLayer, op=neural.hardtanh): ...


class ReLU6(_OpLayer, op=neural.relu6): ...


class LogSigmoid(_OpLayer, op=neural.log_sigmoid): ...


class Softsign(_OpLayer, op=neural.softsign): ...


class Swish(_OpLayer, op=neural.swish): ...


class Mish(_OpLayer, op=neural.mish): ...


class MSELoss(_OpLayer, op=losses.mse_loss, inputs=2): ...


class L1Loss(_OpLayer, op=losses.l1_loss, inputs=2): ...


class SmoothL1Loss(_OpLayer, op=losses.smooth_l1_loss, inputs=2): ...


class KLDivLoss(_OpLayer, op=losses.kl_div, inputs=2): ...


class BCELoss(_OpLayer, op=losses.binary_cross_entropy, inputs=2): ...


class BCEWithLogitsLoss(_OpLayer, op=losses.binary_cross_entropy_with_logits, inputs=2): ...


class NLLLoss(_OpLayer, op=losses.nll_loss, inputs=2): ...


class CrossEntropyLoss(_OpLayer, op=losses.cross_entropy, inputs=2): ...
