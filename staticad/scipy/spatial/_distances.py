"""Distances between points. A metric takes two arrays of points, whose coordinates are along the last axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import distance

from staticad.numpy._mirror import Out, Traced, is_traced, mirrors
from staticad.scipy._operands import as_real


def _weighted(terms: Any, w: Any) -> Any:
    return terms if w is None else terms * w


def _minkowski(u: Any, v: Any, p: float = 2, w: Any = None) -> Any:
    """Through `norm`, whose derivative is zero where the points coincide."""
    if is_traced(p):
        raise TypeError("p must be known when the function is traced; write sum(abs(u - v) ** p) ** (1 / p)")
    if p <= 0:
        raise ValueError("p must be greater than 0")
    if w is not None:
        w = w > 0 if p == math.inf else w ** (1 / p)
    return np.linalg.norm(_weighted(u - v, w), p, axis=-1)


def _cosine(u: Any, v: Any, w: Any = None) -> Any:
    """Half the squared distance between unit vectors, which unlike 1 - cos does not cancel."""
    u, v = (x / _euclidean(x, 0.0, w)[..., None] for x in (u, v))
    return _sqeuclidean(u, v, w) / 2


def _correlation(u: Any, v: Any, w: Any = None) -> Any:
    u, v = (x - np.average(x, axis=-1, weights=w)[..., None] for x in (u, v))
    return _cosine(u, v, w)


def _mahalanobis(u: Any, v: Any, VI: Any) -> Any:
    gap = u - v
    return np.where((gap == 0).all(-1), 0.0, np.sqrt((gap @ VI * gap).sum(-1)))


def _canberra(u: Any, v: Any, w: Any = None) -> Any:
    size = abs(u) + abs(v)
    return _weighted(np.where(size == 0, 0.0, abs(u - v) / size), w).sum(-1)


def _euclidean(u: Any, v: Any, w: Any = None) -> Any:
    return _minkowski(u, v, 2, w)


def _chebyshev(u: Any, v: Any, w: Any = None) -> Any:
    return _minkowski(u, v, math.inf, w)


def _sqeuclidean(u: Any, v: Any, w: Any = None) -> Any:
    return _weighted((u - v) ** 2, w).sum(-1)


def _cityblock(u: Any, v: Any, w: Any = None) -> Any:
    return _weighted(abs(u - v), w).sum(-1)


def _braycurtis(u: Any, v: Any, w: Any = None) -> Any:
    return _cityblock(u, v, w) / _cityblock(u, -v, w)


_METRICS: dict[str, Callable[..., Any]] = {
    "euclidean": _euclidean,
    "sqeuclidean": _sqeuclidean,
    "seuclidean": lambda u, v, V: _euclidean(u, v, 1 / V),
    "cityblock": _cityblock,
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": _correlation,
    "mahalanobis": _mahalanobis,
    "canberra": _canberra,
    "braycurtis": _braycurtis,
}


def _measured(metric: Any, u: Any, v: Any, sample: list[Any], options: dict[str, Any]) -> Any:
    """The metrics that need variances take them from the points in `sample`, unless they are given."""
    if not isinstance(metric, str) or metric not in _METRICS:
        raise TypeError(f"the metric {metric!r} is not built for traced values; use one of {', '.join(_METRICS)}")
    options = {name: x if name == "p" else as_real(x) for name, x in options.items() if x is not None}
    if metric == "seuclidean" and "V" not in options:
        options["V"] = np.concatenate(sample).var(0, ddof=1)
    if metric == "mahalanobis" and "VI" not in options:
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(sample).T)))
    return _METRICS[metric](u, v, **options)


def _points(x: Any) -> Any:
    if x.ndim != 2:
        raise ValueError(f"expected a matrix with a point in each row, got shape {x.shape}")
    return as_real(x)


@mirrors(distance.cdist)
def cdist(XA: Traced, XB: Traced, metric: Any = "euclidean", *, out: Out = None, **kwargs: Any) -> Any:
    a, b = _points(XA), _points(XB)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"the points have {a.shape[1]} and {b.shape[1]} coordinates")
    return _measured(metric, a[:, None], b, [a, b], kwargs)


@mirrors(distance.pdist)
def pdist(X: Traced, metric: Any = "euclidean", *, out: Out = None, **kwargs: Any) -> Any:
    x = _points(X)
    first, second = np.triu_indices(int(x.shape[0]), 1)
    return _measured(metric, x[first], x[second], [x], kwargs)


@mirrors(distance.squareform)
def squareform(X: Traced, force: str = "no", checks: bool = True) -> Any:
    if X.ndim not in {"tomatrix": [1], "tovector": [2]}.get(force.lower(), [1, 2]):
        raise ValueError(f"an array of shape {X.shape} cannot be converted with force={force!r}")
    if X.ndim == 2:
        if checks:
            raise TypeError("the symmetry of a traced matrix is not checked; pass checks=False")
        if X.shape[0] != X.shape[1]:
            raise ValueError(f"expected a square matrix, got shape {X.shape}")
        return X[np.triu_indices(len(X), 1)]
    positions = distance.squareform(np.arange(1, len(X) + 1))
    return np.pad(X, (1, 0))[positions]
