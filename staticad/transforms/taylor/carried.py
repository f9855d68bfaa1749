"""The operators that travel through the graph, and the directions that they are written in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from staticad.ir import Node
from staticad.transforms.taylor.operators import Operator

NARROWEST_BUNDLE = 6


class Direction(NamedTuple):
    """`root` moves along the constant `vector`, or else along one `column` of the axes that are not `rows`."""

    root: Node
    rows: tuple[int, ...] = ()
    column: int = 0
    vector: Node | None = None


@dataclass(frozen=True)
class Bundle:
    """The first derivatives along many directions, as one array with a leading axis."""

    directions: tuple[int, ...]
    degree = 1


class Unfit(Exception):
    """The `operator` has met a node that it cannot pass."""

    def __init__(self, operator: Operator | Bundle) -> None:
        self.operator = operator


class OrderMatters(Exception):
    """A mixed partial has met a custom rule, for which it may depend on the order of its directions."""


class DriftDoesNotPay(Exception):
    """With their drifts, more operators travel than would without."""


class Carried:
    """Closed under Leibniz's rule. `on_new` hears of each operator, and whether it is in a bundle."""

    def __init__(self, directions: Sequence[Direction], on_new: Callable[[Operator, bool], None]) -> None:
        self.directions, self._on_new = directions, on_new
        self._operators: dict[Operator, None] = {}
        self._bundles: dict[int, Bundle] = {}

    def add(self, operator: Operator) -> None:
        if operator.degree and operator not in self._operators and not self.is_sum(operator):
            self._on_new(operator, operator.degree == 1 and self._bundles.keys() >= set(operator.directions))
            self._operators[operator] = None
            if bundle := self.bundle_for(operator):
                self._bundles.update(dict.fromkeys(operator.directions, bundle))
            for _, a, b in operator.splits:
                self.add(a)
                self.add(b)

    def is_sum(self, operator: Operator) -> bool:
        """Whether its terms travel one by one, so that it need not."""
        monomials = (operator.monomial(*monomial) for monomial, _ in operator.terms)
        return operator not in self._operators and all(map(self._operators.__contains__, monomials))

    def require_drifts_to_pay(self) -> None:
        """They do not where several equations weight the same derivatives differently."""
        joined = [operator for operator in self._operators if len(operator.homogeneous_parts) > 1]
        parts = {part for operator in joined for part in operator.homogeneous_parts}
        if len(joined) > sum(part not in self._operators and not self.is_sum(part) for part in parts):
            raise DriftDoesNotPay

    def bundle_for(self, operator: Operator) -> Bundle | None:
        """The first derivatives that a wide Laplacian needs."""
        if len(operator.terms) < NARROWEST_BUNDLE or not operator.is_diagonal:
            return None
        layouts = {self.directions[i]._replace(column=0) for i in operator.directions}
        return Bundle(operator.directions) if len(layouts) == 1 else None

    def bundle_holding(self, operator: Operator) -> Bundle | None:
        return self._bundles.get(operator.directions[0]) if len(operator.terms) == operator.degree == 1 else None

    def travelling(self) -> tuple[Operator | Bundle, ...]:
        """Those that have an array of their own at each node."""
        bundles = dict.fromkeys(filter(None, map(self.bundle_for, self._operators)))
        return (*bundles, *(operator for operator in self._operators if not self.bundle_holding(operator)))

    def roots(self, operator: Operator | Bundle) -> set[Node]:
        return {self.directions[i].root for i in operator.directions}

    def splits(self, operator: Operator) -> list[tuple[Any, Any, Any]]:
        """`operator.splits`, where a wide Laplacian's products of slopes are one, with a coefficient for each."""
        bundle = self.bundle_for(operator)
        if bundle is None:
            return operator.splits
        weights = np.array([2 * coefficient for _, coefficient in operator.terms])
        return [(weights, bundle, bundle), *(split for split in operator.splits if split[1].degree != 1)]
