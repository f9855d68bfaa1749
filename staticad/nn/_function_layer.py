"""The base of the layers that only call a function."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ClassVar

from staticad.nn._layer import Layer


class FunctionLayer(Layer):
    """Calls a function with its `inputs` arrays, followed by the arguments that it was made with.

    If the function has a parameter `training`, that is the layer's.
    """

    _function: ClassVar[Callable[..., Any]]
    _option_signature: ClassVar[inspect.Signature]
    _takes_training: ClassVar[bool]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None, inputs: int = 1) -> None:
        if function is not None:
            parameters = inspect.signature(function).parameters
            options = [parameter for parameter in list(parameters.values())[inputs:] if parameter.name != "training"]
            cls._function, cls.__doc__ = staticmethod(function), inspect.getdoc(function)
            cls._option_signature, cls._takes_training = inspect.Signature(options), "training" in parameters

    def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__()
        self._options = self._option_signature.bind(*args, **kwargs).arguments

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Apply the function."""
        mode = {"training": self.training} if self._takes_training else {}
        return type(self)._function(*inputs, **kwargs, **mode, **self._options)
