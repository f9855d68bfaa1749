"""Where values live: whole arrays in the program's scope, and tiles of them in a region's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from staticad import prims
from staticad.compiler.kernels import Apply, Call, Runs, Step
from staticad.compiler.loop_nests import MapBuilder
from staticad.compiler.memory import CACHE_LINE
from staticad.compiler.rows import Stage
from staticad.compiler.views import (
    CHUNK,
    FIRST_ROW,
    TILE_ROWS,
    Buffer,
    Space,
    View,
    apply_view,
    base_of,
    dense_strides,
    is_view,
    operand_axis,
)
from staticad.ir import FLOAT32, FLOAT64, INT64, Dim, DType, Literal, Node, Shape, sizes
from staticad.transforms.precision import is_long_sum

_SHORT_AXIS = 8  # Too short to fill a vector.
_WIDEST_ROW_LOADED_WHOLE = 64
_TILES_PER_RUN = 32


class Scope:
    """Knows the view of each value made so far, and collects the calls that make more."""

    capacity = 0  # The rows of a full tile, if kernels may run past the end of a short one.
    packs = True  # Whether a product's kernel needs its factors dense along the lanes.

    def __init__(self) -> None:
        self.views: dict[tuple[Node, int | None], View] = {}
        self.origins: Sequence[Node] = ()  # What the calls that are added now are for.
        self._packed: dict[tuple[View, int], View] = {}

    def add(self, call: Call) -> None:
        raise NotImplementedError

    def allocate(self, shape: Shape, dtype: DType, innermost: int | None = None) -> View:
        raise NotImplementedError

    def read(self, node: Node, axis: int | None) -> View:
        """The value of `node`, or the current tile of it if `axis` is its row axis."""
        raise NotImplementedError

    def results(self, node: Node, used: Mapping[int, Node]) -> list[View]:
        """Where to write each result of `node`, whether or not it is `used`."""
        if not node.op.multiple_results:
            return [self.destination(node)]
        return [self.destination(used[i]) if i in used else self.allocate(*type) for i, type in enumerate(node.types)]

    def destination(self, node: Node) -> View:
        """Where to write `node`."""
        raise NotImplementedError

    def assign(self, node: Node, value: View) -> None:
        """Make `node` a copy of `value`."""
        self.copy(value, self.destination(node))

    def written(self, node: Node) -> None:
        """Note that the destination of `node` now holds it."""

    def accumulates(self, node: Node) -> bool:
        """Whether the destination of `node` holds a partial result to combine with."""
        return False

    def copy(self, source: View, target: View) -> View:
        builder = MapBuilder(self.capacity)
        builder.store(target, builder.load(source))
        if 0 not in target.shape:  # `legalize` leaves no other kernel without elements.
            self.add(builder.finish())
        return target

    def terms(self, lengths: Iterable[Dim], *, in_lanes: bool) -> Dim:
        """How many numbers a sum over axes of these `lengths` adds in a row. Rows `in_lanes` are added side by side."""
        return sizes.product(lengths)

    def room_to_sum(self, target: View, terms: Dim) -> View:
        """Where to add up the `terms` of each element of `target`: there, or in float64. `settle` must follow."""
        if not is_long_sum(target.buffer.dtype, terms):
            return target
        dense = [axis for axis, stride in enumerate(target.strides) if stride == 1 and target.shape[axis] != 1]
        return self.allocate(target.shape, FLOAT64, dense[0] if dense else None)

    def settle(self, room: View, target: View, *, accumulate: bool = False, guard: View | None = None) -> None:
        if room is not target:
            self.add(replace(converting(room, target, accumulate=accumulate), guard=guard))

    def in_memory(self, view: View) -> View:
        if view.buffer.space is not Space.COUNTER:
            return view
        return self.copy(view, self.allocate(view.shape, view.buffer.dtype))

    def filling(self, target: View, value: float) -> Call:
        builder = MapBuilder(self.capacity)
        builder.store(target, builder.value(Literal(np.asarray(value, target.buffer.dtype))))
        return builder.finish()

    def packed(self, view: View, axis: int) -> View:
        """`view`, or a copy of it, with stride 1 along `axis`."""
        if view.strides[axis] in (0, 1) and view.buffer.space is not Space.COUNTER:
            return view
        axes = [a for a, stride in enumerate(view.strides) if stride != 0]
        key = (view.pick(axes), axes.index(axis) if axis in axes else -1)
        if key not in self._packed:
            owner = self.owner_of(key[0])
            owner.origins = self.origins
            self._packed[key] = owner.copy(key[0], owner.allocate(key[0].shape, view.buffer.dtype, key[1]))
        return self._packed[key].spread(view.shape, axes)

    def owner_of(self, view: View) -> Scope:
        """The outermost scope in which `view` means the same."""
        return self

    def _view_of(self, node: Node, operand: View, shape: Shape) -> View:
        view = apply_view(node, operand, shape)
        if view is None:
            view = apply_view(node, self.copy(operand, self.allocate(operand.shape, node.dtype)), shape)
        assert view is not None
        return view


def converting(source: View, target: View, *, accumulate: bool = False) -> Call:
    """Copy `source` to a `target` of another dtype, or add it to what is there."""
    builder = MapBuilder()
    value = builder.value(Apply(prims.cast, (builder.load(source),), target.buffer.dtype))
    builder.store(target, value, prims.reduce_sum if accumulate else None, accumulate=accumulate)
    return builder.finish()


def _best_lanes(node: Node) -> int | None:
    """The axis to make innermost in a product, whose kernel runs its lanes along that axis."""
    lengths = [sizes.estimate(n) for n in node.shape]
    return lengths.index(max(lengths)) if node.op is prims.dot and lengths[-1] < _SHORT_AXIS else None


class ProgramScope(Scope):
    """Of the whole program, or of one body of a loop or a branch. `views` gives its inputs and outputs."""

    def __init__(self, views: Iterable[tuple[Node, View]], constants: bytearray) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.constants = constants
        self.views.update(((node, None), view) for node, view in views)

    def add(self, call: Call) -> None:
        self.steps.append(replace(call, origins=self.origins))

    def allocate(self, shape: Shape, dtype: DType, innermost: int | None = None) -> View:
        return View(Buffer(Space.WORKSPACE, dtype, sizes.product(shape)), shape, dense_strides(shape, innermost))

    def destination(self, node: Node) -> View:
        if (node, None) not in self.views:
            self.views[node, None] = self.allocate(node.shape, node.dtype, _best_lanes(node))
        return self.views[node, None]

    def read(self, node: Node, axis: int | None = None) -> View:
        if (node, None) not in self.views:
            view = self._view_of(node, self.read(node.inputs[0]), node.shape) if is_view(node) else self._leaf(node)
            self.views[node, None] = view
        return self.views[node, None]

    def _leaf(self, node: Node) -> View:
        if node.op is prims.constant:
            data = self.constants
            data += bytes(-len(data) % CACHE_LINE)
            buffer = Buffer(Space.CONSTANTS, node.dtype, place=len(data))
            data += node.attrs["value"].array.tobytes()
            return View(buffer, node.shape, dense_strides(node.shape))
        assert node.op in (prims.iota, prims.size_value), f"{node} is read before it is computed"
        return View(Buffer(Space.COUNTER, INT64), node.shape, (1,) * node.ndim, node.attrs.get("size", 0))


class TileScope(Scope):
    """With `rows_in_lanes`, a tile is stored rows innermost, so that any width of row fills the vectors."""

    def __init__(
        self, parent: ProgramScope, stage: Stage, exported: set[Node], tile: int, chunks: Dim, *, rows_in_lanes: bool
    ) -> None:
        super().__init__()
        self.per_chunk: list[Call] = []
        self.per_tile: list[Call] = []
        self.runs = Runs(_TILES_PER_RUN)
        self.combinations: list[Call] = []
        self.exports: list[View] = []  # The tile's parts of the whole arrays that it writes.
        self.capacity = tile if rows_in_lanes else 0
        self._parent, self._stage, self._exported, self._tile, self._chunks = parent, stage, exported, tile, chunks

    def add(self, call: Call) -> None:
        self.per_tile.append(replace(call, origins=self.origins))

    def allocate(self, shape: Shape, dtype: DType, innermost: int | None = None) -> View:
        if innermost is None and self.capacity and TILE_ROWS in shape:
            innermost = shape.index(TILE_ROWS)
        room = tuple(self._tile if n == TILE_ROWS else n for n in shape)
        return View(Buffer(Space.SCRATCH, dtype, sizes.product(room)), shape, dense_strides(room, innermost))

    def terms(self, lengths: Iterable[Dim], *, in_lanes: bool) -> Dim:
        rows = max(self._tile // _SHORT_AXIS, 1) if in_lanes and self.capacity else self._tile
        return sizes.product(rows if n == TILE_ROWS else n for n in lengths)

    def owner_of(self, view: View) -> Scope:
        per_tile = view.buffer.space is Space.SCRATCH or TILE_ROWS in view.shape
        return self if per_tile else self._parent

    def accumulates(self, node: Node) -> bool:
        return self._stage.nodes[node].output is None

    def destination(self, node: Node) -> View:
        axis = self._stage.nodes[node].output
        key = (self._stage.totals.get(node, node), axis)
        if key not in self.views:
            if axis is None:
                self.views[key] = self._accumulator(node, key[0])
            elif node in self._exported and self._suits(whole := self._parent.destination(node), axis):
                self.views[key] = _window(whole, axis)
            else:
                self.views[key] = self.allocate(prims.replaced(node.shape, axis, TILE_ROWS), node.dtype)
        return self.views[key]

    def assign(self, node: Node, value: View) -> None:
        self.views[node, self._stage.nodes[node].output] = value

    def written(self, node: Node) -> None:
        axis = self._stage.nodes[node].output
        if axis is not None and node in self._exported:
            window = _window(self._parent.destination(node), axis)
            self.exports.append(window)
            if window != self.views[node, axis]:
                self.copy(self.views[node, axis], window)

    def read(self, node: Node, axis: int | None) -> View:
        if axis is None:
            return self._parent.read(node)
        if (node, axis) not in self.views:
            self.views[node, axis] = self._load(node, axis)
        return self.views[node, axis]

    def _load(self, node: Node, axis: int) -> View:
        shape = prims.replaced(node.shape, axis, TILE_ROWS)
        if is_view(node):
            [x], inner = node.inputs, operand_axis(node, axis)
            # Columns of a narrow input are cheapest to load all at once.
            narrow = sizes.estimate(*x.shape) <= _WIDEST_ROW_LOADED_WHOLE * sizes.estimate(node.shape[axis])
            whole = node.op is not prims.take_slice or narrow or base_of(node) in self._stage.nodes
            if node.op is prims.broadcast or (inner is not None and whole):
                return self._view_of(node, self.read(x, inner), shape)
        window = _window(self._parent.read(node), axis)
        return window if self._suits(window, axis) else self.copy(window, self.allocate(shape, node.dtype))

    def _suits(self, view: View, axis: int) -> bool:
        """Whether kernels can use the rows of a whole array where they lie."""
        return not self.capacity or view.strides[axis] in (0, 1) or view.buffer.space is Space.COUNTER

    def _accumulator(self, node: Node, total: Node) -> View:
        """Each chunk sums into its own array, and the arrays are combined in order: equal bits on any threads."""
        reduction = node.op if isinstance(node.op, prims.Reduction) else prims.reduce_sum
        per_line = CACHE_LINE // node.dtype.itemsize
        spacing = sizes.ceil_div(sizes.product(node.shape), per_line) * per_line
        buffer = Buffer(Space.WORKSPACE, node.dtype, self._chunks * spacing)
        strides = dense_strides(node.shape, _best_lanes(node))
        own = View(buffer, node.shape, strides, sizes.symbol(CHUNK) * spacing)
        self.per_chunk.append(self.filling(own, reduction.identity(node.dtype)))
        if reduction is prims.reduce_sum and node.dtype == FLOAT32:
            self._sum_in_runs(View(buffer, (sizes.product(node.shape),), (1,), own.offset))

        every = View(buffer, (self._chunks, *node.shape), (spacing, *strides))
        builder = MapBuilder()
        target = self._parent.destination(total).spread(every.shape, range(1, len(every.shape)))
        builder.store(target, builder.load(every), reduction)
        self.combinations.append(replace(builder.finish(), origins=[node]))
        return own

    def _sum_in_runs(self, own: View) -> None:
        assert self._stage.rows is not None
        if sizes.at_most(self._stage.rows, self._chunks * self._tile * _TILES_PER_RUN):
            return
        wide, moving = self.allocate(own.shape, FLOAT64), MapBuilder()
        moving.store(wide, moving.load(own), prims.reduce_sum, accumulate=True)
        moving.store(own, moving.value(Literal(np.zeros((), FLOAT32))))
        self.runs.opening.append(self.filling(wide, 0))
        self.runs.after_each.append(moving.finish())
        self.runs.closing.append(converting(wide, own))


def _window(view: View, axis: int) -> View:
    return view.sliced(axis, sizes.symbol(FIRST_ROW), TILE_ROWS)
