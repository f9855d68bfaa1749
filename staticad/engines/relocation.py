"""What a scheduled program must take along to a larger workspace, when a loop's tape is full between two steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from staticad.compiler.kernels import Call, Repeat, Step, all_steps, nested_steps
from staticad.compiler.schedule import STATUS_BYTES
from staticad.compiler.views import Buffer, Space
from staticad.ir import Dim, sizes


class _Room(NamedTuple):
    """All in bytes. `strides` are those that depend on the tape: there are some if its axis is not the outermost."""

    place: Dim
    nbytes: Dim
    strides: tuple[Dim, ...]


class Relocation(NamedTuple):
    tape: str
    rooms: tuple[_Room, ...]

    @classmethod
    def of(cls, steps: Sequence[Step], loop: Repeat) -> Relocation:
        """For the taped `loop` among the `steps` of a whole program."""
        assert loop.tape is not None
        strides: defaultdict[Buffer, set[Dim]] = defaultdict(set)
        for step in all_steps(steps):
            for view in step.views if isinstance(step, Call) else step.stacks if isinstance(step, Repeat) else ():
                own = (stride for stride in view.strides if sizes.mentions(stride, loop.tape))
                strides[view.buffer].update(stride * view.buffer.dtype.itemsize for stride in own)
        rooms = [_Room(0, STATUS_BYTES, ())]
        for buffer in _live_in(loop, steps):
            rooms.append(_Room(buffer.place, buffer.count * buffer.dtype.itemsize, tuple(strides[buffer])))
        return cls(loop.tape, tuple(rooms))

    def copy(self, source: Any, old: Mapping[str, int], target: Any, new: Mapping[str, int]) -> None:
        """From a workspace laid out for the `old` sizes to one for the `new`. Both are arrays of bytes."""
        for room in map(_Room._make, self.rooms):  # From disk they come as plain tuples.
            if nbytes := sizes.evaluate(room.nbytes, old):
                pitch = min(room.strides, key=partial(sizes.evaluate, values=old), default=room.nbytes)
                narrow, wide = sizes.evaluate(pitch, old), sizes.evaluate(pitch, new)
                start, moved, runs = sizes.evaluate(room.place, old), sizes.evaluate(room.place, new), nbytes // narrow
                rows = target[moved : moved + runs * wide].reshape(runs, wide)
                rows[:, :narrow] = source[start : start + nbytes].reshape(runs, narrow)


def is_taped(step: Step) -> bool:
    return isinstance(step, Repeat) and step.tape is not None


def _in_order(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _in_order(nested_steps(step))


def _live_in(loop: Repeat, steps: Sequence[Step]) -> list[Buffer]:
    """The buffers that were used before a step of `loop` begins, and will be again."""
    order = list(_in_order(steps))
    first_use: dict[Buffer, int] = {}
    for position, step in enumerate(order):
        for buffer in step.buffers():
            first_use.setdefault(buffer, position)
    at = next(position for position, step in enumerate(order) if step is loop)
    live = [buffer for step in order[at:] for buffer in step.buffers() if first_use[buffer] <= at]
    for start, outer in enumerate(order[:at]):
        inside = list(_in_order([outer])) if isinstance(outer, Repeat) else []
        if start + len(inside) > at:  # What an outer loop finds in place, its next step may need.
            live += [buffer for step in inside for buffer in step.buffers() if first_use[buffer] <= start]
    return [buffer for buffer in dict.fromkeys(live) if buffer.space is Space.WORKSPACE]
