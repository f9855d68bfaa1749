"""Differential operators with constant coefficients, as homogeneous polynomials in numbered directions.

One that is not differentiated further may also have terms of degree one, its *drift*, as the heat operator has. They
add nothing to Leibniz's rule but the two terms in which the whole operator acts on one factor.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from staticad.ir.caching import cached_property

Monomial: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Operator:
    """Its first coefficient is 1. The constructors give the factor that this takes out."""

    terms: tuple[tuple[Monomial, float], ...]

    @staticmethod
    def _spelled(directions: Monomial) -> Monomial:
        """Sorted, so that mixed partials have one spelling."""
        return tuple(sorted(directions))

    @classmethod
    def monomial(cls, *directions: int) -> Operator:
        return cls(((cls._spelled(directions), 1),))

    @classmethod
    def of(cls, terms: Iterable[tuple[Monomial, float]]) -> tuple[float, Operator]:
        sums: defaultdict[Monomial, float] = defaultdict(float)
        for monomial, coefficient in terms:
            sums[cls._spelled(monomial)] += coefficient
        kept = sorted(item for item in sums.items() if item[1])
        if not kept:
            return 0, cls.monomial(*min(sums))
        return kept[0][1], cls(tuple((monomial, coefficient / kept[0][1]) for monomial, coefficient in kept))

    def then(self, other: Operator) -> tuple[float, Operator]:
        return self.of((m + n, a * b) for m, a in self.terms for n, b in other.terms)

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def degree(self) -> int:
        return max(len(monomial) for monomial, _ in self.terms)

    @cached_property
    def homogeneous_parts(self) -> list[Operator]:
        lengths = {len(monomial) for monomial, _ in self.terms}
        return [self.of(term for term in self.terms if len(term[0]) == n)[1] for n in sorted(lengths)]

    @cached_property
    def directions(self) -> tuple[int, ...]:
        return tuple(sorted({direction for monomial, _ in self.terms for direction in monomial}))

    @cached_property
    def is_diagonal(self) -> bool:
        """Whether it is a weighted Laplacian."""
        return self.degree == 2 and all(monomial == (monomial[0],) * 2 for monomial, _ in self.terms)

    @cached_property
    def is_mixed(self) -> bool:
        """Whether any of its terms is by more than one direction."""
        return any(len(set(monomial)) > 1 for monomial, _ in self.terms)

    @cached_property
    def splits(self) -> list[tuple[float, Operator, Operator]]:
        """Leibniz's rule: applied to `f * g`, it gives the sum of `c * A(f) * B(g)` over these (c, A, B).

        Only the side of lower degree is a monomial. The other keeps its sum, which is what lets a Laplacian,
        or the gradient of one, travel as one value. The lowest degrees come first.
        """
        remainders: defaultdict[Monomial, list[tuple[Monomial, float]]] = defaultdict(list)
        for monomial, coefficient in self.terms:
            for ways, low, high in _divisions(monomial):
                if len(low) <= len(high):
                    remainders[low].append((high, coefficient * ways))
        splits = []
        for part, terms in sorted(remainders.items(), key=lambda item: -len(item[0])):
            one = self.monomial(*part)
            if 2 * len(part) == self.degree:
                splits += [(coefficient, one, self.monomial(*rest)) for rest, coefficient in terms]
            else:
                scale, other = self.of(terms)
                splits += [(scale, one, other), (scale, other, one)]
        return splits


class Ordered(Operator):
    """Its directions do not commute, and stand in the order in which they are applied."""

    @staticmethod
    def _spelled(directions: Monomial) -> Monomial:
        return directions

    @cached_property
    def splits_of_slope(self) -> list[tuple[float, Operator, Operator]]:
        """Applied to y, where `y' = p x'`, it gives the sum of `c * A(p) * B(x)` over these (c, A, B)."""
        sums: defaultdict[tuple[Monomial, bool], list[tuple[Monomial, float]]] = defaultdict(list)
        for monomial, coefficient in self.terms:
            for ways, on_p, rest in _divisions(monomial[1:]):
                on_x = (monomial[0], *rest)
                p_is_low = len(on_p) <= len(on_x)
                low, high = (on_p, on_x) if p_is_low else (on_x, on_p)
                sums[low, p_is_low].append((high, coefficient * ways))
        splits = []
        for (low, p_is_low), terms in sums.items():
            one, (scale, other) = self.monomial(*low), self.of(terms)
            splits.append((scale, one, other) if p_is_low else (scale, other, one))
        return splits


def _divisions(monomial: Monomial) -> Iterator[tuple[int, Monomial, Monomial]]:
    """Each way to deal the directions to two factors, in their order, with the number of times that it arises."""
    runs = [tuple(run) for _, run in itertools.groupby(monomial)]
    for taken in itertools.product(*(range(len(run) + 1) for run in runs)):
        first = tuple(itertools.chain.from_iterable(run[:n] for run, n in zip(runs, taken, strict=True)))
        second = tuple(itertools.chain.from_iterable(run[n:] for run, n in zip(runs, taken, strict=True)))
        yield math.prod(map(math.comb, map(len, runs), taken)), first, second
