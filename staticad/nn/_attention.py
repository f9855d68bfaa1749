"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

from staticad.frontend.options import require_defaults
from staticad.nn._composing import Data, composed, equal_part, moved, op, with_shape


def attention_weights(
    query: Any,
    key: Any,
    mask: Any,
    dropout_p: float,
    training: bool,
    scale: float | None = None,
    is_causal: bool = False,
) -> Any:
    """From `[..., queries, width]` and `[..., keys, width]` to `[..., queries, keys]`."""
    scores = op.matmul(query * (query.shape[-1] ** -0.5 if scale is None else scale), key, transpose_y=True)
    shape, seen = scores.shape, None
    if mask is not None and mask.dtype.kind == "f":
        scores, seen = scores + op.cast(mask, scores.dtype), mask != -math.inf
    elif mask is not None:
        seen = op.cast(mask, "bool")
    if is_causal:
        earlier = op.arange(shape[-1]) <= op.unsqueeze(op.arange(shape[-2]), 1)
        seen = earlier if seen is None else seen & earlier
    weights = op.softmax(scores) if seen is None else with_shape(_masked_softmax(scores, seen), shape, "masked scores")
    return op.dropout(weights, dropout_p, training=training) if dropout_p else weights


def _masked_softmax(scores: Any, seen: Any) -> Any:
    """A row in which nothing is `seen` gives zeros, where the softmax of nothing but -inf would be NaN."""
    sees_any = op.any(seen, -1, keepdim=True)
    return op.where(sees_any, op.softmax(op.where(sees_any, op.where(seen, scores, -math.inf), 0)), 0)


def _repeated_heads(x: Any, heads: int, enable_gqa: bool) -> Any:
    """Each head of `[N, heads, length, width]` serves a group of neighbouring heads of the query."""
    if x.shape[1] == heads:
        return x
    if not enable_gqa:
        raise ValueError(f"without enable_gqa, keys and values need the query's {heads} heads, got {x.shape[1]}")
    group = equal_part(heads, x.shape[1], "heads")
    return op.flatten(op.expand(op.unsqueeze(x, 2), [*x.shape[:2], group, *x.shape[2:]]), 1, 2)


@composed
def scaled_dot_product_attention(
    query: Data,
    key: Data,
    value: Data,
    attn_mask: Data = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Any:
    """`softmax(scale * query @ key.T) @ value` for each head of arrays `[N, length, heads, width]`, or without `N`.

    `attn_mask` broadcasts to `[N, heads, queries, keys]`. It is true for the keys that a query sees, or holds floats
    that are added to the scores. If `is_causal`, query `i` sees no key after `i`. A query that sees none gives zeros.
    """
    require_defaults("scaled_dot_product_attention", {"backend": backend}, {"backend": None})
    arrays = [query, key, value]
    if {x.ndim for x in arrays} not in ({3}, {4}):
        raise ValueError(f"expected shapes [N, length, heads, width], got {[list(x.shape) for x in arrays]}")
    queries, *others = (moved(x if x.ndim == 4 else op.unsqueeze(x, 0), 2, 1) for x in arrays)
    keys, values = (_repeated_heads(x, queries.shape[1], enable_gqa) for x in others)
    weights = attention_weights(queries, keys, attn_mask, dropout_p, training, scale, is_causal)
    y = moved(op.matmul(weights, values), 1, 2)
    return y if query.ndim == 4 else op.squeeze(y, 0)
