"""Layers that only hold other layers, or parameters."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self

from staticad.frontend.states import Parameter
from staticad.nn._layer import Layer


class _List(Layer):
    """The items are attributes named by position, which gives them Paddle's paths, as in `layers.0.weight`."""

    _kind: ClassVar[type]

    def _names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, self._kind)]

    def _checked(self, item: Any) -> Any:
        if not isinstance(item, self._kind):
            raise TypeError(f"{type(self).__name__} holds {self._kind.__name__}s, got {item!r}")
        return item

    def _replace(self, items: Iterable[Any]) -> Self:
        numbered = {str(position): self._checked(item) for position, item in enumerate(items)}
        for name in self._names():
            delattr(self, name)
        vars(self).update(numbered)
        return self

    def __len__(self) -> int:
        return len(self._names())

    def __iter__(self) -> Iterator[Any]:
        return iter([getattr(self, name) for name in self._names()])

    def __getitem__(self, index: int | slice) -> Any:
        items = list(self)
        if isinstance(index, slice):
            return (LayerList if self._kind is Layer else ParameterList)(items[index])
        return items[index]

    def __setitem__(self, index: int, item: Any) -> None:
        setattr(self, self._names()[operator.index(index)], self._checked(item))


class LayerList(_List):
    """A list of layers, which is indexed, sliced and iterated like any other."""

    _kind = Layer

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self._replace(() if sublayers is None else sublayers)

    def append(self, sublayer: Layer) -> Self:
        """Add `sublayer` at the end, and return the list."""
        return self.extend([sublayer])

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        """Add `sublayers` at the end, and return the list."""
        return self._replace([*self, *sublayers])

    def insert(self, index: int, sublayer: Layer) -> None:
        """Add `sublayer` before position `index`."""
        items = list(self)
        items.insert(index, sublayer)
        self._replace(items)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._replace(items)


class ParameterList(_List):
    """A list of parameters, which is indexed, sliced and iterated like any other."""

    _kind = Parameter

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        self._replace(() if parameters is None else parameters)

    def append(self, parameter: Parameter) -> Self:
        """Add `parameter` at the end, and return the list."""
        return self._replace([*self, parameter])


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
