"""Small layers with weights of their own."""

from __future__ import annotations

from typing import Any

from staticad.nn import functional
from staticad.nn._features import padding_row
from staticad.nn._layer import Layer
from staticad.nn.initializer import Constant


class Embedding(Layer):
    """`functional.embedding`, with a `weight` of shape `[num_embeddings, embedding_dim]`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        dtype: Any = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.padding_idx = padding_row(num_embeddings, padding_idx, max_norm, scale_grad_by_freq)
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr, dtype)

    def forward(self, x: Any) -> Any:
        """The vectors of the ids `x`, along a new last axis."""
        return functional.embedding(x, self.weight, self.padding_idx)


class Bilinear(Layer):
    """`functional.bilinear`, with a weight and a bias of its own."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self._optional_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Any, x2: Any) -> Any:
        """Combine each row of `x1` with that of `x2`."""
        return functional.bilinear(x1, x2, self.weight, self.bias)


class PReLU(Layer):
    """`functional.prelu`, which learns one slope, or with `num_parameters` one for each channel."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._weight = self.create_parameter([num_parameters], weight_attr, default_initializer=Constant(init))
        self._data_format = data_format

    def forward(self, x: Any) -> Any:
        """Scale the negative elements of `x`."""
        return functional.prelu(x, self._weight, self._data_format)
