"""Differential operators with constant coefficients, as homogeneous polynomials in numbered directions."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from staticad.ir.caching import cached_property

Monomial: TypeAlias = tuple[int, ...]  # Sorted, so that mixed partials have one spelling.


@dataclass(frozen=True)
class Operator:
    """Its first coefficient is 1. The constructors give the factor that this takes out."""

    terms: tuple[tuple[Monomial, float], ...]

    @classmethod
    def monomial(cls, *directions: int) -> Operator:
        return cls(((tuple(sorted(directions)), 1),))

    @classmethod
    def of(cls, terms: Iterable[tuple[Monomial, float]]) -> tuple[float, Operator]:
        sums: defaultdict[Monomial, float] = defaultdict(float)
        for monomial, coefficient in terms:
            sums[tuple(sorted(monomial))] += coefficient
        kept = sorted(item for item in sums.items() if item[1])
        if not kept:
            return 0, cls.monomial(*min(sums))
        return kept[0][1], cls(tuple((monomial, coefficient / kept[0][1]) for monomial, coefficient in kept))

    def times(self, other: Operator) -> tuple[float, Operator]:
        return Operator.of((m + n, a * b) for m, a in self.terms for n, b in other.terms)

    @cached_property
    def _hash(self) -> int:
        return hash(self.terms)

    def __hash__(self) -> int:
        return self._hash

    @property
    def degree(self) -> int:
        return len(self.terms[0][0])

    @cached_property
    def directions(self) -> tuple[int, ...]:
        return tuple(sorted({direction for monomial, _ in self.terms for direction in monomial}))

    @cached_property
    def is_diagonal(self) -> bool:
        """Whether it is a weighted Laplacian."""
        return self.degree == 2 and all(monomial[0] == monomial[1] for monomial, _ in self.terms)

    @cached_property
    def is_mixed(self) -> bool:
        """Whether any of its terms is by more than one direction."""
        return any(monomial[0] != monomial[-1] for monomial, _ in self.terms)

    @cached_property
    def splits(self) -> list[tuple[float, Operator, Operator]]:
        """Leibniz's rule: applied to `f * g`, it gives the sum of `c * A(f) * B(g)` over these (c, A, B).

        Only the side of lower degree is a monomial. The other keeps its sum, which is what lets a Laplacian,
        or the gradient of one, travel as one value. The lowest degrees come first.
        """
        remainders: defaultdict[Monomial, list[tuple[Monomial, float]]] = defaultdict(list)
        for monomial, coefficient in self.terms:
            powers = Counter(monomial)
            for taken in itertools.product(*(range(n + 1) for n in powers.values())):
                if 2 * sum(taken) <= self.degree:
                    low = Counter(dict(zip(powers, taken, strict=True)))
                    ways = math.prod(map(math.comb, powers.values(), taken))
                    remainders[tuple(low.elements())].append((tuple((powers - low).elements()), coefficient * ways))
        splits = []
        for part, terms in sorted(remainders.items(), key=lambda item: -len(item[0])):
            one = Operator.monomial(*part)
            if 2 * len(part) == self.degree:
                splits += [(coefficient, one, Operator.monomial(*rest)) for rest, coefficient in terms]
            else:
                scale, other = Operator.of(terms)
                splits += [(scale, one, other), (scale, other, one)]
        return splits
