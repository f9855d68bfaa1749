"""Reading an array between its elements."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
import scipy.ndimage

from staticad.frontend.ufuncs import as_inexact
from staticad.ir import real_dtype
from staticad.numpy._mirror import Either, Traced, Unbuilt, mirrors
from staticad.scipy.ndimage._filters import check_input


def _index(place: Any, n: Any, mode: str) -> Any:
    """Of the element that stands for the whole number `place`."""
    if mode == "grid-wrap":
        place = place % n
    elif mode in ("reflect", "grid-mirror"):
        place = n - 0.5 - abs(place % (2 * n) - (n - 0.5))
    elif mode == "mirror" and n != 1:
        place = n - 1 - abs(place % (2 * n - 2) - (n - 1))
    return np.where(place > 0, np.minimum(place, n - 1), 0).astype(np.int64)


def _neighbours(coordinate: Any, n: Any, order: int, mode: str) -> list[tuple[Any, Any]]:
    """The places that are read, each with its weight."""
    if mode == "wrap" and n != 1:  # The first element and the last lie at one point.
        coordinate = np.where((coordinate < 0) | (coordinate > n - 1), coordinate % (n - 1), coordinate)
    if order == 0:
        return [(np.floor(coordinate + 0.5), np.where(np.isnan(coordinate), np.nan, 1.0))]
    below = np.floor(coordinate)
    if mode in ("constant", "wrap"):  # The last element has the slope that leads up to it.
        below = np.minimum(below, n - 2)
    return [(below, 1 - (coordinate - below)), (below + 1, coordinate - below)]


@mirrors(scipy.ndimage.map_coordinates)
def map_coordinates(
    input: Traced,
    coordinates: Traced,
    output: Unbuilt = None,
    order: int = 3,
    mode: str = "constant",
    cval: Either = 0.0,
    prefilter: bool = True,
) -> Any:
    check_input(input, mode)
    if order not in (0, 1):
        raise TypeError(f"order={order} is not built for traced values; pass order=0 or order=1")
    if not input.ndim or coordinates.ndim < 2 or len(coordinates) != input.ndim:
        raise ValueError(f"coordinates of shape {coordinates.shape} need a row for each axis of shape {input.shape}")
    axes = list(zip(as_inexact(coordinates), input.shape, strict=True))

    def inside(places: Any) -> Any:
        tests = (~((place < 0) | (place > n - 1)) for place, n in zip(places, input.shape, strict=True))
        return functools.reduce(operator.and_, tests)

    terms = []
    for corner in itertools.product(*(_neighbours(coordinate, n, order, mode) for coordinate, n in axes)):
        places, weights = zip(*corner, strict=True)
        value = input[tuple(_index(place, n, mode) for place, n in zip(places, input.shape, strict=True))]
        value = np.where(inside(places), value, cval) if mode == "grid-constant" else value
        terms.append(value * functools.reduce(operator.mul, weights).astype(real_dtype(input.dtype)))
    total = functools.reduce(operator.add, terms)
    if mode == "constant":
        total = np.where(inside([coordinate for coordinate, _ in axes]), total, cval)
    return total.astype(input.dtype)
