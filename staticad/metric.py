"""How well a classifier does."""

from __future__ import annotations

from typing import Any

from staticad.frontend.options import require_defaults
from staticad.lazy import lacking
from staticad.nn._composing import Data, composed, op, require_integers, with_shape

__all__ = ["accuracy"]

__getattr__ = lacking(__name__)


@composed
def accuracy(
    input: Data, label: Data, k: int = 1, correct: None = None, total: None = None, name: str | None = None
) -> Any:
    """The share of the rows of `input` whose `label` is among their `k` highest scores, as a float32."""
    require_defaults("accuracy", {"correct": correct, "total": total}, {"correct": None, "total": None})
    require_integers(label, "the labels")
    if input.ndim != 2:
        raise ValueError(f"expected scores of shape [rows, classes], got {list(input.shape)}")
    column = with_shape(op.unsqueeze(label, -1) if label.ndim == 1 else label, [input.shape[0], 1], "labels")
    _, best = op.topk(input, k)
    return op.mean(op.cast(op.any(best == column, 1), "float32"))
