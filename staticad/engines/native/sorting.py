"""The stable order of one line. Its elements become integer keys, which are counted if they are close, else merged."""

from __future__ import annotations

from typing import NamedTuple

from staticad.compiler.routines import SHORTEST_RUN
from staticad.engines.native.assembly import I1, I64, POINTER, Index, Type, Value
from staticad.engines.native.lanes import stored_element
from staticad.engines.native.strided import RoutineCode, each, either, finish_if, first_lanes, masked_load

_LARGEST = (1 << 63) - 1


class _Integers(NamedTuple):
    start: Value
    stride: Index = 1

    def place(self, i: Index) -> Value:
        return self.start.at(i * self.stride, "i64")

    def get(self, i: Index) -> Value:
        return self.place(i).load(I64)

    def put(self, i: Index, value: Index) -> None:
        self.place(i).store(self.start.f.index(value))


class _Pairs(NamedTuple):
    """Keys, and the positions that they came from."""

    keys: _Integers
    positions: _Integers

    def put(self, i: Index, key: Value, position: Index) -> None:
        self.keys.put(i, key)
        self.positions.put(i, position)

    def take(self, i: Index, source: _Pairs, k: Index) -> None:
        self.put(i, source.keys.get(k), source.positions.get(k))


def _key(code: RoutineCode, i: Index) -> Value:
    """Both zeros have one key, and every NaN has the largest."""
    type = Type(stored_element(code.dtype))
    x = code.a.start.at(code.a.across * i, type.element).load(type)
    if code.dtype.kind == "b":
        return x.differs(0).convert("zext", I64)
    if not type.is_float:
        return x if type == I64 else x.convert("sext", I64)
    bits = x.convert("bitcast", Type(f"i{type.bits}"))
    size = bits & ((1 << (type.bits - 1)) - 1)
    key = (bits < 0).select(-size, size)
    return x.equals(x).select(key if key.type == I64 else key.convert("sext", I64), _LARGEST)


def _count(keys: _Integers, n: Value, least: Value, span: Value, counts: _Integers, out: _Integers) -> None:
    f = n.f

    def advance(i: Value) -> Value:
        slot = keys.get(i) - least
        count = counts.get(slot)
        counts.put(slot, count + 1)
        return count

    def add_up(slot: Index, total: list[Value]) -> list[Value]:
        count = counts.get(slot)
        counts.put(slot, total[0])
        return [total[0] + count]

    each(f, 0, span + 1, lambda slot: counts.put(slot, 0))
    each(f, 0, n, advance)
    f.loop(0, span + 1, 1, add_up, [f.index(0)])
    each(f, 0, n, lambda i: out.put(advance(i), i))


def _rank(keys: _Integers, start: Value, stop: Value, ranks: _Integers, target: _Pairs) -> None:
    """Sort a few keys without a branch: each goes behind as many as come before it."""
    f, type = start.f, Type("i64", SHORTEST_RUN)
    own = masked_load(keys.place(start), type, first_lanes(stop - start, type.lanes))

    def compare(i: Index, counts: list[Value]) -> list[Value]:
        key, is_earlier = keys.get(i).splat(type.lanes), ~first_lanes(i + 1 - start, type.lanes)
        return [((key < own) | (key.equals(own) & is_earlier)).select(counts[0] + 1, counts[0])]

    ranks.start.store(f.loop(start, stop, 1, compare, [start.splat(type.lanes)])[0])
    each(f, start, stop, lambda i: target.put(ranks.get(i - start), keys.get(i), i))


def _make_runs(keys: _Integers, n: Value, ranks: _Integers, target: _Pairs, edges: _Integers) -> Value:
    """Sorted runs in `target`, and their number. Those that the keys have already, rising or falling, are kept."""
    f = n.f

    def make_run(state: list[Value]) -> list[Value]:
        start, count = state
        falls = keys.get((start + 1).intrinsic("smin", n - 1)) < keys.get(start)

        def extend(last: list[Value]) -> list[Value]:
            i = last[0] + 1
            return [(i < n) & (keys.get(i.intrinsic("smin", n - 1)) < keys.get(i - 1)).equals(falls), i]

        [end] = f.repeat([start], extend)
        stop = end.intrinsic("smax", n.intrinsic("smin", start + SHORTEST_RUN))
        either(
            end.equals(stop),
            lambda: each(f, start, stop, lambda i: target.put(falls.select(start + stop - 1 - i, i), keys.get(i), i)),
            lambda: _rank(keys, start, stop, ranks, target),
        )
        edges.put(count + 1, stop)
        return [stop < n, stop, count + 1]

    edges.put(0, 0)
    return f.repeat([f.index(0), f.index(0)], make_run)[1]


def _merge(source: _Pairs, target: _Pairs, start: Value, middle: Value, stop: Value) -> None:
    """The run from `middle` on may be empty."""
    f, keys = start.f, source.keys

    def keep(state: list[Value]) -> list[Value]:
        [i] = state
        target.take(i, source, i)
        return [(i + 1 < middle) & (keys.get(i + 1) <= keys.get(middle)), i + 1]

    def step(state: list[Value]) -> list[Value]:
        i, j = state
        a, b = keys.get(i), keys.get(j)
        moved = (b < a).convert("zext", I64)
        target.put(i + j - middle, a.intrinsic("smin", b), source.positions.get(i + ((j - i) & -moved)))
        i, j = i + (1 - moved), j + moved
        return [(i < middle) & (j < stop), i, j]

    def both() -> list[Value]:
        # Where the keys are nearly in order, most of the first run stays as it is.
        [i] = f.when(keys.get(start) <= keys.get(middle), lambda: f.repeat([start], keep), [start])
        return f.when(i < middle, lambda: f.repeat([i, middle], step), [i, middle])

    i, j = f.when(middle < stop, both, [start, middle])
    each(f, i, middle, lambda k: target.take(k + j - middle, source, k))
    each(f, j, stop, lambda k: target.take(k, source, k))


def emit_argsort(code: RoutineCode) -> None:
    f, n = code.f, code.columns
    out, ranks = _Integers(code.out.start, code.out.across), _Integers(f.emit(POINTER, f"alloca i64, i32 {SHORTEST_RUN}"))
    keys, *others, edges = (_Integers(code.reserve(n, "i64")) for _ in range(5))

    def rises(i: Index, state: list[Value]) -> list[Value]:
        key = _key(code, i)
        out.put(i, i)
        return [(state[0] <= key) & (i + 1 < n), i + 1, key, state[0] <= key]

    lowest = f.index(-_LARGEST - 1)
    is_sorted = f.repeat([f.index(0), lowest, f.constant(I1, 1)], lambda state: rises(state[0], state[1:]))[2]
    finish_if(is_sorted, lambda: None)

    def read(i: Index, bounds: list[Value]) -> list[Value]:
        keys.put(i, key := _key(code, i))
        return [bounds[0].intrinsic("smin", key), bounds[1].intrinsic("smax", key)]

    least, most = f.loop(0, n, 1, read, [f.index(_LARGEST), lowest])
    span = most - least  # It wraps around to a negative number if it is huge.
    finish_if((span >= 0) & (span < 3 * n), lambda: _count(keys, n, least, span, others[0], out))
    count = _make_runs(keys, n, ranks, _Pairs(others[1], others[2]), edges)

    def merge_all(state: list[Value]) -> list[Value]:
        count, *starts = state
        source, target = (_Pairs(_Integers(starts[i]), _Integers(starts[i + 1])) for i in (0, 2))

        def merge_pair(k: Value) -> None:
            start, middle, stop = (edges.get((k + i).intrinsic("smin", count)) for i in range(3))
            _merge(source, target, start, middle, stop)
            edges.put((k >> 1) + 1, stop)

        each(f, 0, count, merge_pair, 2)
        return [count > 2, (count + 1) >> 1, *starts[2:], *starts[:2]]

    state = [count, *(x.start for x in (others[1], others[2], keys, others[0]))]
    positions = _Integers(f.when(count > 1, lambda: f.repeat(state, merge_all), state)[2])
    each(f, 0, n, lambda i: out.put(i, positions.get(i)))
