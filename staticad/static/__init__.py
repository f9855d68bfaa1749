"""Building and running Programs."""

from typing import TYPE_CHECKING

from staticad.autograd._products import gradients
from staticad.frontend.inputs import data
from staticad.frontend.program import Program, default_main_program, default_startup_program, program_guard
from staticad.frontend.variable import Variable
from staticad.lazy import on_demand as _on_demand
from staticad.runtime.executor import Executor
from staticad.static._scope import global_scope

if TYPE_CHECKING:
    from staticad.control import py_func
    from staticad.metric import accuracy
    from staticad.nn._parameters import create_parameter
    from staticad.runtime.saving.c_source import export_c
    from staticad.runtime.saving.checkpoints import load, save
    from staticad.runtime.saving.models import load_inference_model, save_inference_model
    from staticad.static import nn
    from staticad.static._habits import (
        CompiledProgram,
        append_backward,
        cpu_places,
        create_global_var,
        cuda_places,
        name_scope,
    )
    from staticad.static._printing import Print

__all__ = [
    "CompiledProgram",
    "Executor",
    "Print",
    "Program",
    "Variable",
    "accuracy",
    "append_backward",
    "cpu_places",
    "create_global_var",
    "create_parameter",
    "cuda_places",
    "data",
    "default_main_program",
    "default_startup_program",
    "export_c",
    "global_scope",
    "gradients",
    "load",
    "load_inference_model",
    "name_scope",
    "nn",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
]

__getattr__, __dir__ = _on_demand(
    __name__,
    {
        "accuracy": "staticad.metric",
        "export_c": "staticad.runtime.saving.c_source",
        "py_func": "staticad.control",
        "Print": "staticad.static._printing",
        **dict.fromkeys(
            ["CompiledProgram", "append_backward", "cpu_places", "create_global_var", "cuda_places", "name_scope"],
            "staticad.static._habits",
        ),
        "create_parameter": "staticad.nn._parameters",
        **dict.fromkeys(["load", "save"], "staticad.runtime.saving.checkpoints"),
        **dict.fromkeys(["load_inference_model", "save_inference_model"], "staticad.runtime.saving.models"),
    },
)
