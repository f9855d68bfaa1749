"""The built-in layers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from staticad.frontend.variable import apply
from staticad.nn._layer import Layer
from staticad.ops import Original, arithmetic, exponential, neural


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


class Sequential(Layer):
    """Layers applied one after another. Each is given bare, or as a pair of a name and the layer."""

    def __init__(self, *layers: Callable[..., Any] | tuple[str, Callable[..., Any]]) -> None:
        super().__init__()
        self._order: list[str] = []
        for position, item in enumerate(layers):
            self.add_sublayer(*(item if isinstance(item, tuple | list) else (str(position), item)))

    def add_sublayer(self, name: str, sublayer: Any) -> Layer:
        """Add `sublayer` at the end, under `name`."""
        if not callable(sublayer) or isinstance(sublayer, type):
            raise TypeError(f"Sequential takes layers, such as Tanh(), got {sublayer!r}")
        if name in self._order:
            raise ValueError(f"Sequential has a layer called {name!r} already")
        self._order.append(name)
        return super().add_sublayer(name, sublayer)

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, name) for name in self._order)

    def __getitem__(self, key: int | str | slice) -> Any:
        if isinstance(key, slice):
            return Sequential(*list(self)[key])
        return getattr(self, key if isinstance(key, str) else self._order[key])

    def forward(self, input: Any) -> Any:
        """Pass `input` through the layers."""
        for layer in self:
            input = layer(input)
        return input


class _Activation(Layer):
    """A layer that applies an op, to which it passes the arguments that it was made with."""

    _op: ClassVar[Original[..., Any]]

    def __init_subclass__(cls, op: Original[..., Any] | None = None) -> None:
        if op is not None:
            cls._op, cls.__doc__ = op, inspect.getdoc(op.body)

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__()
        self._op.signature.bind(None, *args, **kwargs)
        self._args, self._kwargs = args, kwargs

    def forward(self, x: Any) -> Any:
        """Apply the activation."""
        return apply(self._op, x, *self._args, **self._kwargs)


class Tanh(_Activation, op=arithmetic.tanh): ...


class Sigmoid(_Activation, op=arithmetic.sigmoid): ...


class ReLU(_Activation, op=neural.relu): ...


class LeakyReLU(_Activation, op=neural.leaky_relu): ...


class ELU(_Activation, op=neural.elu): ...


class GELU(_Activation, op=neural.gelu): ...


class Silu(_Activation, op=neural.silu): ...


class Softplus(_Activation, op=neural.softplus): ...


class Softmax(_Activation, op=exponential.softmax): ...


class LogSoftmax(_Activation, op=exponential.log_softmax): ...
