"""What a solver returns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from staticad import tree
from staticad.frontend.trace import Handle


class Result(OptimizeResult):  # type: ignore[misc]
    """SciPy's fields, as a tree that a transformed function can return.

    Text cannot be traced, so the `message` is looked up by the number `outcome` once that is known. Under `vmap` it
    is an array of texts.
    """

    def __init__(self, messages: Mapping[int, str], **fields: Any) -> None:
        super().__init__(fields)
        object.__setattr__(self, "_messages", messages)
        outcome = fields["outcome"]
        if isinstance(outcome, np.ndarray | np.integer) and outcome.dtype.kind == "i":
            texts = [messages.get(int(n), "") for n in outcome.flat]
            self["message"] = np.array(texts, "O").reshape(outcome.shape)[()]

    def __missing__(self, name: str) -> Any:
        if name == "message" and isinstance(self["outcome"], Handle):
            raise TypeError("a message is known only after the run; return the whole result, and read it there")
        raise KeyError(name)

    def __reduce__(self) -> Any:
        return OptimizeResult, (dict(self),)


def _flattened(result: Result) -> tuple[Any, ...]:
    names = tuple(name for name in result if name != "message")
    return [result[name] for name in names], (tuple(vars(result)["_messages"].items()), names), names


def _rebuilt(parts: Any, values: Any) -> Result:
    return Result(dict(parts[0]), **dict(zip(parts[1], values, strict=True)))


tree.register(Result, _flattened, _rebuilt)
