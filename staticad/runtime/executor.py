"""The Executor."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from staticad.engines import get_engine
from staticad.frontend.handles import Handle
from staticad.frontend.program import Program, default_main_program
from staticad.ir import Array, Node
from staticad.runtime.feeds import missing
from staticad.runtime.places import CPUPlace, CUDAPlace
from staticad.runtime.plan import Plan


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
        program = _checked(program)
        if type(feed) is not dict and not isinstance(feed, Mapping | None):
            raise TypeError(f"feed must be a dict from names to arrays, got {type(feed).__name__}")
        fetches = _nodes(program, fetch_list)
        if not fetches and not program._updates:
            for cell in program._resets:
                cell.array = cell.initial
            return []
        return self._plan(program, fetches, return_numpy).run(feed or {})

    def compile(
        self, program: Program | None, inputs: Any, outputs: Any, *, return_numpy: bool = True
    ) -> Callable[..., tuple[Array, ...]]:
        """A plain function that does what `run` does: an array for each of `inputs` in, a tuple of `outputs` out."""
        program = _checked(program)
        names = []
        for node in _nodes(program, inputs):
            name = program._variables[node].name
            if program._inputs.get(name) is not node or name in names:
                raise ValueError(f"inputs must be distinct Variables made by data(), but {name!r} is not")
            names.append(name)
        plan = self._plan(program, _nodes(program, outputs), return_numpy)
        for name, node in plan.needed.items():
            if name not in names:
                raise missing(name, node)

        def compiled(*arrays: Any) -> tuple[Array, ...]:
            if len(arrays) != len(names):
                raise TypeError(f"expected {len(names)} arrays, for {', '.join(names)}; got {len(arrays)}")
            return tuple(plan.run(dict(zip(names, arrays))))  # noqa: B905

        return compiled

    def explain(self, program: Program | None, outputs: Any) -> str:
        """How `outputs` would be computed: the mode of each derivative, the kernels, and their memory."""
        from staticad.runtime.reports import explanation  # The compiler is loaded only once a program needs it.

        program = _checked(program)
        return explanation(program, _nodes(program, outputs), self._engine)

    def profile(self, program: Program | None, feed: Mapping[str, Any] | None = None, fetch_list: Any = None) -> str:
        """Where the native engine's time for such a `run` goes, by line and by kernel. It changes no parameter."""
        from staticad.runtime.reports import profile

        program = _checked(program)
        if self._engine is not get_engine("native"):
            raise RuntimeError("only the native engine can be profiled; use Executor(engine='native')")
        return profile(program, _nodes(program, fetch_list), feed or {})

    def _plan(self, program: Program, fetches: Sequence[Node], return_numpy: bool = True) -> Plan:
        key = (self._engine, self._check_nan, return_numpy, *fetches)
        plan: Plan | None = program._plans.get(key)
        if plan is None:
            plan = program._plans[key] = Plan(
                program, fetches, self._engine, check_nan=self._check_nan, return_numpy=bool(return_numpy)
            )
        return plan


def _checked(program: Program | None) -> Program:
    if isinstance(program, Program):
        return program
    if program is not None:
        raise TypeError(f"expected a Program, got {type(program).__name__}")
    return default_main_program()


def _nodes(program: Program, items: Any) -> list[Node]:
    """A bare item counts as a list of one, and one level of nested lists is flattened."""
    nodes = []
    for item in items if isinstance(items, (list, tuple)) else () if items is None else (items,):
        for part in item if isinstance(item, (list, tuple)) else (item,):
            handle = program.global_block().var(part) if isinstance(part, str) else part
            if not isinstance(handle, Handle):
                hint = "; index it, as in J[:]" if type(part).__name__ in ("Jacobian", "Hessian") else ""
                raise TypeError(f"expected a Variable or its name, got {type(part).__name__}{hint}")
            nodes.append(program._adopt(handle))
    return nodes
