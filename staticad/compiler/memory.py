"""Placing buffers in one arena, reusing the room of those that are no longer needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from staticad.compiler.kernels import Repeat, Step, nested_steps
from staticad.compiler.views import Buffer, Space
from staticad.ir import Dim, sizes

CACHE_LINE = 64


def whole_lines(nbytes: Dim) -> Dim:
    return sizes.ceil_div(nbytes, CACHE_LINE) * CACHE_LINE


def _uses(steps: Sequence[Step]) -> list[list[Buffer]]:
    """The buffers of each step, in the order written. What a loop finds in place it needs until its end."""
    uses: list[list[Buffer]] = []
    first_use: dict[Buffer, int] = {}

    def add(step: Step) -> None:
        start = len(uses)
        uses.append(list(step.buffers()))
        for buffer in uses[start]:
            first_use.setdefault(buffer, start)
        for inner in nested_steps(step):
            add(inner)
        if isinstance(step, Repeat):
            uses.append(list({b: None for buffers in uses[start:] for b in buffers if first_use[b] <= start}))

    for step in steps:
        add(step)
    return uses


def place_buffers(steps: Sequence[Step], space: Space, start: Dim = 0) -> Dim:
    """Set the place of each buffer in `space`, and return the size of the arena.

    Only room of the very same size is reused, which works for symbolic sizes too. The room freed last
    goes first, since it is still in cache.
    """
    used = [[buffer for buffer in dict.fromkeys(buffers) if buffer.space is space] for buffers in _uses(steps)]
    last_use = {buffer: i for i, buffers in enumerate(used) for buffer in buffers}
    rooms: list[Dim] = []  # Their sizes.
    room_of: dict[Buffer, int] = {}
    free: defaultdict[Dim, list[int]] = defaultdict(list)
    for i, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in room_of:
                nbytes = buffer.count * buffer.dtype.itemsize
                if free[nbytes]:
                    room_of[buffer] = free[nbytes].pop()
                else:  # The spare line keeps arrays of a power-of-two size out of each other's cache sets.
                    room_of[buffer] = len(rooms)
                    rooms.append(whole_lines(nbytes) + CACHE_LINE)
        for buffer in buffers:
            if last_use[buffer] == i:
                free[buffer.count * buffer.dtype.itemsize].append(room_of[buffer])
    _, *places, end = sizes.running_totals([start, *rooms, 0])
    for buffer, room in room_of.items():
        buffer.place = places[room]
    return end
