"""Loops of a few numbers, whose time would go into calls and into passing carries through memory.

Such a loop gets a function of its own, with its kernels written out in it and its small buffers as local variables.
That function alone goes through LLVM's optimiser, which keeps them in registers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from staticad.compiler.kernels import Call, HostKernel, Map, Region, Repeat, Schedule, all_steps
from staticad.compiler.views import Buffer, Space, View
from staticad.engines.native import status
from staticad.engines.native.addressing import Site
from staticad.engines.native.assembly import POINTER, VOID, Type
from staticad.engines.native.host import TO_OPTIMIZE
from staticad.engines.native.lanes import stored_element
from staticad.ir import sizes

_LARGEST_LOCAL = 32  # Elements.
_MOST_CALLS, _MOST_ENTRIES = 128, 1500


def is_scalar(call: Call) -> bool:
    """Whether it is one point, or a copy of a few."""
    if not isinstance(kernel := call.kernel, Map) or sizes.symbols(kernel.extents):
        return False
    return not kernel.extents or (len(kernel.body) == 1 and sizes.estimate(*kernel.extents) <= _LARGEST_LOCAL // 2)


def is_scalar_loop(loop: Repeat) -> bool:
    if loop.is_short:  # The optimiser would cost more than it saves.
        return False
    steps = list(all_steps(loop.steps))
    calls = [step for step in steps if isinstance(step, Call)]
    if any(isinstance(step, Region) for step in steps) or any(isinstance(x.kernel, HostKernel) for x in calls):
        return False
    entries = [len(call.kernel.body) for call in calls if is_scalar(call) and isinstance(call.kernel, Map)]
    return len(calls) <= min(2 * len(entries), _MOST_CALLS) and sum(entries) <= _MOST_ENTRIES


def buffer_uses(schedule: Schedule) -> Counter[Buffer]:
    return Counter(buffer for step in all_steps(schedule.steps) for buffer in step.buffers())


def emit_scalar_loop(
    caller: Site, loop: Repeat, uses: Mapping[Buffer, int], emit_loop: Callable[[Site, Repeat], None]
) -> None:
    """`uses` counts how often the whole program names each buffer."""
    module = caller.f.module
    f = module.function(f"{TO_OPTIMIZE}{len(module.functions)}", VOID, [POINTER])
    outside, own = replace(caller, f=f, rows=0, position={}), buffer_uses(Schedule([loop]))
    small = [x for x in own if x.space is Space.WORKSPACE and isinstance(x.count, int) and x.count <= _LARGEST_LOCAL]
    variables = {x: f.emit(POINTER, f"alloca {stored_element(x.dtype)}, i64 {x.count}") for x in small}
    tank = f.emit(POINTER, "alloca i64, i64 2")
    inside = replace(outside, variables=variables, tank=tank)

    def move(source: Site, target: Site) -> None:
        for buffer in small:
            for i in range(sizes.evaluate(buffer.count, {})) if uses[buffer] > own[buffer] else ():
                element = View(buffer, (), (), i)
                target.address(element).store(source.address(element).load(Type(stored_element(buffer.dtype))))

    move(outside, inside)
    status.move_fuel(outside.workspace, tank)
    emit_loop(inside, loop)
    move(inside, outside)
    status.move_fuel(tank, outside.workspace)
    f.finish()
    caller.f.call(f.name, VOID, [caller.pointers])
