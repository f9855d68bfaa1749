"""Factorizations and solves of one matrix of middle size, in vectors along the rows of a padded copy."""

from __future__ import annotations

from dataclasses import replace

from staticad.engines.native.assembly import I1, I32, I64, VOID, Index, Value
from staticad.engines.native.strided import (
    ABOVE,
    BELOW,
    LOWER,
    UPPER,
    WHOLE,
    Matrix,
    RoutineCode,
    copy_row,
    each,
    either,
    only_if,
    triangle_of,
)

_SOLVED_AT_ONCE = 8  # Rows.


def _eliminate(lower: Matrix, x: Matrix, first: Value, count: int, j: Index, stop: Value, unit: Value | None) -> None:
    """In the vectors at column `j` of `x`, solve for `count` rows, and subtract them from the rows up to `stop`.

    Without `unit` the diagonal is ones in any case.
    """
    f, block = first.f, lower.part(first, first, count, count)
    done: list[Value] = []

    def reduced(i: Value, factors: Matrix) -> Value:
        value = x.vector(i, j)
        for k, row in enumerate(done):
            value = value - factors.spread(0, k) * row
        return value

    def divided(value: Value, r: int) -> Value:
        return value if unit is None else f.when(~unit, lambda: [value / block.spread(r, r)], [value])[0]

    for r in range(count):
        done.append(divided(reduced(first + r, block.part(r, 0, 1, count)), r))
        x[first + r, j] = done[-1]
    each(f, first + count, stop, lambda i: x.place(i, j).store(reduced(i, lower.part(i, first, 1, count))))


def _lane_numbers(code: RoutineCode, k: Value) -> tuple[Value, Value]:
    """Those of all lanes, and in all lanes the one that holds column `k`."""
    return code.f.vector("i32", range(code.width)), (k & (code.width - 1)).convert("trunc", I32).splat(code.width)


def _swap(first: Value, second: Value, like: Matrix, *, vectors: bool) -> None:
    type = like.type if vectors else like.type._replace(lanes=0)
    a, b = first.load(type), second.load(type)
    first.store(b)
    second.store(a)


class Exchanges:
    """The last two columns of what `lu` gives."""

    def __init__(self, code: RoutineCode) -> None:
        self._code, self._columns = code, code.out.part(0, code.columns, code.rows, 2)
        for j in range(2):
            each(code.f, 0, code.rows, lambda i, j=j: self._note(i, j, i))  # type: ignore[misc]

    def _note(self, i: Value, j: int, row: Value) -> None:
        self._columns[i, j] = row.convert("sitofp", self._code.scalar)

    def add(self, step: Value, other: Value) -> None:
        self._note(step, 1, other)
        _swap(self._columns.place(step, 0), self._columns.place(other, 0), self._columns, vectors=False)


def start_lu(code: RoutineCode) -> Exchanges:
    code.give_nan_unless(code.is_finite(code.a), replace(code.out, columns=code.columns + 2))
    return Exchanges(code)


def emit_lu(code: RoutineCode) -> None:
    """In panels of one vector's columns."""
    f, width, m, n = code.f, code.width, code.rows, code.columns
    exchanges, steps = start_lu(code), m.intrinsic("smin", n)
    w = code.new_zeros(code.whole_vectors(m), n).part(0, 0, m, n)
    code.copy(code.a, w)

    def pivot_row(k: Value) -> Value:
        def compare(i: Index, best: list[Value]) -> list[Value]:
            size = abs(w[i, k])
            return [(size > best[0]).select(size, best[0]), (size > best[0]).select(i, best[1])]

        return f.loop(k + 1, m, 1, compare, [abs(w[k, k]), k])[1]

    def step(first: Value, k: Value) -> None:
        other = pivot_row(k)
        exchanges.add(k, other)
        each(f, 0, n, lambda j: _swap(w.place(k, j), w.place(other, j), w, vectors=True), width)
        pivot, top, (lanes, own) = w[k, k], w.vector(k, first), _lane_numbers(code, k)
        is_right, is_own = lanes > own, lanes.equals(own)

        def clear(i: Value) -> None:
            factor, row = (w[i, k] / pivot).splat(width), w.vector(i, first)
            w[i, first] = is_right.select(row - factor * top, is_own.select(factor, row))

        each(f, k + 1, pivot.equals(0).select(0, m), clear)

    def panel(first: Value) -> None:
        each(f, first, steps.intrinsic("smin", first + width), lambda k: step(first, k))
        each(f, first + width, n, lambda j: _eliminate(w, w, first, width, j, m, None), width)

    each(f, 0, steps, panel, width)
    code.copy(w, code.out)


def emit_cholesky(code: RoutineCode) -> None:
    """It makes the upper factor, in panels of one vector's rows."""
    f, width, n = code.f, code.width, code.rows
    code.give_nan_unless(code.is_finite(code.a), code.out)
    w = code.new_zeros(n, n)
    code.copy(code.a.transposed, w, UPPER)

    def step(first: Value, stop: Value, k: Value) -> None:
        square, (lanes, own) = w[k, k], _lane_numbers(code, k)
        code.give_nan_unless(square > 0, code.out)
        root = square.intrinsic("sqrt").splat(width)
        w[k, first] = top = (lanes > own).select(w.vector(k, first) / root, lanes.equals(own).select(root, 0))
        each(f, k + 1, stop, lambda i: w.place(i, first).store(w.vector(i, first) - w.spread(k, i) * top))

    def panel(first: Value) -> None:
        def update(j: Value) -> None:
            _eliminate(w.transposed, w, first, width, j, n.intrinsic("smin", j + width), f.constant(I1, 0))

        stop = n.intrinsic("smin", first + width)
        each(f, first, stop, lambda k: step(first, stop, k))
        each(f, first + width, n, update, width)

    each(f, 0, n, panel, width)
    code.copy(w.transposed, code.out, LOWER)
    code.fill(code.out, 0, ABOVE)


def start_solve(code: RoutineCode, *, is_triangle: bool) -> Matrix:
    """The square matrix, which is then known to be finite and regular."""
    f, a = code.f, replace(code.a, columns=code.rows)
    code.give_nan_unless(code.is_finite(a, triangle_of(code) if is_triangle else WHOLE), code.out)
    pivots = code.unit.select(0, code.rows)
    [regular] = f.loop(0, pivots, 1, lambda i, so_far: [so_far[0] & a[i, i].differs(0)], [f.constant(I1, 1)])
    code.give_nan_unless(regular, code.out)
    return a


def copy_rows(code: RoutineCode, source: Matrix, target: Matrix, *, gathers: bool, ordered: Value) -> None:
    """If `ordered`, the rows of one of them go by the order of the factors: of `source` if it `gathers`."""

    def move(i: Value) -> None:
        given = code.a[i, code.rows]
        other = (ordered & (given >= 0)).select(given.convert("fptosi", I64), i).intrinsic("umin", code.rows - 1)
        copy_row(source, other if gathers else i, target, i if gathers else other, 0, target.columns)

    each(code.f, 0, code.rows, move)


def _substitute(code: RoutineCode, a: Matrix, x: Matrix, lower: Value, unit: Value) -> None:
    """Solve in place for the one vector of columns that `x` has."""
    a, x = a.as_lower(x, lower)
    arguments = [*a.words, *x.words, unit]
    if "substitute" not in code.module.functions:
        f = code.module.function("substitute", VOID, [value.type for value in arguments])
        a, x = (Matrix(f.parameters[i], code.vector, *f.parameters[i + 1 : i + 5]) for i in (0, 5))
        n, unit = a.rows, f.parameters[-1]
        whole = n & -_SOLVED_AT_ONCE
        each(f, 0, whole, lambda i: _eliminate(a, x, i, _SOLVED_AT_ONCE, 0, n, unit), _SOLVED_AT_ONCE)
        each(f, whole, n, lambda i: _eliminate(a, x, i, 1, 0, n, unit))
        f.finish()
    code.f.call("substitute", VOID, arguments)


def _emit_solve(code: RoutineCode, *, is_triangle: bool) -> None:
    n, a, turned = code.rows, start_solve(code, is_triangle=is_triangle), code.transposed
    room = code.new_zeros(n, code.width)

    def solve(j: Value) -> None:
        count = (code.columns - j).intrinsic("smin", code.width)
        b, x, out = code.b.part(0, j, n, count), room.part(0, 0, n, count), code.out.part(0, j, n, count)
        if is_triangle:
            code.copy(b, x)
            _substitute(code, a, x, code.lower, code.unit)
            code.copy(x, out)
        else:
            copy_rows(code, b, x, gathers=True, ordered=~turned)
            _substitute(code, a.transposed_if(turned), x, code.f.constant(I1, 1), ~turned)
            _substitute(code, a.transposed_if(turned), x, code.f.constant(I1, 0), turned)
            copy_rows(code, x, out, gathers=False, ordered=turned)

    each(code.f, 0, code.columns, solve, code.width)


def emit_triangular_solve(code: RoutineCode) -> None:
    _emit_solve(code, is_triangle=True)


def emit_lu_solve(code: RoutineCode) -> None:
    _emit_solve(code, is_triangle=False)


def start_qr(code: RoutineCode) -> Matrix:
    """The place of R."""
    code.give_nan_unless(code.is_finite(code.a), replace(code.out, rows=code.rows + code.columns))
    r = code.out.part(code.rows, 0, code.columns, code.columns)
    code.fill(r, 0, BELOW)
    return r


def emit_qr(code: RoutineCode) -> None:
    """By Householder's reflections, chosen as LAPACK chooses them."""
    f, width, m, n = code.f, code.width, code.rows, code.columns
    r, w, q, taus = start_qr(code), code.new_zeros(m, n), code.new_zeros(m, n), code.new_matrix(1, n)
    code.copy(code.a, w)

    def reflect(x: Matrix, k: Value, first: Value) -> None:
        """The columns of `x` from `first` on."""

        def reflect_vector(j: Value) -> None:
            [along] = f.loop(k + 1, m, 1, lambda i, s: [s[0] + w.spread(i, k) * x.vector(i, j)], [x.vector(k, j)])
            is_changed = f.vector("i32", range(width)) >= (first - j).convert("trunc", I32).splat(width)
            along = is_changed.select(along * taus.spread(0, k), 0)
            x[k, j] = x.vector(k, j) - along
            each(f, k + 1, m, lambda i: x.place(i, j).store(x.vector(i, j) - w.spread(i, k) * along))

        each(f, first & -width, n, reflect_vector, width)

    def step(k: Value) -> None:
        [below] = f.loop(k + 1, m, 1, lambda i, s: [s[0].intrinsic("maximum", abs(w[i, k]))], [code.number(0)])

        def clear() -> None:
            scale = below.intrinsic("maximum", abs(w[k, k]))

            def add_square(i: Index, total: list[Value]) -> list[Value]:
                w[i, k] = x = w[i, k] / scale
                return [total[0] + x * x]

            [squares] = f.loop(k, m, 1, add_square, [code.number(0)])
            alpha = w[k, k]
            beta = -squares.intrinsic("sqrt").intrinsic("copysign", alpha)
            taus[0, k], w[k, k] = (beta - alpha) / beta, beta * scale
            each(f, k + 1, m, lambda i: w.place(i, k).store(w[i, k] / (alpha - beta)))
            reflect(w, k, k + 1)

        either(below.differs(0), clear, lambda: taus.place(0, k).store(code.number(0)))
        q[k, k] = code.number(1)

    def undo(k: Value) -> None:
        only_if(taus[0, k].differs(0), lambda: reflect(q, k, k))

    each(f, 0, n, step)
    each(f, 0, n, lambda done: undo(n - 1 - done))
    code.copy(q, code.out)
    code.copy(w, r, UPPER)
