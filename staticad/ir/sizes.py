"""Symbolic sizes: integer polynomials over lengths that are known only at run time.

A size with no unknown in it is always a plain `int`. Sizes are kept in a normal form, so `==` proves
two of them equal; `!=` proves nothing, and `differ` is the test for "never equal".
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

Dim: TypeAlias = "int | Size"
Shape: TypeAlias = "tuple[Dim, ...]"

# What cost models assume of an unknown length: large, since it is nearly always a batch.
_TYPICAL_LENGTH = 1 << 14
# Sizes can double with each op, and one that had grown beyond this would only stall the compiler.
_HEAVIEST = 100_000


@dataclass(frozen=True)
class _Symbol:
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class _Clipped:
    value: Size

    def __str__(self) -> str:
        return f"max({self.value}, 0)"


@dataclass(frozen=True)
class _Quotient:
    numerator: Dim
    denominator: Dim

    def __str__(self) -> str:
        return f"(({self.numerator}) // ({self.denominator}))"


@dataclass(frozen=True)
class _Root:
    value: Size

    def __str__(self) -> str:
        return f"isqrt({self.value})"


_Atom: TypeAlias = _Symbol | _Clipped | _Quotient | _Root
_Monomial: TypeAlias = tuple[_Atom, ...]


class Size:
    """A length that depends on named unknowns. Build one with `symbol` and arithmetic.

    Its `weight` counts its terms and their factors, those of nested sizes included.
    """

    __slots__ = ("_hash", "_text", "symbols", "terms", "weight")

    def __init__(self, terms: dict[_Monomial, int]) -> None:
        self.terms, self._text = terms, ""
        self.weight: int = _bearable(len(terms) + sum(_atom_weight(a) for m in terms for a in m))
        self._hash = hash(frozenset(terms.items()))
        self.symbols: frozenset[str] = frozenset().union(*(_atom_symbols(a) for m in terms for a in m))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.terms == other.terms

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
        return _collect([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, int | Size):
            return NotImplemented
        if other == 1:
            return self
        if isinstance(other, Size):
            _bearable(self.weight * len(other.terms) + other.weight * len(self.terms))
        return _collect(
            (tuple(sorted(m + n, key=str)), a * b) for m, a in self.terms.items() for n, b in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _quotient(other, self)

    def __repr__(self) -> str:
        def term(monomial: _Monomial, factor: int) -> str:
            shown = [] if abs(factor) == 1 and monomial else [str(abs(factor))]
            return (" - " if factor < 0 else " + ") + "*".join(shown + [str(atom) for atom in monomial])

        if not self._text:  # It is the key by which nested sizes are sorted, so it is asked for often.
            text = "".join(term(m, self.terms[m]) for m in sorted(self.terms, key=_term_order))
            self._text = text[3:] if text.startswith(" + ") else "-" + text[3:]
        return self._text


def symbol(name: str) -> Size:
    """The unknown, non-negative length called `name`."""
    return Size({(_Symbol(name),): 1})


def symbols(dims: Iterable[Dim]) -> set[str]:
    return {name for dim in dims if isinstance(dim, Size) for name in dim.symbols}


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def total(dims: Iterable[Dim]) -> Dim:
    result: Dim = 0
    for dim in dims:
        result = result + dim
    return result


def at_most(a: Dim, b: Dim) -> bool:
    """Whether `a <= b` is certain."""
    return all(factor >= 0 and all(map(_never_negative, m)) for m, factor in _terms(b - a).items())


def differ(a: Dim, b: Dim) -> bool:
    """Whether `a != b` is certain."""
    return at_most(a + 1, b) or at_most(b + 1, a)


def maximum(a: Dim, b: Dim) -> Dim:
    return b + _clipped(a - b)


def minimum(a: Dim, b: Dim) -> Dim:
    return a - _clipped(a - b)


def ceil_div(a: Dim, b: Dim) -> Dim:
    return (a + (b - 1)) // b


def isqrt(a: Dim) -> Dim:
    return math.isqrt(max(a, 0)) if isinstance(a, int) else Size({(_Root(a),): 1})


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """`dim` with the unknowns in `values` replaced."""
    if isinstance(dim, int) or dim.symbols.isdisjoint(values):
        return dim
    return total(factor * product(_substitute_atom(a, values) for a in m) for m, factor in dim.terms.items())


def evaluate(dim: Dim, values: Mapping[str, int]) -> int:
    result = substitute(dim, values)
    assert isinstance(result, int), f"{dim} has an unbound size"
    return result


def evaluate_all(dims: Iterable[Dim], values: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(evaluate(dim, values) for dim in dims)


def estimate(*dims: Dim) -> int:
    """A typical value of the product of `dims`, for cost models. An unknown one is never taken to be zero."""
    return math.prod(
        dim if isinstance(dim, int) else abs(evaluate(dim, dict.fromkeys(dim.symbols, _TYPICAL_LENGTH))) or 1
        for dim in dims
    )


def to_terms(size: Size) -> tuple[Any, ...]:
    """`size` as a sum of `(factor, *atoms)`, where an atom is an unknown's name or `(function, *arguments)`."""

    def spelt(atom: _Atom) -> Any:
        if isinstance(atom, _Quotient):
            return "floor_divide", atom.numerator, atom.denominator
        if isinstance(atom, _Symbol):
            return atom.name
        return "clip" if isinstance(atom, _Clipped) else "isqrt", atom.value

    return tuple((factor, *map(spelt, monomial)) for monomial, factor in size.terms.items())


def from_terms(terms: Iterable[Any]) -> Size:
    """The opposite of `to_terms`. What does not spell a size is a ValueError."""

    def atom(spelt: Any) -> Dim:
        match spelt:
            case str():
                return symbol(spelt)
            case ("floor_divide", int() | Size() as a, int() | Size() as b):
                return _quotient(a, b)
            case ("clip", Size() as value):
                return _clipped(value)
            case ("isqrt", Size() as value):
                return isqrt(value)
        raise ValueError(f"{spelt!r} is not a factor of a size")

    def term(spelt: Any) -> Dim:
        match spelt:
            case (int(factor), *atoms):
                _bearable(len(atoms) ** 2)
                return product(map(atom, atoms)) * factor
        raise ValueError(f"{spelt!r} is not a term of a size")

    size = _collect(item for spelt in terms for item in _terms(term(spelt)).items())
    if not isinstance(size, Size):
        raise ValueError("a symbolic size must have an unknown in it")
    return size


def _bearable(weight: int) -> int:
    if weight > _HEAVIEST:
        raise ValueError("an expression for an unknown length has grown too long; give the input a fixed size")
    return weight


def _atom_weight(atom: _Atom) -> int:
    if isinstance(atom, _Symbol):
        return 1
    inner = (atom.numerator, atom.denominator) if isinstance(atom, _Quotient) else (atom.value,)
    return 1 + sum(dim.weight for dim in inner if isinstance(dim, Size))


def _terms(dim: Dim) -> dict[_Monomial, int]:
    return dim.terms if isinstance(dim, Size) else {(): dim}


def _term_order(monomial: _Monomial) -> tuple[int, list[str]]:
    return -len(monomial), [str(atom) for atom in monomial]


def _collect(terms: Iterable[tuple[_Monomial, int]]) -> Dim:
    sums: dict[_Monomial, int] = {}
    for monomial, factor in terms:
        sums[monomial] = sums.get(monomial, 0) + factor
    sums = {monomial: factor for monomial, factor in sums.items() if factor}
    return Size(sums) if any(sums) else sums.get((), 0)


def _atom_symbols(atom: _Atom) -> set[str]:
    if isinstance(atom, _Symbol):
        return {atom.name}
    return symbols([atom.numerator, atom.denominator] if isinstance(atom, _Quotient) else [atom.value])


def _never_negative(atom: _Atom) -> bool:
    return not isinstance(atom, _Quotient) or (at_most(0, atom.numerator) and at_most(0, atom.denominator))


def _substitute_atom(atom: _Atom, values: Mapping[str, Dim]) -> Dim:
    if isinstance(atom, _Symbol):
        return values[atom.name] if atom.name in values else symbol(atom.name)
    if isinstance(atom, _Clipped):
        return _clipped(substitute(atom.value, values))
    if isinstance(atom, _Root):
        return isqrt(substitute(atom.value, values))
    return _quotient(substitute(atom.numerator, values), substitute(atom.denominator, values))


def _clipped(value: Dim) -> Dim:
    if isinstance(value, int):
        return max(value, 0)
    if at_most(0, value):
        return value
    if at_most(value, 0):
        return 0
    # max(v, 0) = v + max(-v, 0). Fixing the sign gives x[1:] and x[:-1] the same length.
    if value.terms[min(value.terms, key=_term_order)] < 0:
        return value + _clipped(-value)
    # max(max(v, 0) - c, 0) = max(v - c, 0) for c >= 0, which keeps x[1:][1:][1:] flat.
    offset = value.terms.get((), 0)
    match list(_terms(value - offset).items()):
        case [((_Clipped(inner),), 1)]:
            return _clipped(inner + offset)
    return Size({(_Clipped(value),): 1})


def _quotient(a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return a // b if b else 0  # An empty array reshaped with -1.
    if len(_terms(b)) == 1:
        [(divisor, scale)] = _terms(b).items()
        quotients = [(_without(m, divisor), factor) for m, factor in _terms(a).items()]
        exact = [(m, factor // scale) for m, factor in quotients if m is not None and scale and factor % scale == 0]
        if len(exact) == len(quotients):
            return _collect(exact)
    return Size({(_Quotient(a, b),): 1})


def _without(monomial: _Monomial, divisor: _Monomial) -> _Monomial | None:
    rest = list(monomial)
    for atom in divisor:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)
