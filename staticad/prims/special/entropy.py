"""Products with a logarithm, which are zero where their factor is, whatever the logarithm."""

from __future__ import annotations

import math

from staticad.ir import Node
from staticad.prims.elementwise import equal, select
from staticad.prims.functions import log, log1p
from staticad.prims.special.base import Special, only_where


def _product(x: Node, logarithm: Node, y: Node) -> Node:
    return select(equal(x, 0) & equal(y, y), 0, x * logarithm)


def _quotient(x: Node, y: Node) -> Node:
    return select(equal(x, 0) & equal(y, 0), 0, x / y)


def _log_ratio(x: Node, y: Node) -> Node:
    """The quotient may round to 1, or leave the range of floats."""
    ratio = x / y
    apart = select((ratio > 1e-150) & (ratio < 1e150), log(ratio), log(x) - log(y))
    return select((ratio > 0.5) & (ratio < 2), log1p((x - y) / y), apart)


def _are_weights(x: Node, y: Node) -> Node:
    return (x >= 0) & (y >= 0)


def _spelled_rel_entr(x: Node, y: Node) -> Node:
    value = select(_are_weights(x, y), _product(x, _log_ratio(x, y), y), math.inf)
    return only_where(equal(x, x) & equal(y, y), value)


xlogy = Special(
    "xlogy",
    {"x": lambda z, x, y: log(y), "y": lambda z, x, y: _quotient(x, y)},
    spelling=lambda x, y: _product(x, log(y), y),
    cost=25,
)
xlog1py = Special(
    "xlog1py",
    {"x": lambda z, x, y: log1p(y), "y": lambda z, x, y: _quotient(x, 1 + y)},
    spelling=lambda x, y: _product(x, log1p(y), y),
    cost=25,
)
entr = Special(
    "entr", {"x": lambda y, x: -1 - log(x)}, spelling=lambda x: select(x < 0, -math.inf, -xlogy(x, x)), cost=25
)
rel_entr = Special(
    "rel_entr",
    {
        "x": lambda z, x, y: only_where(_are_weights(x, y), 1 + _log_ratio(x, y)),
        "y": lambda z, x, y: only_where(_are_weights(x, y), -_quotient(x, y)),
    },
    spelling=_spelled_rel_entr,
    cost=100,
)
kl_div = Special(
    "kl_div",
    {
        "x": lambda z, x, y: only_where(_are_weights(x, y), _log_ratio(x, y)),
        "y": lambda z, x, y: only_where(_are_weights(x, y), 1 - _quotient(x, y)),
    },
    spelling=lambda x, y: _spelled_rel_entr(x, y) + select((x < 0) | (y < 0), 0, y - x),
    cost=100,
)
