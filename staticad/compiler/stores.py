"""When the stores of a `Map` are made, once an engine has put its loops in an `order`, outermost first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from staticad.compiler.kernels import Load, Map, Store


class StoreTimes:
    def __init__(self, kernel: Map, order: Sequence[int]) -> None:
        self._kernel, self._order = kernel, order
        self.by_depth: defaultdict[int, list[Store]] = defaultdict(list)
        for store in kernel.stores:
            self.by_depth[self.depth(store)].append(store)
        # The innermost are made as soon as they can be, which frees their registers.
        last_load = {(x.operand, x.offset): i for i, x in enumerate(kernel.body) if isinstance(x, Load)}
        self.after_entry: dict[int, list[Store]] = {}
        for store in self.by_depth[len(order)]:
            due = max(store.value, store.mask or 0, last_load.get((store.operand, store.offset), 0))
            self.after_entry.setdefault(due, []).append(store)

    def depth(self, store: Store) -> int:
        """From this depth on, the loops do not move the store's address, so they can sum in a register."""
        if store.indirection or store.mask is not None:
            return len(self._order)
        strides = self._kernel.operands[store.operand].strides
        return max((depth for depth, axis in enumerate(self._order, 1) if strides[axis] != 0), default=0)

    def revisits(self, store: Store) -> bool:
        """Whether it comes back to an address, and so has to combine its value with what is there."""
        strides, outer = self._kernel.operands[store.operand].strides, self._order[: self.depth(store)]
        return store.reduction is not None and any(strides[axis] == 0 for axis in outer)
