"""What a workload is, and what it gives the runner to time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import optree


class Task(NamedTuple):
    """Only `call()` is timed. `compared(result)` is a tree of the arrays on which all contenders must agree."""

    call: Callable
    compared: Callable = lambda result: result

    def comparing(self, compared):
        return self._replace(compared=compared)

    def arrays(self, result):
        return [np.array(leaf) for leaf in optree.tree_leaves(self.compared(result))]


@dataclass(frozen=True, eq=False)
class Workload:
    """`prepare(lib, *inputs(rng, size))` gives a Task, for staticad and for each of the `peers`.

    A peer is a library, or a library and one of its spellings, as in "jax:forward". `size` is a count with which the
    work grows linearly. Without one the workload cannot be scaled, and `inputs` takes only the generator.
    """

    name: str
    group: str | None
    summary: str
    inputs: Callable
    prepare: Callable
    peers: Sequence[str] = ("jax",)
    size: int | None = None
    dtype: str = "float64"

    def scaled_inputs(self, scale=1):
        rng = np.random.default_rng(0)
        return self.inputs(rng) if self.size is None else self.inputs(rng, max(2, round(self.size * scale)))
