"""Hiding the time that a region's tiles wait for main memory.

A tile reads and writes its rows in short bursts, which the processor does not see coming. So the next tile's rows
are asked for during this one's longest kernels, and a large result is written past the caches, which spares
reading it first.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from staticad.compiler.kernels import Access, Call, Map, Prefetch, Stream
from staticad.compiler.memory import CACHE_LINE
from staticad.compiler.views import FIRST_ROW, TILE_ROWS, Buffer, Space, View
from staticad.ir import Dim, sizes

_FEWEST_LINES = 8
_MOST_STREAMS = 16  # Each has code of its own, and room in scratch.
_MOST_BYTES = 64 << 10  # A longer burst is seen in time, and would not stay in cache.
_LEAST_WORK_PER_LINE = 32  # Entries of a kernel's body, times its points.


def with_prefetches(calls: Sequence[Call], tile: int) -> list[Call]:
    """The `calls` of a tile, of which some also ask for the next tile's part of a whole array."""
    calls, spare = list(calls), dict(enumerate(map(_work, calls)))
    lines = {view: _bytes(view, tile) // CACHE_LINE for call in calls for view in call.views}
    windows = sorted((view for view in lines if lines[view] >= _FEWEST_LINES), key=lambda view: -lines[view])
    hosts = sorted((i for i in spare if spare[i]), key=lambda i: -spare[i])
    for view, i in zip(windows, itertools.cycle(hosts), strict=False):
        if spare[i] >= (needed := _LEAST_WORK_PER_LINE * lines[view]):
            spare[i] -= needed
            calls[i] = _asking(calls[i], view.sliced(view.shape.index(TILE_ROWS), tile, TILE_ROWS), lines[view])
    return calls


def streams(calls: Sequence[Call], results: Sequence[View], tile: int, start: Dim) -> tuple[dict[Buffer, Stream], Dim]:
    """For those of a tile's `results` that are whole lines of an output. Their room in scratch is from `start` on.

    The end of that room comes with them.
    """
    views_of: defaultdict[Buffer, list[View]] = defaultdict(list)  # The pieces of a concatenation share its buffer.
    for call in calls:
        for view in call.views:
            views_of[view.buffer].append(view)
    found = {}
    for result in sorted(results, key=lambda result: -_bytes(result, tile))[:_MOST_STREAMS]:
        nbytes, row = _bytes(result, tile), result.strides[result.shape.index(TILE_ROWS)]
        if result.buffer.space is not Space.ARGUMENT or not nbytes or nbytes % CACHE_LINE:
            continue
        columns = (view.offset - sizes.symbol(FIRST_ROW) * row for view in (result, *views_of[result.buffer]))
        if next(columns) == 0 and all(isinstance(n, int) and sizes.at_most(n + 1, row) for n in columns):
            found[result.buffer] = Stream(result.buffer, nbytes // tile, start)
            start += 2 * nbytes  # What prefetches the next tile's rows then asks for the second half.
    return found, start


def _work(call: Call) -> int:
    """Zero unless its loops have fixed lengths."""
    kernel = call.kernel
    if not isinstance(kernel, Map) or call.guard is not None or sizes.symbols(kernel.extents):
        return 0
    return (len(kernel.body) - 1) * math.prod(sizes.evaluate_all(kernel.extents, {}))


def _bytes(view: View, tile: int) -> int:
    """Zero unless it is a tile's rows of a whole array, in one short piece."""
    is_window = TILE_ROWS in view.shape and sizes.mentions(view.offset, FIRST_ROW)
    if not is_window or view.buffer.space is Space.COUNTER:
        return 0
    row = view.strides[view.shape.index(TILE_ROWS)]
    if not isinstance(row, int) or row != sizes.product(n for n in view.shape if n != TILE_ROWS):
        return 0
    nbytes = tile * row * view.buffer.dtype.itemsize
    return nbytes if nbytes <= _MOST_BYTES else 0


def _asking(call: Call, view: View, lines: int) -> Call:
    kernel = call.kernel
    assert isinstance(kernel, Map)
    operands = (*kernel.operands, Access.of(view, (0,) * len(kernel.extents)))
    prefetches = (*kernel.prefetches, Prefetch(len(kernel.operands), lines))
    return replace(call, kernel=replace(kernel, operands=operands, prefetches=prefetches), views=(*call.views, view))
