"""The arrays that a transform passes on as they are, because it neither maps nor differentiates them."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.conversion import leaves
from staticad.frontend.inputs import to_tensor
from staticad.frontend.trace import Handle


class _Table(np.ndarray[Any, Any]):
    """A NumPy array that can be read at a traced index too."""

    def __getitem__(self, index: Any) -> Any:
        if any(isinstance(item, Handle) for item in leaves(index)):
            return to_tensor(np.asarray(self))[index]
        return super().__getitem__(index)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(_Table)

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def indexable(argument: Any) -> Any:
    return argument.view(_Table) if type(argument) is np.ndarray else argument
