"""Laying out the operands of a `Transform`, whose lines lie side by side in the lanes."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from staticad import prims
from staticad.compiler.fourier import roots_of_unity
from staticad.compiler.kernels import Access, Call, Transform
from staticad.compiler.routines import PADDING
from staticad.compiler.scopes import Scope
from staticad.compiler.views import TILE_ROWS, View
from staticad.ir import DType, Node, sizes

_COST_OF_PACKING = 0.4  # Of one array, beside the transform.


def add_transform(scope: Scope, node: Node, operands: Sequence[View]) -> None:
    assert isinstance(node.op, prims.Fourier)
    out, axis, length = scope.destination(node), node.attrs["axis"], node.attrs["length"]
    views = [out, *operands]
    others = [i for i, n in enumerate(out.shape) if i != axis and n != 1]
    if others:
        lanes = min(others, key=lambda i: _cost(scope, views, i))
        target = out if out.strides[lanes] == 1 else scope.allocate(out.shape, node.dtype, lanes)
        order = [*(i for i in others if i != lanes), lanes, axis]
        views = [x.pick(order) for x in (target, *(scope.packed(x, lanes) for x in operands))]
    else:
        target, views = out, [x.pick([axis]).spread((1, x.shape[axis]), [1]) for x in views]
    room = scope.allocate((Transform.VECTORS_PER_POINT * length * PADDING,), node.dtype)
    views[1:1] = [x.pick([]).spread(views[0].shape, []) for x in (room, scope.read(_roots(length, node.dtype), None))]
    scale = float(length) ** -node.attrs["power"]
    kernel = Transform(
        node.op, (*views[0].shape[:-1], length), tuple(map(Access.of, views)), scale, node.attrs["twice"]
    )
    scope.add(Call(kernel, tuple(views)))
    scope.copy(target, out)


def _cost(scope: Scope, views: Sequence[View], lanes: int) -> float:
    """For each line, with that axis in the lanes."""
    length = views[0].shape[lanes]
    count, width = (
        sizes.estimate(scope.tile if length == TILE_ROWS else length),
        PADDING * 4 // views[0].buffer.dtype.itemsize,
    )
    packed = sum(view.strides[lanes] not in (0, 1) for view in views)
    return -(-count // width) * width / count + _COST_OF_PACKING * packed


@functools.lru_cache(16)
def _roots(length: int, dtype: DType) -> Node:
    """Kept, so that the transforms of a program share one table."""
    return prims.constant(roots_of_unity(np.arange(length), length).view(np.float64), dtype)
