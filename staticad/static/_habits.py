"""What Paddle's scripts set up around a Program."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from staticad.autograd._products import gradients
from staticad.engines import gpu_count
from staticad.frontend.lines import at_user_line
from staticad.frontend.program import Program, default_main_program, trace_for
from staticad.frontend.states import State
from staticad.ir import as_dtype
from staticad.runtime.places import CPUPlace, CUDAPlace
from staticad.runtime.selection import checked_program


def append_backward(loss: Any, parameter_list: Sequence[Any] | None = None, no_grad_set: Any = None) -> list[Any]:
    """A pair `(parameter, gradient)` for each of the trainable parameters, or of those listed, that `loss` reads."""
    program = trace_for([loss]) or default_main_program()
    listed = [x for x in program.all_parameters() if x.trainable] if parameter_list is None else parameter_list
    with at_user_line("append_backward"):
        parameters = [program.named(x) if isinstance(x, str) else x for x in listed]
    slopes = gradients(loss, parameters, no_grad_set=no_grad_set) if parameters else []
    return [(x, slope) for x, slope in zip(parameters, slopes, strict=True) if slope is not None]


def create_global_var(
    shape: Sequence[int], value: float, dtype: Any, persistable: bool = False, force_cpu: bool = False, name: Any = None
) -> State:
    """An `nn.State` that is filled with `value`. Like any state, it persists and serves every place."""
    with at_user_line("create_global_var"):
        return State(np.full(shape, value, as_dtype(dtype)), name)


def CompiledProgram(program_or_graph: Program) -> Program:
    """The Program itself, since the Executor compiles every one."""
    return checked_program(program_or_graph)


@contextlib.contextmanager
def name_scope(prefix: str | None = None) -> Iterator[None]:
    """In Paddle it labels ops for a viewer, and changes no name. Here each op is labelled with its line instead."""
    yield


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """A list of that many places on the processor, or of one."""
    return [CPUPlace()] * (1 if device_count is None else device_count)


def cuda_places(device_ids: Sequence[int] | None = None) -> list[CUDAPlace]:
    """A list of the places of these GPUs, or of all that there are."""
    return [CUDAPlace(number) for number in (range(gpu_count()) if device_ids is None else device_ids)]
