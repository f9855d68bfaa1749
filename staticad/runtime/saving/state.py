"""Files of nested dicts of arrays and numbers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from staticad.frontend.arrays import is_masked
from staticad.frontend.states import State
from staticad.ir import Array
from staticad.runtime.saving import archive, limits
from staticad.runtime.saving.archive import Arrays, PathLike

_FORMAT = "staticad.state"


def save(obj: Any, path: PathLike) -> None:
    """Write `obj` to `path`: an array, a parameter, a number, or a dict of these and of such dicts, with string keys.

    Missing directories are made. If writing fails, a file that was at `path` stays as it was.
    """
    write_tree(path, _FORMAT, obj, "obj")


def load(path: PathLike) -> Any:
    """Read what `save` wrote. No code in the file is run; a damaged, foreign or newer file is a ValueError."""
    with archive.reading(path, _FORMAT) as (content, arrays):
        return read_tree(content, arrays)


def write_tree(path: PathLike, format: str, tree: Any, name: str) -> None:
    arrays: dict[str, Array] = {}

    def split(value: Any, where: str, depth: int) -> Any:
        """`value` with each leaf moved to `arrays`, and its name there left in its place."""
        limits.DEPTH.check(depth)
        if isinstance(value, Mapping):
            if others := [key for key in value if not isinstance(key, str)]:
                raise TypeError(f"the keys of {where} must be strings, got {others[0]!r}")
            return {key: split(item, f"{where}[{key!r}]", depth + 1) for key, item in value.items()}
        is_number = isinstance(value, int | float | np.generic)
        array = np.asarray(value) if is_number or isinstance(value, np.ndarray | State) else None
        if array is None or array.dtype.kind not in archive.ARRAY_KINDS or is_masked(value):
            kind = type(value).__name__
            raise TypeError(f"{where} must be a dict, a real number or a plain array of them, got {kind}")
        member = f"{'number' if is_number else 'array'}_{len(arrays)}"
        arrays[member] = array
        return member

    archive.write(path, format, {"tree": split(tree, name, 0)}, arrays)


def read_tree(content: Mapping[str, Any], arrays: Arrays) -> Any:
    def joined(tree: Any, depth: int) -> Any:
        limits.DEPTH.check(depth)
        if isinstance(tree, dict):
            return {key: joined(item, depth + 1) for key, item in tree.items()}
        array = arrays.take(archive.typed(tree, str, "a leaf of the tree"))
        return array.item() if tree.startswith("number_") else array

    return joined(content.get("tree"), 0)
