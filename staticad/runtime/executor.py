"""The Executor."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from staticad.engines import get_engine
from staticad.frontend.program import Program
from staticad.ir import Array, Node
from staticad.runtime.places import CPUPlace, CUDAPlace
from staticad.runtime.plan import Plan
from staticad.runtime.selection import checked_program, input_names, nodes_of


class Executor:
    """Runs Programs, compiling each list of fetches the first time it is asked for.

    `engine` is `"native"`, `"numpy"` (the slow and plain reference), `"cuda"` or `"paddle"`. On a `CUDAPlace`, where
    the last two run, it defaults to `"cuda"`; elsewhere to `STATICAD_ENGINE`, and without that to `"native"`.

    With `check_nan`, a NaN or inf that reaches a fetch or a parameter is a FloatingPointError, which names the op
    that made it and its line. One that is masked on the way, as by `where`, is no fault.
    """

    def __init__(
        self, place: CPUPlace | CUDAPlace | None = None, engine: str | None = None, check_nan: bool = False
    ) -> None:
        if not isinstance(place, CPUPlace | CUDAPlace | None):
            raise TypeError(f"place must be CPUPlace() or CUDAPlace(n), got {place!r}")
        self.place, self._check_nan = place or CPUPlace(), bool(check_nan)
        if isinstance(place, CUDAPlace):
            if engine not in (None, "cuda", "paddle"):
                raise ValueError(f"the {engine!r} engine cannot run on {place}")
            self._engine = get_engine(engine or "cuda", place.device_id)
        else:
            self._engine = get_engine(engine or os.environ.get("STATICAD_ENGINE") or "native")

    def run(
        self,
        program: Program | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        *,
        return_numpy: bool = True,
        use_program_cache: bool = True,
    ) -> list[Array]:
        """Run `program` on the arrays in `feed`, and return a new array for each Variable or name in `fetch_list`.

        If the program has an optimizer, every run takes a step: fetched parameters are from after it, and
        all else from before. A run that fails changes no parameter. Without `return_numpy`, the "cuda" engine
        leaves its results on the GPU, as CuPy arrays. Compiled code is always kept, whatever the last option says.
        """
        if type(program) is not Program:
            program = checked_program(program)
        if type(feed) is not dict:
            feed = _checked_feed(feed)
        fetches = nodes_of(program, fetch_list)
        if not fetches and not program._updates:
            for cell in program._resets:
                cell.array = cell.initial
            return []
        return self._plan(program, fetches, return_numpy).run(feed)

    def compile(
        self, program: Program | None, inputs: Any, outputs: Any, *, return_numpy: bool = True
    ) -> Callable[..., tuple[Array, ...]]:
        """A plain function that does what `run` does: an array for each of `inputs` in, a tuple of `outputs` out."""
        program = checked_program(program)
        names = input_names(program, inputs)
        return self._plan(program, nodes_of(program, outputs), return_numpy).as_function(names)

    def explain(self, program: Program | None, outputs: Any) -> str:
        """How `outputs` would be computed: the mode of each derivative, the kernels, and their memory."""
        from staticad.runtime.reports import explanation  # The compiler is loaded only once a program needs it.

        program = checked_program(program)
        return explanation(program, nodes_of(program, outputs), self._engine)

    def profile(self, program: Program | None, feed: Mapping[str, Any] | None = None, fetch_list: Any = None) -> str:
        """Where the native engine's time for such a `run` goes, by line and by kernel. It changes no parameter."""
        from staticad.runtime.reports import profile

        program = checked_program(program)
        if self._engine is not get_engine("native"):
            raise RuntimeError("only the native engine can be profiled; use Executor(engine='native')")
        return profile(program, nodes_of(program, fetch_list), _checked_feed(feed))

    def _plan(self, program: Program, fetches: Sequence[Node], return_numpy: bool = True) -> Plan:
        key = (self._engine, self._check_nan, return_numpy, *fetches)
        plan: Plan | None = program._plans.get(key)
        if plan is None:
            plan = program._plans[key] = Plan(
                program, fetches, self._engine, check_nan=self._check_nan, return_numpy=bool(return_numpy)
            )
        return plan


def _checked_feed(feed: Any) -> Mapping[str, Any]:
    if not isinstance(feed, Mapping | None):
        raise TypeError(f"feed must be a dict from names to arrays, got {type(feed).__name__}")
    return feed or {}
