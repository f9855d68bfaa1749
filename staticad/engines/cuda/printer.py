"""Loop kernels as CUDA C.

The parameters are the operands, the guard if there is one, the status word, and the sizes. A kernel that may be
split into parts then takes room for the parts' results, and their number.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources

from staticad import prims
from staticad.compiler.kernels import Element, Map, Recurrence, Store
from staticad.engines.c.expressions import combined, expression, identity
from staticad.engines.c.library import C_TYPES, definitions_for
from staticad.engines.c.points import Operands, block, declaration, masked, needed_entries, term
from staticad.engines.cuda.grids import BLOCK, LONGEST_SERIAL, Walk
from staticad.ir import Dim, sizes

PART_BYTES = 8  # Of each result of each part, whatever its dtype.


@dataclass(frozen=True)
class Code:
    name: str
    text: str
    sizes: tuple[Dim, ...]  # The first two are the kept and the reduced length.
    walk: Walk
    totals: int  # The reductions whose parts a second launch has to combine.
    scatters: bool


def translation_unit(kernels: Iterable[str]) -> str:
    prelude = resources.files(__package__).joinpath("prelude.cuh").read_text()
    code = "\n".join(kernels)
    return "\n".join([f"#define BLOCK {BLOCK}", prelude, *definitions_for(code, "scalars.c").values(), code])


def reduced_axes(kernel: Map, store: Store) -> tuple[int, ...]:
    strides = kernel.operands[store.operand].strides
    return tuple(axis for axis, stride in enumerate(strides) if stride == 0) if store.reduction else ()


def print_kernel(kernel: Map | Recurrence, moving: Sequence[bool], *, guarded: bool) -> Code:
    """A `moving` operand is passed as the address of its address. A Map's reductions all have the same axes."""
    printer = _MapPrinter(kernel) if isinstance(kernel, Map) else _RecurrencePrinter(kernel)
    return printer.code(moving, guarded)


class _Printer:
    def __init__(self, kernel: Map | Recurrence, reduced: Sequence[int], written: set[int]) -> None:
        self._extents, self._operands, self._written = kernel.extents, kernel.operands, written
        self._order = sorted(range(len(kernel.extents)), key=self._closeness)
        self._kept = [axis for axis in self._order if axis not in reduced]
        self._reduced = [axis for axis in self._order if axis in reduced]
        self._lengths = [sizes.product(kernel.extents[axis] for axis in axes) for axes in (self._kept, self._reduced)]
        self._places = Operands(kernel.operands)
        self._walk, self._totals, self._scatters = Walk.SERIAL, 0, False

    def _closeness(self, axis: int) -> tuple[int, int]:
        """Highest for the axis that neighbouring threads should walk. A scattered write costs more than a read."""
        strides = [0 if x.is_counter else abs(sizes.estimate(x.strides[axis])) for x in self._operands]
        return sum(2 if i in self._written else 1 for i, stride in enumerate(strides) if stride == 1), -sum(strides)

    def _indices(self, flat: str, axes: Sequence[int]) -> list[str]:
        lines = []
        for axis in reversed(axes):
            length = "" if axis == axes[0] else self._places.size(self._extents[axis])
            lines.append(f"const i64 i{axis} = {flat}{length and f' % {length}'};")
            flat += f" / {length}"
        return lines

    def _over_kept(self, lines: Sequence[str]) -> list[str]:
        head = "for (i64 k = (i64)blockIdx.x * blockDim.x + threadIdx.x; k < kept; k += (i64)gridDim.x * blockDim.x)"
        return ["#pragma unroll 1", *block(head, [*self._indices("k", self._kept), *lines])]

    def _body(self) -> list[str]:
        raise NotImplementedError

    def code(self, moving: Sequence[bool], guarded: bool) -> Code:
        body, parameters, opening = self._body(), [], ["if (!*guard) return;"] if guarded else []
        for i, access in enumerate(self._operands):
            element = C_TYPES[access.dtype]
            pointer = f"{element}*" if i in self._written else f"const {element}*"
            type, qualifier = ("i64", "") if access.is_counter else (pointer, " __restrict__")
            if moving[i]:
                parameters.append(f"{type} const* at{i}")
                opening.append(f"{type}{qualifier} const p{i} = *at{i};")
            else:
                parameters.append(f"{type}{qualifier} p{i}")
        if guarded:
            parameters.append("const bool* guard")
        parameters += [
            "int* status",
            "i64 kept",
            "i64 reduced",
            *(f"i64 {name}" for name in self._places.sizes.values()),
        ]
        if self._totals:
            parameters += ["char* partial", "i64 parts"]
        rest = "\n".join(block(f"({', '.join(parameters)})", [*opening, *body]))
        name = f"k_{hashlib.sha256(rest.encode()).hexdigest()[:20]}"
        text = f'extern "C" __global__ void __launch_bounds__(BLOCK) {name}{rest}\n'
        return Code(name, text, (*self._lengths, *self._places.sizes), self._walk, self._totals, self._scatters)


class _RecurrencePrinter(_Printer):
    """A thread for each line. A parallel scan would multiply the factors together, and that can overflow."""

    def __init__(self, kernel: Recurrence) -> None:
        super().__init__(kernel, [len(kernel.extents) - 1], {0})
        self._dtype = kernel.running_dtype

    def _body(self) -> list[str]:
        (out, factor, addend), i = (self._places.element(Element(k)) for k in range(3)), f"i{self._reduced[0]}"
        following = expression(prims.add, self._dtype, [expression(prims.mul, self._dtype, [factor, "y"]), addend])
        start, step = f"{C_TYPES[self._dtype]} y = 0;", f"{out} = y = {i} ? {following} : {addend};"
        return self._over_kept([start, f"for (i64 {i} = 0; {i} < reduced; ++{i}) {step}"])


class _MapPrinter(_Printer):
    def __init__(self, kernel: Map) -> None:
        [reduced] = {reduced_axes(kernel, store) for store in kernel.stores} - {()} or {()}
        super().__init__(kernel, reduced, {store.operand for store in kernel.stores})
        self._kernel = kernel
        self._sums = [store for store in kernel.stores if reduced_axes(kernel, store) and not store.indirection]
        self._scatters = any(store.indirection for store in kernel.stores)
        if not sizes.at_most(self._lengths[1], LONGEST_SERIAL):
            self._walk = Walk.ROWS if self._order[-1] in reduced else Walk.COLUMNS
            self._totals = len(self._sums)

    def _type(self, store: Store) -> str:
        return C_TYPES[self._operands[store.operand].dtype]

    def _combined(self, store: Store, place: str, value: str) -> str:
        assert store.reduction is not None
        return f"{place} = {combined(store.reduction, self._operands[store.operand].dtype, place, value)};"

    def _write(self, store: Store, value: str) -> str:
        return masked(store, self._unmasked_write(store, value))

    def _unmasked_write(self, store: Store, value: str) -> str:
        place = self._places.element(store)
        if not store.accumulate:
            return f"{place} = {value};"
        plain = self._combined(store, place, value)
        if store.indirection is None or self._walk is Walk.SERIAL:
            return plain
        return f"if (lanes * gridDim.y == 1) {plain} else atomic_{_combiner(store)}(&{place}, {value});"

    def _point(self) -> list[str]:
        return [
            *self._indices("r", self._reduced),
            *(declaration(self._kernel, i, self._places) for i in needed_entries(self._kernel)),
            *(
                self._write(store, term(self._kernel, store))
                for store in self._kernel.stores
                if store not in self._sums
            ),
            *(self._combined(store, f"s{i}", term(self._kernel, store)) for i, store in enumerate(self._sums)),
        ]

    def _identity(self, store: Store) -> str:
        assert store.reduction is not None
        return identity(store.reduction, self._operands[store.operand].dtype)

    def _body(self) -> list[str]:
        starts = [f"{self._type(store)} s{i} = {self._identity(store)};" for i, store in enumerate(self._sums)]
        ends = [self._write(store, f"s{i}") for i, store in enumerate(self._sums)]
        if not self._reduced:
            return self._over_kept(self._point())
        if self._walk is not Walk.SERIAL:
            return self._shared(starts, ends)
        loop = block(f"for (int r = 0; r < {self._places.size(self._lengths[1])}; ++r)", self._point())
        return self._over_kept([*starts, *loop, *ends])

    def _shared(self, starts: Sequence[str], ends: Sequence[str]) -> list[str]:
        """Lanes share the reduced index. With several parts, a launch that has one row of blocks combines them."""
        along, beside, step = ("x", "y", "1") if self._walk is Walk.ROWS else ("y", "x", "blockDim.x")
        own = block("for (i64 r = blockIdx.y * lanes + lane; r < reduced; r += gridDim.y * lanes)", self._point())
        lines = [*starts, *self._indices("k", self._kept)]
        if not self._sums:
            lines += block("if (k < kept)", own)
        else:
            sums = list(enumerate(self._sums))
            rooms = [f"(({self._type(store)}*)(partial + {PART_BYTES * i} * parts * kept))" for i, store in sums]
            gathered = [self._combined(store, f"s{i}", f"{rooms[i]}[r * kept + k]") for i, store in sums]
            lines += [
                *block("if (k < kept && gridDim.y == parts)", own),
                *block("else if (k < kept)", block("for (int r = lane; r < parts; r += lanes)", gathered)),
                *(
                    f"s{i} = across<{type}, {_combiner(store)}_{type}>(s{i}, lane, lanes, {step});"
                    for (i, store), type in zip(sums, map(self._type, self._sums), strict=True)
                ),
                "if (k >= kept || lane) continue;",
                *block("if (gridDim.y > 1)", [f"{rooms[i]}[blockIdx.y * kept + k] = s{i};" for i, _ in sums]),
                *block("else", ends),
            ]
        # All threads of a block make the same rounds, since they meet at barriers.
        head = "for (i64 first = blockIdx.x * width; first < kept; first += gridDim.x * width)"
        return [
            f"const int lane = threadIdx.{along}, lanes = blockDim.{along}, width = blockDim.{beside};",
            "#pragma unroll 1",
            *block(head, [f"const i64 k = first + threadIdx.{beside};", *lines]),
        ]


def _combiner(store: Store) -> str:
    assert store.reduction is not None
    return store.reduction.combiner
