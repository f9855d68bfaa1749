"""Arrays as strides into a buffer, and the class of primitives that only change those strides."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Generic, Self, TypeVar

from staticad.ir import Attrs, Dim, Shape
from staticad.prims.base import Moving, replaced

B = TypeVar("B")


@dataclass(frozen=True)
class Strided(Generic[B]):
    """Offsets and strides count elements of the `buffer`."""

    buffer: B
    shape: Shape
    strides: Shape
    offset: Dim = 0
    unjoinable: ClassVar[Dim | None] = None  # An axis of this length is never walked as one with its neighbour.

    def pick(self, axes: Sequence[int]) -> Self:
        shape, strides = self.shape, self.strides
        return type(self)(self.buffer, tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), self.offset)

    def squeezed(self) -> Self:
        return self.pick([axis for axis, n in enumerate(self.shape) if n != 1]) if 1 in self.shape else self

    def spread(self, shape: Shape, axes: Sequence[int]) -> Self:
        """The array as the `axes` of `shape`, repeated along the others."""
        strides = dict(zip(axes, self.strides, strict=True))
        return type(self)(self.buffer, shape, tuple([strides.get(axis, 0) for axis in range(len(shape))]), self.offset)

    def sliced(self, axis: int, start: Dim, count: Dim, step: int = 1) -> Self:
        stride = self.strides[axis]
        shape, strides = replaced(self.shape, axis, count), replaced(self.strides, axis, stride * step)
        return type(self)(self.buffer, shape, strides, self.offset + start * stride)

    def reshaped(self, shape: Shape) -> Self | None:
        """None if only a copy can have that shape."""
        runs: list[tuple[Dim, Dim]] = []
        old = self.squeezed()
        for n, stride in zip(old.shape, old.strides, strict=True):
            if runs and runs[-1][1] == n * stride and self.unjoinable not in (n, runs[-1][0]):
                runs[-1] = (runs[-1][0] * n, stride)
            else:
                runs.append((n, stride))
        single = len(runs) <= 1
        strides: list[Dim] = []
        covered: Dim = 1
        for n in reversed(shape):
            if not runs and n != 1 and not single:
                return None
            strides.append(runs[-1][1] * covered if runs else 0)
            covered = covered * n
            if not single and runs and covered == runs[-1][0]:
                runs, covered = runs[:-1], 1
        return replace(self, shape=shape, strides=tuple(reversed(strides))) if single or not runs else None


def dense_strides(shape: Shape, innermost: int | None = None) -> Shape:
    """Row-major strides, except that the axis `innermost` comes last."""
    strides: list[Dim] = [0] * len(shape)
    step: Dim = 1
    for axis in sorted(range(len(shape)), key=lambda a: (a != innermost, -a)):
        strides[axis], step = step, step * shape[axis]
    return tuple(strides)


S = TypeVar("S", bound=Strided)  # type: ignore[type-arg]


class View(Moving):
    """Its result is its one operand's memory under other strides, so compiled code never computes it."""

    def viewed(self, operand: S, shape: Shape, attrs: Attrs) -> S | None:
        """The result, of `shape`, in the buffer of `operand`; or None if that has to be dense first.

        The compiler also asks for a tile, where `operand` and `shape` are short along an axis whose label they share.
        """
        raise self.lacks("rule for its strides")
