"""The devices on which an Executor can be placed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class CPUPlace:
    """The machine's processor."""


@dataclass(frozen=True)
class CUDAPlace:
    """An NVIDIA GPU, by its number."""

    device_id: int = 0
