"""Turning ids, lengths and labels into features, and combining two sets of features."""

from __future__ import annotations

from typing import Any

from staticad.frontend.calls import apply
from staticad.frontend.options import require_defaults
from staticad.frontend.trace import Handle
from staticad.nn._composing import Data, composed, op, require_integers, with_shape
from staticad.ops import auxiliary, indexing


def padding_row(rows: Any, padding_idx: int | None, max_norm: float | None, scale_grad_by_freq: bool) -> Any:
    """Check the options of an embedding, and count its `padding_idx` from the front."""
    given = {"max_norm": max_norm, "scale_grad_by_freq": scale_grad_by_freq}
    require_defaults("embedding", given, {"max_norm": None, "scale_grad_by_freq": False})
    if padding_idx is None:
        return None
    if isinstance(rows, int) and not -rows <= padding_idx < rows:
        raise ValueError(f"padding_idx must name one of {rows} rows, got {padding_idx}")
    return padding_idx + rows if padding_idx < 0 else padding_idx


@composed
def embedding(
    x: Data,
    weight: Data,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Any:
    """The rows of `weight` at the ids `x`, or zeros for `padding_idx`. An id that is out of range fails the run.

    The gradient adds into the rows that were read. It is a dense array, with or without `sparse`.
    """
    require_integers(x, "the ids")
    if weight.ndim != 2:
        raise ValueError(f"expected a weight with a row for each id, got shape {list(weight.shape)}")
    padding = padding_row(weight.shape[0], padding_idx, max_norm, scale_grad_by_freq)
    rows = apply(indexing.getitem, weight, apply(auxiliary.in_range, x, weight.shape[0]))
    return rows if padding is None else op.where(op.unsqueeze(x == padding, -1), 0, rows)


@composed
def sequence_mask(x: Data, maxlen: Any = None, dtype: Any = "int64", name: str | None = None) -> Any:
    """For each length in `x`, that many ones and then zeros, along a new last axis of `maxlen` elements."""
    if maxlen is None:
        if isinstance(x, Handle):
            raise TypeError("give maxlen, since without it the shape would depend on data")
        maxlen = int(x.max(initial=0))
    return op.cast(op.arange(maxlen) < op.unsqueeze(x, -1), dtype)


@composed
def label_smooth(label: Data, prior_dist: Data = None, epsilon: float = 0.1, name: str | None = None) -> Any:
    """The probabilities `label`, with a share of `epsilon` given to `prior_dist`, or evenly to all classes."""
    if not 0 <= epsilon <= 1:
        raise ValueError(f"epsilon must be from 0 to 1, got {epsilon}")
    share = epsilon / label.shape[-1] if prior_dist is None else epsilon * op.reshape(prior_dist, label.shape[-1:])
    return (1 - epsilon) * label + share


@composed
def bilinear(x1: Data, x2: Data, weight: Data, bias: Data = None, name: str | None = None) -> Any:
    """`x1 @ weight[k] @ x2 + bias[0, k]` for each row of `x1` and `x2`, and each output `k`."""
    if weight.ndim != 3:
        raise ValueError(f"expected a weight of shape [outputs, inputs1, inputs2], got {list(weight.shape)}")
    x1 = with_shape(x1, [*x1.shape[:-1], weight.shape[1]], "x1")
    x2 = with_shape(x2, [*x2.shape[:-1], weight.shape[2]], "x2")
    y = op.einsum("...i,kij,...j->...k", x1, weight, x2)
    return y if bias is None else y + op.reshape(bias, weight.shape[:1])
