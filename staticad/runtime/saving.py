"""Files of nested dicts of arrays and numbers. `docs/saving.md` describes the format."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from staticad.frontend.inputs import State
from staticad.ir import Array

_FORMAT, _VERSION = "staticad.state", 1
_KINDS = "biuf"
# zipfile gives RuntimeError for a member that seems encrypted, and OSError for an offset outside the file.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError)


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write `obj` to `path`: an array, a parameter, a number, or a dict of these and of such dicts, with string keys.

    Missing directories are made. If writing fails, a file that was at `path` stays as it was.
    """
    members: dict[str, Any] = {}
    tree = _split(obj, members, "obj")
    members["manifest"] = np.array(json.dumps({"format": _FORMAT, "version": _VERSION, "tree": tree}))
    target = Path(path).resolve()  # So that a link is written through, not replaced.
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / f".staticad-{os.urandom(8).hex()}.tmp"
    try:
        with draft.open("xb") as file:
            np.savez(file, **members)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run; a damaged, foreign or newer file is a ValueError."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(str(_member(archive, "manifest")))
                if manifest["format"] != _FORMAT:
                    raise ValueError(f"its format is {manifest['format']!r}")
                if manifest["version"] == _VERSION:
                    return _joined(manifest["tree"], archive)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or was not written by staticad.save: {error}") from None
    raise ValueError(f"{path} has format version {manifest['version']}, but this staticad reads {_VERSION}; upgrade it")


def _split(value: Any, members: dict[str, Any], where: str) -> Any:
    """`value` with each leaf moved to `members`, and its name there left in its place."""
    if isinstance(value, Mapping):
        if others := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the keys of {where} must be strings, got {others[0]!r}")
        return {key: _split(item, members, f"{where}[{key!r}]") for key, item in value.items()}
    is_number = isinstance(value, int | float | np.generic)
    array = np.asarray(value) if is_number or isinstance(value, np.ndarray | State) else None
    if array is None or array.dtype.kind not in _KINDS or np.ma.is_masked(value):
        raise TypeError(f"{where} must be a dict, a real number or a plain array of them, got {type(value).__name__}")
    name = f"{'number' if is_number else 'array'}_{len(members)}"
    members[name] = array
    return name


def _joined(tree: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(tree, dict):
        return {key: _joined(item, archive) for key, item in tree.items()}
    array = _member(archive, tree)
    if array.dtype.kind not in _KINDS:
        raise ValueError(f"{tree} holds {array.dtype}")
    return array.item() if str(tree).startswith("number_") else array


def _member(archive: zipfile.ZipFile, name: str) -> Array:
    # It is read whole, so that the checksum is verified before the header is believed.
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
