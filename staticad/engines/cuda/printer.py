"""Loop kernels as CUDA C.

The parameters are the operands, the guard if there is one, the status word, and the sizes. A kernel that may be
split into parts then takes room for the parts' results, and their number.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources

import numpy as np

from staticad.compiler.kernels import Apply, Element, Load, Map, Recurrence, Store, Within, arguments_of
from staticad.engines.cuda.elementwise import C_TYPES, expression, literal
from staticad.engines.cuda.grids import BLOCK, LONGEST_SERIAL, Walk
from staticad.ir import BOOL, Dim, Literal, sizes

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
    return "\n".join([f"#define BLOCK {BLOCK}", prelude, *kernels])


def reduced_axes(kernel: Map, store: Store) -> tuple[int, ...]:
    strides = kernel.operands[store.operand].strides
    return tuple(axis for axis, stride in enumerate(strides) if stride == 0) if store.reduction else ()


def print_kernel(kernel: Map | Recurrence, moving: Sequence[bool], *, guarded: bool) -> Code:
    """A `moving` operand is passed as the address of its address. A Map's reductions all have the same axes."""
    printer = _MapPrinter(kernel) if isinstance(kernel, Map) else _RecurrencePrinter(kernel)
    return printer.code(moving, guarded)


def _block(head: str, lines: Sequence[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in lines), "}"]


class _Printer:
    def __init__(self, kernel: Map | Recurrence, reduced: Sequence[int], written: set[int]) -> None:
        self._extents, self._operands, self._written = kernel.extents, kernel.operands, written
        self._order = sorted(range(len(kernel.extents)), key=self._closeness)
        self._kept = [axis for axis in self._order if axis not in reduced]
        self._reduced = [axis for axis in self._order if axis in reduced]
        self._lengths = [sizes.product(kernel.extents[axis] for axis in axes) for axes in (self._kept, self._reduced)]
        self._sizes: dict[Dim, str] = {}
        self._walk, self._totals, self._scatters = Walk.SERIAL, 0, False

    def _closeness(self, axis: int) -> tuple[int, int]:
        """Highest for the axis that neighbouring threads should walk. A scattered write costs more than a read."""
        strides = [0 if x.is_counter else abs(sizes.estimate(x.strides[axis])) for x in self._operands]
        return sum(2 if i in self._written else 1 for i, stride in enumerate(strides) if stride == 1), -sum(strides)

    def _size(self, dim: Dim) -> str:
        return str(dim) if isinstance(dim, int) else self._sizes.setdefault(dim, f"n{len(self._sizes)}")

    def _indices(self, flat: str, axes: Sequence[int]) -> list[str]:
        lines = []
        for axis in reversed(axes):
            length = "" if axis == axes[0] else self._size(self._extents[axis])
            lines.append(f"const i64 i{axis} = {flat}{length and f' % {length}'};")
            flat += f" / {length}"
        return lines

    def _element(self, element: Element) -> str:
        operand, indirection, access = element.operand, element.indirection, self._operands[element.operand]
        terms = [(f"i{axis}", stride) for axis, stride in enumerate(access.strides)]
        if element.offset != 0:
            terms.append((self._size(element.offset), 1))
        if indirection:
            terms.append((f"(i64){self._element(Element(indirection.operand))}", indirection.stride))
        offset = " + ".join(i if stride == 1 else f"{i} * {self._size(stride)}" for i, stride in terms if stride != 0)
        return f"(p{operand} + {offset or 0})" if access.is_counter else f"p{operand}[{offset or 0}]"

    def _over_kept(self, lines: Sequence[str]) -> list[str]:
        head = "for (i64 k = (i64)blockIdx.x * blockDim.x + threadIdx.x; k < kept; k += (i64)gridDim.x * blockDim.x)"
        return ["#pragma unroll 1", *_block(head, [*self._indices("k", self._kept), *lines])]

    def _body(self) -> list[str]:
        raise NotImplementedError

    def code(self, moving: Sequence[bool], guarded: bool) -> Code:
        body, parameters, opening = self._body(), [], ["if (!*guard) return;"] if guarded else []
        for i, access in enumerate(self._operands):
            element = C_TYPES[access.dtype.name]
            pointer = f"{element}*" if i in self._written else f"const {element}*"
            type, qualifier = ("i64", "") if access.is_counter else (pointer, " __restrict__")
            if moving[i]:
                parameters.append(f"{type} const* at{i}")
                opening.append(f"{type}{qualifier} const p{i} = *at{i};")
            else:
                parameters.append(f"{type}{qualifier} p{i}")
        if guarded:
            parameters.append("const bool* guard")
        parameters += ["int* status", "i64 kept", "i64 reduced", *(f"i64 {name}" for name in self._sizes.values())]
        if self._totals:
            parameters += ["char* partial", "i64 parts"]
        rest = "\n".join(_block(f"({', '.join(parameters)})", [*opening, *body]))
        name = f"k_{hashlib.sha256(rest.encode()).hexdigest()[:20]}"
        text = f'extern "C" __global__ void __launch_bounds__(BLOCK) {name}{rest}\n'
        return Code(name, text, (*self._lengths, *self._sizes), self._walk, self._totals, self._scatters)


class _RecurrencePrinter(_Printer):
    """A thread for each line. A parallel scan would multiply the factors together, and that can overflow."""

    def __init__(self, kernel: Recurrence) -> None:
        super().__init__(kernel, [len(kernel.extents) - 1], {0})
        self._running = C_TYPES[kernel.running_dtype.name]

    def _body(self) -> list[str]:
        (out, factor, term), i = (self._element(Element(k)) for k in range(3)), f"i{self._reduced[0]}"
        factor, term = (f"({self._running}){x}" for x in (factor, term))
        start, step = f"{self._running} y = 0;", f"{out} = y = {i} ? op::add(op::mul({factor}, y), {term}) : {term};"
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
        return C_TYPES[self._operands[store.operand].dtype.name]

    def _term(self, store: Store) -> str:
        return f"({self._type(store)})v{store.value}"

    def _values(self) -> list[str]:
        """The entries that the stores need."""
        body, live = self._kernel.body, {store.value for store in self._kernel.stores}
        live.update(store.mask for store in self._kernel.stores if store.mask is not None)
        for i, entry in reversed(list(enumerate(body))):
            if i in live:
                live.update(arguments_of(entry))
        lines = []
        for i in sorted(live):
            match entry := body[i]:
                case Load(operand, mask=None):
                    dtype, text = self._operands[operand].dtype, self._element(entry)
                case Load(operand, mask=mask):
                    dtype, text = self._operands[operand].dtype, f"v{mask} ? {self._element(entry)} : 0"
                case Within(operand, low, high):
                    index = self._element(Element(operand))
                    dtype, text = BOOL, f"{self._size(low)} <= {index} && {index} < {self._size(high)}"
                case Apply(op, arguments, dtype):
                    text = expression(op, dtype, *(f"v{j}" for j in arguments))
                case Literal():
                    dtype, text = entry.array.dtype, literal(entry.array)
            lines.append(f"const {C_TYPES[dtype.name]} v{i} = {text};")
        return lines

    def _write(self, store: Store, value: str) -> str:
        text = self._unmasked_write(store, value)
        return text if store.mask is None else f"if (v{store.mask}) {{ {text} }}"

    def _unmasked_write(self, store: Store, value: str) -> str:
        place = self._element(store)
        if not store.accumulate:
            return f"{place} = {value};"
        plain = _combined(store, place, value)
        if store.indirection is None or self._walk is Walk.SERIAL:
            return plain
        return f"if (lanes * gridDim.y == 1) {plain} else op::atomic_{_combiner(store)}(&{place}, {value});"

    def _point(self) -> list[str]:
        return [
            *self._indices("r", self._reduced),
            *self._values(),
            *(self._write(store, self._term(store)) for store in self._kernel.stores if store not in self._sums),
            *(_combined(store, f"s{i}", self._term(store)) for i, store in enumerate(self._sums)),
        ]

    def _identity(self, store: Store) -> str:
        assert store.reduction is not None
        dtype = self._operands[store.operand].dtype
        return literal(np.asarray(store.reduction.identity(dtype), dtype))

    def _body(self) -> list[str]:
        starts = [f"{self._type(store)} s{i} = {self._identity(store)};" for i, store in enumerate(self._sums)]
        ends = [self._write(store, f"s{i}") for i, store in enumerate(self._sums)]
        if not self._reduced:
            return self._over_kept(self._point())
        if self._walk is not Walk.SERIAL:
            return self._shared(starts, ends)
        loop = _block(f"for (int r = 0; r < {self._size(self._lengths[1])}; ++r)", self._point())
        return self._over_kept([*starts, *loop, *ends])

    def _shared(self, starts: Sequence[str], ends: Sequence[str]) -> list[str]:
        """Lanes share the reduced index. With several parts, a launch that has one row of blocks combines them."""
        along, beside, step = ("x", "y", "1") if self._walk is Walk.ROWS else ("y", "x", "blockDim.x")
        own = _block("for (i64 r = blockIdx.y * lanes + lane; r < reduced; r += gridDim.y * lanes)", self._point())
        lines = [*starts, *self._indices("k", self._kept)]
        if not self._sums:
            lines += _block("if (k < kept)", own)
        else:
            sums = list(enumerate(self._sums))
            rooms = [f"(({self._type(store)}*)(partial + {PART_BYTES * i} * parts * kept))" for i, store in sums]
            gathered = [_combined(store, f"s{i}", f"{rooms[i]}[r * kept + k]") for i, store in sums]
            lines += [
                *_block("if (k < kept && gridDim.y == parts)", own),
                *_block("else if (k < kept)", _block("for (int r = lane; r < parts; r += lanes)", gathered)),
                *(
                    f"s{i} = op::across<{self._type(store)}, op::{_combiner(store)}>(s{i}, lane, lanes, {step});"
                    for i, store in sums
                ),
                "if (k >= kept || lane) continue;",
                *_block("if (gridDim.y > 1)", [f"{rooms[i]}[blockIdx.y * kept + k] = s{i};" for i, _ in sums]),
                *_block("else", ends),
            ]
        # All threads of a block make the same rounds, since they meet at barriers.
        head = "for (i64 first = blockIdx.x * width; first < kept; first += gridDim.x * width)"
        return [
            f"const int lane = threadIdx.{along}, lanes = blockDim.{along}, width = blockDim.{beside};",
            "#pragma unroll 1",
            *_block(head, [f"const i64 k = first + threadIdx.{beside};", *lines]),
        ]


def _combiner(store: Store) -> str:
    assert store.reduction is not None
    return store.reduction.combiner


def _combined(store: Store, place: str, value: str) -> str:
    return f"{place} = op::{_combiner(store)}({place}, {value});"
