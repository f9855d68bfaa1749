"""Between the trees of arrays that users write and the flat vectors that a solver sees."""

from __future__ import annotations

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from staticad import tree
from staticad.ir import Array


def is_table(x: Any) -> bool:
    """Whether `x` is a list of numbers, or of such lists, which stands for one array as it does in SciPy."""
    return type(x) in (list, tuple) and bool(x) and all(isinstance(y, numbers.Number) or is_table(y) for y in x)


def as_floats(what: str, x: Any) -> Array:
    try:
        array = np.asarray(x)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, got {x!r:.60}")
    return array.astype(float, copy=False)


class Layout:
    """A tree of arrays of these `shapes`, laid end to end. Errors call it `name`."""

    def __init__(self, name: str, structure: Any, shapes: Sequence[tuple[int, ...]]) -> None:
        self.name, self._structure, self._shapes = name, structure, shapes
        ends = [0, *itertools.accumulate(map(math.prod, shapes))]
        self._spans, self.size = list(itertools.starmap(slice, itertools.pairwise(ends))), ends[-1]

    @classmethod
    def of(cls, name: str, example: Any) -> Layout:
        leaves, structure = tree.flatten(example, is_table)
        return cls(name, structure, [as_floats(name, leaf).shape for leaf in leaves])

    def unflattened(self, vector: Any) -> Any:
        """The tree of views of `vector`, which may be traced."""
        return self._structure.unflatten(
            vector[span].reshape(shape) if shape else vector[span.start]
            for span, shape in zip(self._spans, self._shapes, strict=True)
        )

    def flattened(self, what: str, given: Any, missing: float | None = None) -> Array:
        """A new vector, from such a tree or a flat vector.

        With `missing`, which None then stands for, a number may replace any part, and arrays are broadcast.
        """
        if isinstance(given, np.ndarray) and given.shape == (self.size,):
            return as_floats(what, given).copy()
        vector, parts = np.empty(self.size), self._parts(what, self._structure, given, missing is not None)
        for span, shape, (where, part) in zip(self._spans, self._shapes, parts, strict=True):
            array = as_floats(where, missing if part is None else part)
            if array.shape != shape and (missing is None or not _broadcasts(array.shape, shape)):
                raise ValueError(f"{where} has the shape {array.shape}, where {self.name} has {shape}")
            vector[span].reshape(shape)[...] = array
        return vector

    def _parts(self, what: str, structure: Any, given: Any, spreads: bool) -> Iterator[tuple[str, Any]]:
        """For each leaf of `structure`, what to call the part of `given` that is in its place, and that part."""
        if structure.is_leaf() or not structure.num_leaves or (spreads and _is_scalar(given)):
            yield from [(what, given)] * structure.num_leaves
            return
        keys = structure.entries()
        if issubclass(structure.type, Mapping):
            if not isinstance(given, Mapping) or set(given) != set(keys):
                raise ValueError(f"{what} must have the keys {keys}, as {self.name} has")
            children = [given[key] for key in keys]
        elif issubclass(structure.type, Sequence):
            if not isinstance(given, list | tuple | np.ndarray) or _is_scalar(given) or len(given) != len(keys):
                raise ValueError(f"{what} must have {len(keys)} items, as {self.name} has")
            children = list(given)
        elif type(given) is structure.type:
            children = tree.leaves(given, lambda x: x is not given)
        else:
            raise TypeError(f"{what} must be a {structure.type.__name__}, as {self.name} is")
        for key, inner, child in zip(keys, structure.children(), children, strict=True):
            yield from self._parts(f"{what}[{key!r}]", inner, child, spreads)

    def bounds(self, what: str, given: Any) -> tuple[Array, Array]:
        """The lower and the upper vector, from None, a pair or SciPy's `Bounds`."""
        if hasattr(given, "lb"):
            given = [side[0] if np.shape(side) == (1,) else side for side in (given.lb, given.ub)]
        pair = (None, None) if given is None else given
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise ValueError(f"{what} must be a pair (lower, upper), each a number, None or like {self.name}")
        if self._structure.is_leaf() and all(type(side) is tuple and len(side) == 2 for side in pair):
            raise ValueError(f"{what} is (lower, upper), not a pair for each element; give each side as a list")
        lower = self.flattened(f"{what}[0]", pair[0], -np.inf)
        upper = self.flattened(f"{what}[1]", pair[1], np.inf)
        is_valid = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        if not is_valid.all():
            i = int(is_valid.argmin())
            raise ValueError(f"{what} leave no value for {self._element(i)}: from {lower[i]} to {upper[i]}")
        return lower, upper

    def _element(self, position: int) -> str:
        leaf = next(i for i, span in enumerate(self._spans) if position < span.stop)
        index = np.unravel_index(position - self._spans[leaf].start, self._shapes[leaf])
        path = "".join(f"[{key!r}]" for key in self._structure.paths()[leaf])
        return f"{self.name}{path}{list(map(int, index)) or ''}"


def _is_scalar(x: Any) -> bool:
    return x is None or isinstance(x, numbers.Number) or getattr(x, "shape", None) == ()


def _broadcasts(shape: tuple[int, ...], onto: tuple[int, ...]) -> bool:
    return len(shape) <= len(onto) and all(n in (1, m) for n, m in zip(shape[::-1], onto[::-1], strict=False))
