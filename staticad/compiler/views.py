"""Buffers, and strided views of them. Slices, broadcasts, transposes and most reshapes cost nothing."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace

from staticad import prims
from staticad.ir import Dim, DType, Node, Shape, sizes

# Sizes that change from tile to tile of a region.
ROWS, FIRST_ROW, CHUNK = "tile.rows", "tile.first_row", "tile.chunk"
TILE_ROWS = sizes.symbol(ROWS)


class Space(enum.Enum):
    ARGUMENT = enum.auto()  # `place` counts the inputs, then the outputs.
    CONSTANTS = enum.auto()  # Here and below, `place` is an offset in bytes.
    WORKSPACE = enum.auto()
    SCRATCH = enum.auto()  # Each thread has its own.
    COUNTER = enum.auto()  # No memory at all: element i is the number i.


@dataclass(eq=False)
class Buffer:
    space: Space
    dtype: DType
    count: Dim = 0
    place: Dim = 0


@dataclass(frozen=True)
class View:
    """Offsets and strides count elements."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: Dim = 0

    def pick(self, axes: Sequence[int]) -> View:
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def squeezed(self) -> View:
        return self.pick([axis for axis, n in enumerate(self.shape) if n != 1])

    def spread(self, shape: Shape, axes: Sequence[int]) -> View:
        """The view as the `axes` of `shape`, repeated along the others."""
        strides = dict(zip(axes, self.strides, strict=True))
        return replace(self, shape=shape, strides=tuple(strides.get(axis, 0) for axis in range(len(shape))))

    def sliced(self, axis: int, start: Dim, count: Dim, step: int = 1) -> View:
        stride = self.strides[axis]
        shape, strides = prims.replaced(self.shape, axis, count), prims.replaced(self.strides, axis, stride * step)
        return View(self.buffer, shape, strides, self.offset + start * stride)

    def reshaped(self, shape: Shape) -> View | None:
        """None if only a copy can have that shape."""
        runs: list[tuple[Dim, Dim]] = []
        old = self.squeezed()
        for n, stride in zip(old.shape, old.strides, strict=True):
            if runs and runs[-1][1] == n * stride and TILE_ROWS not in (n, runs[-1][0]):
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


def is_view(node: Node) -> bool:
    return node.op in (prims.broadcast, prims.transpose, prims.take_slice, prims.reshape)


def is_computed(node: Node) -> bool:
    return (bool(node.inputs) or node.op.multiple_results) and not is_view(node)


def apply_view(node: Node, operand: View, shape: Shape) -> View | None:
    """The view `node` of its operand. `shape` is the node's, or that of one tile of it."""
    attrs = node.attrs
    if node.op is prims.broadcast:
        return operand.spread(shape, attrs["axes"])
    if node.op is prims.transpose:
        return operand.pick(attrs["order"])
    if node.op is prims.take_slice:
        return operand.sliced(attrs["axis"], attrs["start"], attrs["count"], attrs["step"])
    return operand.reshaped(shape)


def base_of(node: Node) -> Node:
    """The value that `node` is, or is a view of."""
    while is_view(node):
        node = node.inputs[0]
    return node


def squeeze(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


def past_unit_axes(node: Node) -> Node:
    """`node` without the views on top of it that only add or remove axes of length 1."""
    while node.op in (prims.broadcast, prims.reshape) and squeeze(node.shape) == squeeze(node.inputs[0].shape):
        node = node.inputs[0]
    return node


def past_reshape(node: Node) -> Node:
    """The value that has the elements of `node` in the same order, in whatever shape."""
    return past_unit_axes(node.inputs[0] if node.op is prims.reshape else node)


def operand_axis(view: Node, axis: int | None) -> int | None:
    """The axis of a view's operand that is walked together with `axis` of the view."""
    assert isinstance(view.op, prims.Primitive)
    if axis is None:
        return None
    [inner], outer = view.op.labels(view)
    return inner.index(outer[axis]) if outer[axis] is not None and outer[axis] in inner else None
