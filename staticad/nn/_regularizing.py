"""Layers that normalize or drop out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.frontend.calls import apply
from staticad.nn._batch_norm import batch_norm
from staticad.nn._layer import Layer
from staticad.nn._parameters import ParamAttr
from staticad.nn.initializer import Constant
from staticad.ops import normalization, sampling


class _Affine(Layer):
    """Has a `weight` that starts at one and a `bias` that starts at zero, unless their attr is False."""

    def __init__(self, shape: Sequence[int], weight_attr: Any, bias_attr: Any) -> None:
        super().__init__()
        self.weight = (
            None if weight_attr is False else self.create_parameter(shape, weight_attr, default_initializer=Constant(1))
        )
        self.bias = None if bias_attr is False else self.create_parameter(shape, bias_attr, is_bias=True)


class LayerNorm(_Affine):
    """`functional.layer_norm`, with a weight and a bias of its own."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        self._shape = list(normalized_shape) if isinstance(normalized_shape, Sequence) else [normalized_shape]
        self._epsilon = epsilon
        super().__init__(self._shape, weight_attr, bias_attr)

    def forward(self, input: Any) -> Any:
        """Normalize the last axes of `input`."""
        return apply(normalization.layer_norm, input, self._shape, self.weight, self.bias, self._epsilon)


class BatchNorm1D(_Affine):
    """`functional.batch_norm`, with a weight, a bias and running statistics of its own."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__([num_features], weight_attr, bias_attr)
        self._mean, self._variance = (
            self.create_parameter([num_features], ParamAttr(initializer=Constant(start), trainable=False))
            for start in (0, 1)
        )
        self._options = momentum, epsilon, data_format, use_global_stats

    def forward(self, input: Any) -> Any:
        """Normalize `input` by the batch's statistics, or after `eval()` by the running ones."""
        return batch_norm(input, self._mean, self._variance, self.weight, self.bias, self.training, *self._options)


class Dropout(Layer):
    """`functional.dropout`, which `eval()` switches off."""

    def __init__(
        self, p: float = 0.5, axis: Any = None, mode: str = "upscale_in_train", name: str | None = None
    ) -> None:
        super().__init__()
        self.p, self.axis, self.mode = p, axis, mode

    def forward(self, input: Any) -> Any:
        """Drop elements of `input`."""
        return apply(sampling.dropout, input, self.p, self.axis, self.training, mode=self.mode)
