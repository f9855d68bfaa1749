"""Comparing trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad import tree
from staticad.testing._mismatch import assert_within


def assert_tree_all_close(*trees: Any, rtol: float = 1e-6, atol: float = 0.0, ignore_nones: bool = False) -> None:
    """Assert that two or more trees have one structure and shapes, and that `|a - b| <= atol + rtol * |b|` throughout.

    `a` is from the first tree. NaN equals NaN. A None anywhere is an error, unless `ignore_nones` is set and all
    trees have it there. The message gives the leaf's path, its worst element, and how many are off.
    """
    if len(trees) < 2:
        raise ValueError(
            f"assert_tree_all_close needs at least two trees, got {len(trees)}; pass rtol and atol by name"
        )
    flat = [tree.flatten(each, lambda x: x is None) for each in trees]
    for number, (leaves, structure) in enumerate(flat):
        paths = [accessor.codify("tree") for accessor in structure.accessors()]
        if not ignore_nones and (nones := [path for path, leaf in zip(paths, leaves, strict=True) if leaf is None]):
            raise AssertionError(f"`None` detected at {nones[0]} in tree {number}; pass ignore_nones=True to allow it")
    (first, structure), *others = flat
    for number, (leaves, other) in enumerate(others, 1):
        if other != structure:
            raise AssertionError(f"trees 0 and {number} have different structures: {structure} and {other}")
        for accessor, a, b in zip(structure.accessors(), first, leaves, strict=True):
            heading = f"trees 0 and {number} are not approximately equal at {accessor.codify('tree')}"
            if (a is None) != (b is None):
                raise AssertionError(f"{heading}: only one of them has None")
            if np.shape(a) != np.shape(b):
                raise AssertionError(f"{heading}: the shapes are {list(np.shape(a))} and {list(np.shape(b))}")
            if a is not None:
                limits = {"rtol": rtol, "atol": atol}
                assert_within(limits, heading, np.asarray(a), np.asarray(b), ("in the one", "in the other"))
