"""The devices on which an Executor can be placed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CPUPlace:
    """The machine's processor."""


@dataclass(frozen=True)
class CUDAPlace:
    """An NVIDIA GPU. This version has no engine for it, and an Executor placed on it says so."""

    device_id: int = 0
