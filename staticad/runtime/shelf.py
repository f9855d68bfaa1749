"""Keeping on disk what was worked out from a source graph, so that another process need not lower the graph at all."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from staticad.engines import disk_cache
from staticad.engines.base import Description
from staticad.ir import Node
from staticad.lazy import once
from staticad.runtime.fingerprint import Fingerprint, Unnameable, is_source_as_imported


@once
def _descriptions() -> ModuleType:
    from staticad.runtime.saving import descriptions  # It would lengthen `import staticad`.

    return descriptions


def fingerprint_of(inputs: Sequence[Node], outputs: Sequence[Node], *options: Any) -> Fingerprint | None:
    """None unless there is a cache on disk, and the graph has a name that other processes would know."""
    try:
        return Fingerprint(inputs, outputs, *options) if disk_cache.is_on() else None
    except Unnameable:
        return None


def put(fingerprint: Fingerprint, description: Description) -> None:
    """What cannot be written is left out."""
    packed = _descriptions().packed(description)
    if packed is not None and is_source_as_imported():  # A module that was loaded on demand may be newer than the key.
        disk_cache.write(fingerprint.key, packed)


def get(fingerprint: Fingerprint) -> Description | None:
    stored = disk_cache.read(fingerprint.key)
    return None if stored is None else _descriptions().unpacked(stored)
