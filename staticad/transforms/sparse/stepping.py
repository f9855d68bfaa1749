"""The pattern of a loop, exactly, from the patterns of its steps. Rows are in the order in which the steps run."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from staticad.ir import Array
from staticad.transforms.sparse.patterns import (
    Inputs,
    Pattern,
    empty,
    joined,
    links,
    ranges,
    row_of_each_entry,
    stacked,
    units,
    widened,
)


class Reads(NamedTuple):
    """What some values of a step depend on: its carries, its slices, and, through captured values, the inputs."""

    carries: Pattern
    slices: Pattern
    inputs: Pattern


class _Orbit(NamedTuple):
    """A view of each state in turn, after which those from `cycle` on repeat; and the state after all steps."""

    views: list[Pattern]
    cycle: int
    last: Pattern

    def places(self, steps: Array) -> Array:
        period = max(len(self.views) - self.cycle, 1)
        return np.where(steps < self.cycle, steps, self.cycle + (steps - self.cycle) % period)


def _orbit(state: Pattern, onward: Pattern, fed: Pattern, view: Pattern, steps: int) -> _Orbit:
    """Follow `state -> onward @ state + fed` until it repeats."""
    views: list[Pattern] = []
    counts: set[int] = set()
    seen: dict[bytes, int] = {}
    while len(views) < steps:
        if state.nnz in counts and (cycle := seen.setdefault(_digest(state), len(views))) < len(views):
            for _ in range((steps - cycle) % (len(views) - cycle)):
                state = onward @ state + fed
            return _Orbit(views, cycle, state)
        counts.add(state.nnz)
        views.append(view @ state)
        before, state = state, onward @ state + fed
        if state.nnz >= before.nnz and (new := state > before).nnz == state.nnz - before.nnz:
            return _growing(views, state, new, onward, view, steps)
    return _Orbit(views, steps, state)


def _digest(pattern: Pattern) -> bytes:
    pattern.sort_indices()
    return hashlib.blake2b(np.concatenate([pattern.indptr, pattern.indices], dtype=np.int64).data).digest()


def _growing(views: list[Pattern], state: Pattern, new: Pattern, onward: Pattern, view: Pattern, steps: int) -> _Orbit:
    """A state that has held on to all its entries for one step always will, so only the `new` ones are followed."""
    fronts: list[Pattern] = []
    before, pending = new, 0
    while new.nnz and len(views) < steps:
        views.append(views[-1] + view @ new)
        before, new = new, onward @ new > new + before
        if (pending := pending + new.nnz) > state.nnz:  # Comparing with all of the state at each step is quadratic.
            state, fronts, pending = _with_all(state, fronts), [], 0
            new = new > state
        fronts.append(new)
    return _Orbit(views, steps if new.nnz else len(views) - 1, _with_all(state, fronts))


def _with_all(pattern: Pattern, others: Sequence[Pattern]) -> Pattern:
    every = [pattern, *others]
    rows, columns = [row_of_each_entry(p) for p in every], [p.indices for p in every]
    return links(np.concatenate(rows), np.concatenate(columns), pattern.shape)


def equal_steps(
    inputs: Inputs, following: Reads, given: Reads, initial: Pattern, slices: Pattern, steps: int, kept: Array
) -> tuple[Pattern, Pattern]:
    """The `kept` ones of the last carries, and what each step has `given`, where all steps have the same pattern.

    What a slice reaches then depends only on how many steps ago it was read.
    """
    (count, each), height = following.slices.shape, given.carries.shape[0]
    start, fed = (widened(pattern, inputs.width) for pattern in (initial, following.inputs))
    fixed = _orbit(start, following.carries, fed, given.carries, steps)
    rows = (fixed.places(np.arange(steps))[:, None] * height + np.arange(height)).ravel()
    by_fixed = inputs.summed(stacked(fixed.views, start.shape[1]))[rows]
    last, stack = fixed.last[kept], joined(by_fixed, inputs.summed(given.inputs)[np.tile(np.arange(height), steps)])
    if not each or not steps:
        return last, stack
    view = stacked([given.carries, units(0, count)[kept]], count)
    echoes = _orbit(following.slices, following.carries, empty(count, each), view, steps)
    age, row = np.divmod(row_of_each_entry(every := stacked(echoes.views, each)), view.shape[0])
    column, is_last = every.indices, row >= height

    if is_last.any():  # Slices whose ages share a place in the cycle are joined first.
        places = echoes.places(np.arange(steps)[::-1])[:, None] * each + np.arange(each)
        by_age = links(places.ravel(), np.arange(places.size), (len(echoes.views) * each, places.size)) @ slices
        reads = links(row[is_last] - height, (age * each + column)[is_last], (len(kept), by_age.shape[0]))
        last = joined(last, reads @ inputs.summed(by_age))

    def delayed(delays: Array, rows: Array, columns: Array, source: Pattern) -> Pattern:
        counts = (steps - delays).clip(0)
        inputs.require(int(counts.sum()))
        read = ranges(np.zeros_like(counts), counts)
        targets = read * height + np.repeat(delays * height + rows, counts)
        return links(targets, read * each + np.repeat(columns, counts), (steps * height, source.shape[0])) @ source

    own, once, again = given.slices, ~is_last & (age < echoes.cycle), ~is_last & (age >= echoes.cycle)
    terms = [
        delayed(np.zeros(own.nnz, int), row_of_each_entry(own), own.indices, slices),
        delayed(age[once] + 1, row[once], column[once], slices),
    ]
    if again.any():
        stride = (len(echoes.views) - echoes.cycle) * each
        padded = stacked([slices, empty(-slices.shape[0] % stride, 0)], slices.shape[1])
        so_far = inputs.prefixes(padded, np.arange(padded.shape[0]).reshape(-1, stride), 0)
        terms.append(delayed(age[again] + 1, row[again], column[again], so_far))
    return last, joined(stack, *terms)


def unequal_steps(
    inputs: Inputs, following: Reads, given: Reads, initial: Pattern, slices: Pattern, steps: int, kept: Array
) -> tuple[Pattern, Pattern]:
    """The same, where the `Reads` have a block on their diagonals for each step."""
    count = initial.shape[0]
    fed = joined(following.slices @ slices, following.inputs, following.carries[:, :count] @ initial)
    after = _by_halves(inputs, following.carries, fed, np.arange(steps * count).reshape(steps, count))
    before = stacked([initial, after[: (steps - 1) * count]], inputs.width)
    return after[(steps - 1) * count + kept], joined(given.carries @ before, given.slices @ slices, given.inputs)


def _by_halves(inputs: Inputs, onward: Pattern, fed: Pattern, places: Array) -> Pattern:
    """Solve `state[t] = onward[t] @ state[t - 1] + fed[t]` as a recurrence of half the length over pairs of steps."""
    if len(places) == 1:
        return fed
    pairs, count = len(places) // 2, places.shape[1]
    even, odd = places[::2].ravel(), places[1::2].ravel()
    paired = even[: pairs * count]
    second = onward[odd][:, odd]
    both = second @ onward[paired][:, paired]
    at_odd = _by_halves(inputs, both, inputs.summed(joined(second @ fed[paired], fed[odd])), places[:pairs])
    earlier = stacked([empty(count, 0), at_odd[: len(even) - count]], inputs.width)
    at_even = inputs.summed(joined(onward[even][:, even] @ earlier, fed[even]))
    return stacked([at_even, at_odd], inputs.width)[np.argsort(np.concatenate([even, odd]), kind="stable")]
