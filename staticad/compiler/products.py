"""Turning a `dot` into calls: packing its factors, the product itself, and honouring its masks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from staticad import prims
from staticad.compiler.kernels import Access, Apply, Call, Product
from staticad.compiler.loop_nests import MapBuilder, accesses, has_room
from staticad.compiler.scopes import ProgramScope, Scope
from staticad.compiler.views import TILE_ROWS, View
from staticad.ir import BOOL, Literal, Node, Shape, sizes

_LEAST_BLAS_WORK = 1 << 21
_SHORTEST_BLAS_AXIS = 16


def add_product(scope: Scope, node: Node, operands: Sequence[View]) -> None:
    left, right, out = node.attrs["subscripts"]
    lengths = dict(zip(left + right, operands[0].shape + operands[1].shape, strict=True))
    space = tuple(lengths[label] for label in range(len(lengths)))
    a, b, *masks = (view.spread(space, labels) for view, labels in zip(operands, [left, right] * 2, strict=False))
    target, accumulate = scope.destination(node), scope.accumulates(node)
    if not masks or node.dtype.kind != "f":
        _multiply(scope, target.spread(space, out), a, b, accumulate, (left, right, out))
        return

    # Masked elements are zeros, so the plain product is right unless one met an inf or NaN and made a NaN.
    product = scope.allocate(target.shape, node.dtype, target.strides.index(1)) if accumulate else target
    _multiply(scope, product.spread(space, out), a, b, False, (left, right, out))
    spoiled = scope.allocate((), BOOL)
    check = MapBuilder(scope.capacity)
    value = check.load(product)
    is_nan = check.value(Apply(prims.logical_not, (check.value(Apply(prims.equal, (value, value), BOOL)),), BOOL))
    check.store(spoiled.spread(product.shape, ()), is_nan, prims.reduce_sum)
    scope.add(check.finish())

    exact = MapBuilder(scope.capacity)
    live = exact.value(Apply(prims.mul, (exact.load(masks[0]), exact.load(masks[1])), BOOL))
    term = exact.value(Apply(prims.mul, (exact.load(a), exact.load(b)), node.dtype))
    kept = exact.value(Apply(prims.select, (live, term, exact.value(Literal(np.zeros((), node.dtype)))), node.dtype))
    exact.store(product.spread(space, out), kept, prims.reduce_sum)
    scope.add(exact.finish(guard=spoiled))
    if accumulate:
        total = MapBuilder()
        total.store(target, total.load(product), prims.reduce_sum, accumulate=True)
        scope.add(total.finish())


def _multiply(scope: Scope, out: View, a: View, b: View, accumulate: bool, subscripts: Sequence[Sequence[int]]) -> None:
    """All three views have an axis for every label."""
    left, right, kept = (set(labels) for labels in subscripts)
    roles = [sorted(labels) for labels in (left & right & kept, kept - right, kept - left, left - kept)]
    m, n, k = (sizes.estimate(*(out.shape[axis] for axis in axes)) for axes in roles[1:])
    large = m * n * k >= _LEAST_BLAS_WORK and min(m, n, k) >= _SHORTEST_BLAS_AXIS
    if isinstance(scope, ProgramScope) and large and out.buffer.dtype.kind == "f":
        _call_blas(scope, out, a, b, roles)
        return
    lanes = next(axis for axis, stride in enumerate(out.strides) if stride == 1 and out.shape[axis] != 1)
    views = (out, scope.packed(a, lanes), scope.packed(b, lanes)) if scope.packs else (out, a, b)
    extents = out.shape
    if scope.capacity and extents[lanes] == TILE_ROWS and has_room(views):
        extents = prims.replaced(extents, lanes, scope.capacity)
    scope.add(Call(Product(*accesses(extents, views), accumulate), views))


def _call_blas(scope: Scope, out: View, a: View, b: View, roles: Sequence[Sequence[int]]) -> None:
    batch, m, n, k = roles
    lead = len(batch)
    space = (*(out.shape[i] for i in batch), *(sizes.product(out.shape[i] for i in axes) for axes in (m, n, k)))
    views, stand_ins = [], []
    for view, row, column in ((out, 0, 1), (a, 0, 2), (b, 2, 1)):
        own = view.pick([*batch, *roles[1 + row], *roles[1 + column]])
        axes = [*range(lead), lead + row, lead + column]
        matrices = _as_matrices(own, tuple(space[axis] for axis in axes))
        if matrices is None:
            dense = scope.allocate(own.shape, own.buffer.dtype)
            matrices = dense.reshaped(tuple(space[axis] for axis in axes))
            assert matrices is not None
            if view is out:
                stand_ins.append((dense, own))
            else:
                scope.copy(own, dense)
        views.append(matrices.spread(space, axes))
    operands = tuple(map(Access.of, views))
    scope.add(Call(Product(space, operands, for_blas=True), tuple(views)))
    for dense, own in stand_ins:
        scope.copy(dense, own)


def _as_matrices(view: View, shape: Shape) -> View | None:
    """`view` in `shape`, if BLAS can address its last two axes."""
    matrices = view.reshaped(shape)
    if matrices is None:
        return None
    (height, width), (down, across) = shape[-2:], matrices.strides[-2:]
    dense = (across == 1 and sizes.at_most(width, down)) or (down == 1 and sizes.at_most(height, across))
    return matrices if dense else None
