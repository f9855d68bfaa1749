"""What the compiler asks about a product with windows, which is how it sees a convolution."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.compiler.views import is_view, operand_axis
from staticad.ir import Node, sizes

_FEWEST_IMAGES = 8  # Fewer would leave threads idle, so their lines are the rows.
_FULL_VECTOR = 16


def windows_behind(node: Node) -> list[Node]:
    """Those among the views that `node` is made by. A copy of such a view has each element once for each tap."""
    found = []
    while is_view(node):
        if node.op is prims.windows:
            found.append(node)
        node = node.inputs[0]
    return found


def _windows_along(x: Node, axis: int | None) -> Node | None:
    """The view among those of `x` whose windows or taps lie along `axis`."""
    while axis is not None and is_view(x):
        axis = operand_axis(x, axis)
        if axis is None and x.op is prims.windows:
            return x
        x = x.inputs[0]
    return None


def cuts_through_windows(node: Node, row_axes: Sequence[int | None]) -> bool:
    """Whether the rows of an operand are windows or taps, and not next to each other in memory."""
    return any(_windows_along(x, axis) and axis != x.ndim - 1 for x, axis in zip(node.inputs, row_axes, strict=True))


def terms_per_image(dot: Node, row_axes: Sequence[int | None]) -> int:
    """Zero unless each row has windows of its own, and there are enough rows."""
    for x, axis in zip(dot.inputs[:2], row_axes, strict=False):
        if axis is not None and windows_behind(x) and (images := sizes.estimate(x.shape[axis])) >= _FEWEST_IMAGES:
            return sizes.estimate(*prims.label_lengths(dot).values()) // images
    return 0


def slides_along_lanes(dot: Node) -> bool:
    """Whether windows lie dense along a long axis of the result. The matrix kernel then pays for a single channel."""
    *subscripts, out = dot.attrs["subscripts"]
    for x, labels in zip(dot.inputs, subscripts, strict=False):
        if dot.dtype.kind == "f" and set(labels) - set(out) and windows_behind(x):
            last = max((axis for axis, n in enumerate(x.shape) if n != 1), default=0)
            view = _windows_along(x, last)
            steps = {last: view.attrs["step"], last - 1: view.attrs["dilation"]} if view else {last: 1}
            dense = (axis for axis, step in steps.items() if step == 1)
            return any(labels[axis] in out and sizes.estimate(x.shape[axis]) >= _FULL_VECTOR for axis in dense)
    return False
