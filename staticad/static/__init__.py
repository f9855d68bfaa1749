"""Building and running Programs."""

from staticad.autograd._products import gradients
from staticad.control import py_func
from staticad.frontend.inputs import data
from staticad.frontend.program import Program, default_main_program, default_startup_program, program_guard
from staticad.frontend.variable import Variable
from staticad.nn._parameters import create_parameter
from staticad.runtime.executor import Executor
from staticad.runtime.saving import load_inference_model, save_inference_model
from staticad.runtime.saving.checkpoints import load, save
from staticad.static import nn
from staticad.static._scope import global_scope

__all__ = [
    "Executor",
    "Program",
    "Variable",
    "create_parameter",
    "data",
    "default_main_program",
    "default_startup_program",
    "global_scope",
    "gradients",
    "load",
    "load_inference_model",
    "nn",
    "program_guard",
    "py_func",
    "save",
    "save_inference_model",
]
