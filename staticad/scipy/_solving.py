"""What the solvers share: their results, and how a failure reaches derivatives."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from staticad import func, tree
from staticad.frontend.tensor import Tensor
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


def fixed(values: Any) -> Any:
    """A tree of traced arrays that every derivative treats as constants."""
    return tree.map(lambda x: x.detach() if isinstance(x, Tensor) else x, values)


def nan_unless(condition: Any) -> Any:
    """A factor of one or NaN. Unlike a NaN that `where` selects, it reaches every derivative."""
    return np.where(fixed(condition), 1.0, np.nan)


@func.custom_jvp
def trusted_if(x: Any, success: Any) -> Any:
    """`x`, whose derivatives are NaN unless the solver had `success`."""
    return x


@trusted_if.defjvp
def _trusted_if_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    return trusted_if(*primals), tangents[0] * nan_unless(primals[1])
