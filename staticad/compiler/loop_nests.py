"""Building a kernel's loops from the views that it reads and writes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from staticad import prims
from staticad.compiler.kernels import Access, Apply, Call, Entry, Indirection, Load, Map, Store, Within
from staticad.compiler.views import TILE_ROWS, Space, View
from staticad.ir import BOOL, Dim, Shape

_SHORT_ROW = 32


def accesses(extents: Shape, views: Sequence[View], *, keep_rows: bool = True) -> tuple[Shape, tuple[Access, ...]]:
    """The loops over `views`, with any two merged that walk every view as one loop would."""
    axes = [(n, tuple(view.strides[axis] for view in views)) for axis, n in enumerate(extents) if n != 1]
    merged = True
    while merged:
        merged = False
        for (i, (outer, wide)), (j, (inner, narrow)) in itertools.permutations(enumerate(axes), 2):
            can_merge = TILE_ROWS not in (outer, inner) or (
                not keep_rows and isinstance(inner, int) and inner < _SHORT_ROW
            )
            if can_merge and all(a == b * inner for a, b in zip(wide, narrow, strict=True)):
                axes[j] = (outer * inner, narrow)
                del axes[i]
                merged = True
                break
    return tuple(n for n, _ in axes), tuple(
        Access.of(view, tuple(strides[i] for _, strides in axes)) for i, view in enumerate(views)
    )


def has_room(views: Sequence[View]) -> bool:
    """Whether the rows past the end of a short tile can be read and written without harm."""
    return all(
        TILE_ROWS in view.shape
        and (view.buffer.space in (Space.SCRATCH, Space.COUNTER) or view.strides[view.shape.index(TILE_ROWS)] == 0)
        for view in views
    )


class MapBuilder:
    """Collects a `Map`. Its views all have one shape, but for axes of length 1."""

    def __init__(self, capacity: int = 0) -> None:
        self._capacity = capacity
        self._views: dict[View, int] = {}
        self._body: dict[Entry, int] = {}
        self._stores: list[Store] = []

    def _operand(self, view: View) -> int:
        return self._views.setdefault(view.squeezed(), len(self._views))

    def value(self, entry: Entry) -> int:
        if isinstance(entry, Apply) and isinstance(entry.op, prims.Check):
            self._capacity = 0  # Unused rows hold anything, and must not fail the check.
        return self._body.setdefault(entry, len(self._body))

    def indirection(self, index: View, stride: Dim) -> Indirection:
        self._capacity = 0
        return Indirection(self._operand(index), stride)

    def within(self, ranges: Sequence[tuple[View, Dim, Dim]]) -> int | None:
        """Whether each view is at least its first bound, and below its second."""
        self._capacity, mask = 0, None
        for view, low, high in ranges:
            inside = self.value(Within(self._operand(view), low, high))
            mask = inside if mask is None else self.value(Apply(prims.mul, (mask, inside), BOOL))
        return mask

    def load(
        self, view: View, *, offset: Dim = 0, indirection: Indirection | None = None, mask: int | None = None
    ) -> int:
        return self.value(Load(self._operand(view), offset=offset, indirection=indirection, mask=mask))

    def store(
        self,
        view: View,
        value: int,
        reduction: prims.Reduction | None = None,
        *,
        accumulate: bool = False,
        offset: Dim = 0,
        indirection: Indirection | None = None,
        mask: int | None = None,
    ) -> None:
        self._stores.append(
            Store(self._operand(view), value, reduction, accumulate, offset=offset, indirection=indirection, mask=mask)
        )

    def finish(self, guard: View | None = None) -> Call:
        views = tuple(self._views)
        extents, capacity = views[0].shape, self._capacity if has_room(views) else 0
        assert all(view.shape == extents for view in views), views
        if capacity and all(views[store.operand].strides[extents.index(TILE_ROWS)] != 0 for store in self._stores):
            extents, capacity = tuple(capacity if n == TILE_ROWS else n for n in extents), 0
        return Call(
            Map(*accesses(extents, views, keep_rows=bool(capacity)), tuple(self._body), tuple(self._stores), capacity),
            views,
            guard,
        )
