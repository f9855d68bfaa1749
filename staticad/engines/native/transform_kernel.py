"""The code of a `Transform`: Cooley and Tukey's passes, on a vector of lines at once.

A point is a whole vector, so putting the points in digit-reversed order costs nothing, and the passes work in place.
The first pass reads the operands, and the last writes the result. No line's values ever meet another's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from staticad import prims
from staticad.compiler.fourier import prime_factors
from staticad.compiler.kernels import Transform
from staticad.engines.native.assembly import Index, Type, Value
from staticad.engines.native.butterflies import Complex, butterfly
from staticad.engines.native.lanes import KernelCode, Lanes, fitting_width
from staticad.engines.native.strided import each
from staticad.ir import sizes

_OUT, _ROOM, _ROOTS, _RE, _IM = range(5)

_Read: TypeAlias = Callable[[Index], Complex]
_Write: TypeAlias = Callable[[Index, Complex], None]


def emit_transform(code: KernelCode, kernel: Transform) -> None:
    *outer, lines, _ = (code.size(n) for n in kernel.extents)
    width = code.processor.lanes(kernel.operands[_OUT].dtype)
    width = fitting_width(lines, width) if isinstance(lines, int) else width

    def plane(offsets: list[Index], _: list[Value]) -> None:
        def vector(start: Index, lanes: Lanes, _: list[Value]) -> None:
            _Lines(code, kernel, code.moved(offsets, len(outer), start), lanes).emit()

        code.over_lanes(lines, width, vector)

    code.nest(list(enumerate(outer)), [0] * len(kernel.operands), plane)
    code.f.finish()


def _radices(count: int, registers: int) -> list[int]:
    """The largest comes first, as that pass multiplies by no roots."""
    factors, bits = prime_factors(count), 3 if registers >= 32 else 2
    whole, rest = divmod(factors.count(2), bits)
    radices = [*(n for n in factors if n != 2), *[1 << bits] * whole, 1 << rest]
    return sorted((n for n in radices if n > 1), reverse=True) or [1]


class _Lines:
    """Those that one vector holds."""

    def __init__(self, code: KernelCode, kernel: Transform, offsets: Sequence[Index], lanes: Lanes) -> None:
        self._code, self._f, self._kernel, self._offsets, self._lanes = code, code.f, kernel, offsets, lanes
        self._type = Type.of(kernel.operands[_OUT].dtype, lanes.width)
        self._length = sizes.evaluate(kernel.extents[-1], {})
        self._zero = code.f.constant(self._type, 0)

    def emit(self) -> None:
        n, scale = self._length, self._kernel.scale
        if self._kernel.op is prims.dft:
            self._transform(n, self._given, lambda k, z: self._give(k, n, z.scaled(scale)))
        elif self._kernel.op is prims.dft_of_real:
            self._of_odd_real() if n % 2 else self._of_even_real()
        else:
            self._to_odd_real() if n % 2 else self._to_even_real()

    def _load(self, operand: int, i: Index) -> Value:
        *_, across, along = self._code.strides[operand]
        return self._code.load(operand, self._offsets[operand] + i * along, across, self._lanes)

    def _store(self, i: Index, value: Value) -> None:
        self._code.store(_OUT, self._offsets[_OUT] + i * self._code.strides[_OUT][-1], 1, self._lanes, value)

    def _given(self, i: Index) -> Complex:
        return Complex(self._load(_RE, i), self._load(_IM, i))

    def _give(self, k: Index, count: int, z: Complex) -> None:
        self._store(k, z.re)
        self._store(k + count, z.im)

    def _places(self, i: Index) -> tuple[Value, Value]:
        start = self._code.bases[_ROOM].at(i * (2 * self._lanes.width), self._type.element)
        return start, start.at(self._lanes.width, self._type.element)

    def _kept(self, i: Index) -> Complex:
        return Complex(*(place.load(self._type) for place in self._places(i)))

    def _keep(self, i: Index, z: Complex) -> None:
        for place, part in zip(self._places(i), (z.re, z.im), strict=True):
            place.store(part)

    def _root(self, power: Index) -> Complex:
        """`exp(-2j * pi * power / length)` in all lanes."""
        return Complex(*(self._code.load(_ROOTS, 2 * power + part, 0, self._lanes) for part in range(2)))

    def _transform(self, count: int, read: _Read, write: _Write) -> None:
        """It works in the first `count` points of the room, to which the last pass may also `write`."""
        first, *later = _radices(count, self._code.processor.registers)

        def begin(digits: Sequence[int], source: Index, step: int, target: Index, span: int) -> None:
            if digits:
                radix, *rest = digits
                inner = step // radix
                each(
                    self._f, 0, radix, lambda d: begin(rest, source + d * inner, inner, target + d * span, span * radix)
                )
                return
            for q, z in enumerate(butterfly([read(source + q * (count // first)) for q in range(first)])):
                (self._keep if later else write)(target + q, z)

        begin(later, 0, count // first, 0, first)
        for done, radix in enumerate(later):
            span = first * math.prod(later[:done])
            self._pass(count, span, radix, write if span * radix == count else self._keep)

    def _pass(self, count: int, span: int, radix: int, write: _Write) -> None:
        """Join each `radix` transforms of `span` points into one."""
        step = self._length // (span * radix)

        def join(start: Value, j: Value) -> None:
            places = [start + j + q * span for q in range(radix)]
            points = [self._kept(i) * self._root(j * (q * step)) if q else self._kept(i) for q, i in enumerate(places)]
            for i, z in zip(places, butterfly(points), strict=True):
                write(i, z)

        each(self._f, 0, count, lambda start: each(self._f, 0, span, lambda j: join(start, j)), span * radix)

    @property
    def _pair_scale(self) -> float:
        """Of a term of half a spectrum that has a conjugate in the other half."""
        return self._kernel.scale * (2 if self._kernel.twice else 1)

    def _of_odd_real(self) -> None:
        count = self._length // 2 + 1
        self._transform(self._length, lambda i: Complex(self._load(_RE, i), self._zero), self._keep)
        self._give(0, count, Complex(self._kept(0).scaled(self._kernel.scale).re, self._zero))
        each(self._f, 1, count, lambda k: self._give(k, count, self._kept(k).scaled(self._pair_scale)))

    def _of_even_real(self) -> None:
        """The even points are the real parts, and the odd ones the imaginary parts, of a line of half the length."""
        half = self._length // 2
        self._transform(half, lambda i: Complex(self._load(_RE, 2 * i), self._load(_RE, 2 * i + 1)), self._keep)
        sums = self._kept(0).scaled(self._kernel.scale)
        self._give(0, half + 1, Complex(sums.re + sums.im, self._zero))
        self._give(half, half + 1, Complex(sums.re - sums.im, self._zero))

        def separate(k: Value) -> None:
            low, high = self._untangled(self._kept(k), self._kept(half - k), self._root(k))
            self._give(half - k, half + 1, high)
            self._give(k, half + 1, low)

        each(self._f, 1, half // 2 + 1, separate)

    def _untangled(self, low: Complex, high: Complex, root: Complex) -> tuple[Complex, Complex]:
        """From two opposite terms of the line of half the length to those of the real line. Conjugates go back."""
        low, high = (z.scaled(self._pair_scale / 2) for z in (low, high.conj()))
        evens, odds = low + high, ((low - high) * root).turned()
        return evens + odds, (evens - odds).conj()

    def _to_odd_real(self) -> None:
        n = self._length
        self._keep(n, Complex(self._load(_RE, 0) * self._kernel.scale, self._zero))

        def mirror(k: Value) -> None:
            z = self._given(k).scaled(self._pair_scale / 2)
            self._keep(n + k, z.conj())
            self._keep(2 * n - k, z)

        each(self._f, 1, n // 2 + 1, mirror)
        self._transform(n, lambda i: self._kept(n + i), lambda i, z: self._store(i, z.re))

    def _to_even_real(self) -> None:
        """The steps of `_of_even_real` in reverse. On conjugates, the forward passes run backward."""
        half = self._length // 2
        first, last = (self._load(_RE, k) * self._kernel.scale for k in (0, half))
        self._keep(half, Complex(first + last, last - first))

        def combine(k: Value) -> None:
            low, high = self._untangled(self._given(k).conj(), self._given(half - k).conj(), self._root(k))
            self._keep(2 * half - k, high)
            self._keep(half + k, low)

        def write(i: Index, z: Complex) -> None:
            self._store(2 * i, z.re)
            self._store(2 * i + 1, -z.im)

        each(self._f, 1, half // 2 + 1, combine)
        self._transform(half, lambda i: self._kept(half + i), write)
